// The steps of a loaded program. Internal to driver/ and targets/.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "compiler/ir/ir.h"
#include "driver/collectives/cliques.h"
#include "driver/runtime/run_context.h"

namespace tilerun::runtime {

class Thunk;
using Thunks = std::vector<std::unique_ptr<Thunk>>;

struct Access {
  Slice slice;
  bool writes = false;
};

// What every kind of thunk has. program.proto says what the fields mean.
struct ThunkInfo {
  std::string_view kind;
  const ir::Op* op = nullptr;
  int index = 0;           // Among the program's thunks, in the order of Walk.
  int depth = 0;           // How many thunks it is nested in.
  uint32_t stream_id = 0;  // A nested thunk that names no stream has its parent's.
  bool stays_on_host =
      false;  // It is a compiled loop, whose code sees only the host's memory, or in one.
  int64_t task_count = 1;  // As far as the program says.
  std::vector<Slice> inputs;
  std::vector<Slice> outputs;
  Thunks nested;
};

// What thunks may use, and ask for, while their program loads.
struct PrepareContext {
  collectives::Cliques& cliques;
  int counter_count = 0;                    // Grows as thunks reserve a run's counters.
  std::map<int64_t, int> channel_counters;  // The first of those that a channel's thunks share.
  // Only these get Initialize and Cleanup, so that the others cost a run nothing.
  std::vector<const Thunk*> staged;
};

// One step. After Prepare it is immutable, and several devices may run it at once: whatever
// belongs to one run lives in the RunContext. A stage never includes the nested thunks', except
// that Execute runs them.
class Thunk {
 public:
  explicit Thunk(ThunkInfo info) : info_(std::move(info)) {}
  virtual ~Thunk() = default;

  // Once, when the program loads: checks the thunk, finds its code and plans its work.
  virtual absl::Status Prepare(PrepareContext& context) = 0;
  // In each run, before any thunk executes.
  virtual void Initialize(RunContext&) const {}
  // Does the work, and times it if the run is profiled.
  absl::Status Execute(RunContext& run) const {
    return run.is_plain() ? Perform(run) : PerformWithExtras(run);
  }
  // In each run, when all thunks have ended, even if one failed.
  virtual void Cleanup(RunContext&) const {}

  std::string_view kind() const { return info_.kind; }
  const ir::Op* op() const { return info_.op; }
  int op_id() const { return info_.op == nullptr ? -1 : info_.op->id; }
  int depth() const { return info_.depth; }
  uint32_t stream_id() const { return info_.stream_id; }
  int64_t task_count() const { return info_.task_count; }
  const Thunks& nested() const { return info_.nested; }

  // Its name in profiles and errors: "kernel fusion at train.py:12:5 (jit(step)/add)".
  std::string Annotation() const;

  // What it reads and writes itself, leaving out nested thunks and empty slices.
  std::vector<Access> accesses() const;

  // Whether each nested thunk runs exactly once, in order.
  virtual bool IsStraightLine() const { return false; }
  // If not, and it is on a side stream, Execute only starts its work and returns.
  virtual bool NeedsThread() const { return true; }
  // The streams whose earlier thunks have ended when this one has.
  virtual std::span<const uint32_t> awaited_streams() const { return {}; }

 protected:
  bool stays_on_host() const { return info_.stays_on_host; }
  const std::vector<Slice>& inputs() const { return info_.inputs; }
  const std::vector<Slice>& outputs() const { return info_.outputs; }

  // Before Perform, in a run that has a mirror: says which bytes it is about to use, and where.
  // Unless overridden, it reads its inputs and writes the whole of its outputs, on the host.
  virtual absl::Status Announce(Mirror& mirror) const;

  // Whether there is an op, and a large enough slice for each of its operands and results.
  absl::Status CheckSlicesFitOp() const;

  // Executes a nested thunk, or starts it if it belongs to another stream.
  absl::Status RunNested(const Thunk& thunk, RunContext& run) const {
    if (thunk.stream_id() == stream_id() || !thunk.NeedsThread()) return thunk.Execute(run);
    run.Fork(thunk);
    return absl::OkStatus();
  }

 private:
  virtual absl::Status Perform(RunContext& run) const = 0;
  absl::Status PerformWithExtras(RunContext& run) const;

  ThunkInfo info_;
};

// Visits `thunk`, and then all that is nested in it.
void Walk(Thunk& thunk, absl::FunctionRef<void(Thunk&)> visit);

}  // namespace tilerun::runtime
