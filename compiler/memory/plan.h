// A program as steps on buffers: what the thunks will do, and in which memory.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "compiler/ir/ir.h"

namespace tilerun::memory {

using BufferId = int32_t;

enum class Storage : uint8_t { kTemporary, kParameter, kResult, kConstant };

// Memory for one value, and for the values that reshape it or update it in place.
struct Buffer {
  int64_t size = 0;
  ElementType type = ElementType::kU8;  // Of its first value.
  Storage storage = Storage::kTemporary;
  const ir::Op* constant = nullptr;
  // A temporary is at an offset in a result that is not yet written, or else in the arena.
  BufferId lodged_in = -1;
  int64_t offset = 0;
};

// How a target will run a fusion.
class Dispatch {
 public:
  virtual ~Dispatch() = default;

  // Whether a result may be given the memory of an operand.
  virtual bool CanOverwrite(int operand, int result) const = 0;
};

struct Step;
using Steps = std::vector<Step>;

struct Step {
  enum class Kind : uint8_t {
    kKernel,
    kEvaluate,
    kLibrary,
    kCopy,
    kMemset,          // `op` is a fusion that broadcasts a constant.
    kWhile,           // Regions: condition, body. The input is the condition's result.
    kCase,            // The input picks a region.
    kCollective,      // With a stream, only its start.
    kCollectiveDone,  // A copy of that start, at the end of its hold on the buffers.
  };

  Kind kind = Kind::kCopy;
  const ir::Op* op = nullptr;  // Null for a copy.
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;
  std::vector<Steps> regions;
  uint32_t stream = 0;
  std::shared_ptr<const Dispatch> dispatch;  // Identical fusions share one.
};

// A target's choice of what runs each op.
class StepChooser {
 public:
  virtual ~StepChooser() = default;

  // A step without its buffers and regions. `loop` is the innermost around the op, or null.
  virtual Step Choose(const ir::Op& op, const ir::Op* loop) = 0;
};

struct Plan {
  std::vector<Buffer> buffers;  // The first are the parameters. Some may be unused.
  std::vector<BufferId> results;
  Steps steps;
  int64_t arena_size = 0;
};

// Whether one of a step's outputs may be in the memory of a buffer that the step reads last.
bool CanOverwrite(const Step& step, BufferId input, BufferId output);

// Visits each step before the steps of its regions. `S` is Step or const Step.
template <typename S, typename Visit>
void Walk(S& step, const Visit& visit) {
  visit(step);
  for (auto& region : step.regions) {
    for (auto& inner : region) Walk(inner, visit);
  }
}

}  // namespace tilerun::memory
