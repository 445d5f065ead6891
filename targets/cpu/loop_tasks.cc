#include "targets/cpu/loop_tasks.h"

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/dims.h"
#include "targets/cpu/vectorizer/routine.h"

namespace tilerun::cpu {
namespace {

using memory::Step;

constexpr double kLeastSerialPart = 0.25;
constexpr double kCyclesPerMovedByte = 0.5;
constexpr int64_t kGuessedTrips = 4;
constexpr double kFlopsPerCycle = 16;

struct Cycles {
  double serial = 0;
  double all = 0;

  void Add(const Step& step, double runs) {
    if (step.op == nullptr) return;
    if (ir::IsLoopOrCase(step.op->opcode) &&
        step.op->attributes.Find(ir::Attr::kBlockCount) == nullptr) {
      if (step.kind == Step::Kind::kWhile)
        runs *= static_cast<double>(ir::TripCount(*step.op).value_or(kGuessedTrips));
      for (const memory::Steps& region : step.regions) {
        for (const Step& inner : region) Add(inner, runs);
      }
      return;
    }
    const vectorizer::Routine* routine = vectorizer::RoutineOf(step);
    const double cycles = routine != nullptr && routine->sums.parts == 0
                              ? routine->cycles
                              : ir::CostOf(*step.op).flops / kFlopsPerCycle;
    all += runs * cycles;
    if (vectorizer::TasksFor(cycles) == 1) serial += runs * cycles;
  }
};

}  // namespace

TaskCounts TaskCountsIn(const Step& loop, const std::vector<memory::Buffer>& buffers,
                        const CpuMachine& machine) {
  Cycles cycles;
  cycles.Add(loop, 1);
  if (cycles.serial < kLeastSerialPart * cycles.all) return {};

  absl::flat_hash_set<memory::BufferId> written;
  memory::Walk(loop,
               [&](const Step& step) { written.insert(step.outputs.begin(), step.outputs.end()); });
  TaskCounts counts;
  memory::Walk(loop, [&](const Step& step) {
    const vectorizer::Routine* routine = vectorizer::RoutineOf(step);
    if (routine == nullptr || routine->task_count == 1) return;
    int64_t bytes = 0;
    for (const memory::BufferId id : ir::Join(step.inputs, step.outputs))
      bytes += written.contains(id) ? buffers[id].size : 0;
    const double moved = std::min(static_cast<double>(std::min(bytes, machine.l2_bytes)),
                                  ir::CostOf(*step.op).bytes_accessed);
    counts[&step] = std::min(routine->task_count,
                             vectorizer::TasksFor(routine->cycles - kCyclesPerMovedByte * moved));
  });
  return counts;
}

}  // namespace tilerun::cpu
