#include "targets/cpu/codegen/loop_plan.h"

#include <algorithm>

#include "compiler/ir/threshold.h"
#include "targets/cpu/vectorizer/routine.h"

namespace tilerun::codegen {
namespace {

using memory::BufferId;
using memory::Step;

// Past these, a call costs little beside the work, and lets identical kernels share their code.
constexpr ir::Threshold<double> kMaxInlineCycles(1500);
constexpr ir::Threshold<int64_t> kMaxInlineBytes(64 << 10);
// In a loop of this many nodes, only the briefest kernels are inline, and only up to the next size.
constexpr ir::Threshold<double> kLongLoopNodes(1000, /*least=*/20);
constexpr ir::Threshold<double> kMaxBriefCycles(100);
constexpr ir::Threshold<double> kMaxInlineNodes(6000, /*least=*/50);
constexpr int64_t kMaxLocalBytes = 128;

// Threads share its trips.
bool IsOverBlocks(const Step& step) {
  return step.kind == Step::Kind::kWhile &&
         step.op->attributes.Find(ir::Attr::kBlockCount) != nullptr;
}

}  // namespace

LoopPlan::LoopPlan(const Step& loop, const std::vector<memory::Buffer>& buffers)
    : loop(loop), buffers(buffers) {
  const auto is_inline = [&](const Step& step) {
    if (step.kind == Step::Kind::kCopy) return buffers[step.outputs[0]].size <= kMaxInlineBytes;
    const vectorizer::Routine* routine = vectorizer::RoutineOf(step);
    if (IsOverBlocks(step) && &step != &loop) return false;
    if (routine == nullptr)
      return step.kind == Step::Kind::kWhile || step.kind == Step::Kind::kCase;
    return routine->sums.parts == 0 && routine->cycles <= kMaxInlineCycles;
  };
  double small_nodes = 0;
  memory::Walk(loop, [&](const Step& step) {
    if (step.dispatch != nullptr && is_inline(step))
      small_nodes += vectorizer::RoutineOf(step)->node_count;
  });

  const std::set<BufferId> carried(loop.outputs.begin(), loop.outputs.end());
  std::set<BufferId> written_inside;
  std::set<BufferId> in_memory;
  std::set<const Step*> called;  // The callees, and all that is in them.
  memory::Walk(loop, [&](const Step& step) {
    written_inside.insert(step.outputs.begin(), step.outputs.end());
    if (!called.contains(&step) && !is_inline(step)) {
      callees.push_back(&step);
      memory::Walk(step, [&](const Step& inner) { called.insert(&inner); });
    }
    if (called.contains(&step)) {
      in_memory.insert(step.inputs.begin(), step.inputs.end());
      in_memory.insert(step.outputs.begin(), step.outputs.end());
      return;
    }
    const vectorizer::Routine* routine = vectorizer::RoutineOf(step);
    const bool is_outlined = routine != nullptr && small_nodes > kLongLoopNodes &&
                             (routine->cycles > kMaxBriefCycles || inline_nodes > kMaxInlineNodes);
    inline_nodes += routine != nullptr && !is_outlined ? routine->node_count : 1;
    if (is_outlined) {
      outlined.push_back(&step);
      in_memory.insert(step.inputs.begin(), step.inputs.end());
      in_memory.insert(step.outputs.begin(), step.outputs.end());
    } else if (routine != nullptr && routine->UsesLanes()) {
      in_lanes.insert(step.inputs.begin(), step.inputs.end());
      in_lanes.insert(step.outputs.begin(), step.outputs.end());
    }
    reads.insert(step.inputs.begin(), step.inputs.end());
    writes.insert(step.outputs.begin(), step.outputs.end());
    const size_t counted = step.kind == Step::Kind::kWhile ? 1 : step.regions.size();
    for (size_t i = 0; i < counted; ++i) counters.push_back({step.op, static_cast<int>(i)});
  });

  for (const std::set<BufferId>* touched : {&reads, &writes}) {
    for (const BufferId id : *touched) {
      const memory::Buffer& buffer = buffers[id];
      if (buffer.size > 0 && buffer.size <= kMaxLocalBytes && !in_memory.contains(id) &&
          loops::IsGeneratedType(buffer.type)) {
        locals.insert(id);
      }
    }
  }
  reads.insert(carried.begin(), carried.end());
  for (const BufferId id : locals) {
    if (!written_inside.contains(id) || carried.contains(id)) continue;
    reads.erase(id);
    writes.erase(id);
  }
}

}  // namespace tilerun::codegen
