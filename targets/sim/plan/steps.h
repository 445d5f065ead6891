// A program as a list of steps on tensors, before memory is counted.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/ir.h"
#include "targets/sim/plan/machine.h"
#include "targets/sim/plan/product_planner.h"
#include "targets/sim/plan/tile_plan.pb.h"

namespace tilerun::tiles {

enum class Home : uint8_t { kTiles, kRemote, kHost };

struct Tensor {
  Shape shape;
  Home home = Home::kTiles;
  proto::TileTensor::Kind kind = proto::TileTensor::VALUE;
  int index = 0;        // Of an argument or a result.
  int named_step = -1;  // The step that makes it, or else the first that reads it.

  // It is alive in these steps, both included.
  int first_step = 0;
  int last_step = 0;
  bool outlasts = false;  // `last_step` must leave it whole, as the next trip of a loop needs it.
};

// What a step asks of its busiest tile.
struct Work {
  // Cycles of the inner loop. A tile loads and stores while it computes, so the larger counts.
  double accesses = 0;
  double arithmetic = 0;

  double received = 0;  // Bytes. They pass through a buffer, in rounds if that is small.
  double scratch = 0;   // Bytes.
  Phases further;       // Later stages.
  std::optional<MatrixProduct> product;
};

struct Output {
  int tensor = 0;
  std::vector<int> may_overwrite;  // It takes the place of one of these that dies in the step.
  bool else_copies = false;        // If none does, it is first filled with a copy.
};

// Whether IO tiles can make a step's transfer while other steps run.
enum class Overlap : uint8_t { kNone, kInbound, kOutbound };

struct Step {
  Work work;
  int64_t tiles = 0;  // How many take part, unless it is a product.
  std::vector<Output> outputs;
  Overlap overlap = Overlap::kNone;
};

// `plan` has a step for each of `steps`, with its name, its traffic and its time on links.
struct Steps {
  proto::TilePlan plan;
  std::vector<Step> steps;
  std::vector<Tensor> tensors;
};

inline int OriginOf(const ir::Op* op) { return op && op->location ? op->location->origin : -1; }

}  // namespace tilerun::tiles
