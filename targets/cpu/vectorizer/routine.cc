#include "targets/cpu/vectorizer/routine.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/dims.h"
#include "compiler/loops/lower.h"
#include "compiler/loops/rows.h"

namespace tilerun::vectorizer {
namespace {

void AddInnerFusions(const ir::Block& region, Routine& routine) {
  absl::flat_hash_map<const ir::Value*, int> buffers;
  for (const ir::Value* value : ir::Join(ir::ArgumentsOf(region), region.results)) {
    buffers.emplace(value, buffers.size());
  }
  for (const auto& op : region.ops) {
    if (op->opcode == ir::Opcode::kReshape) {
      buffers.emplace(op->result(), int{buffers.at(op->operands[0])});
      continue;
    }
    Routine::Stage& stage =
        routine.stages.emplace_back(Routine::Stage{loops::Lower(op->regions[0])});
    for (const ir::Value* value : ir::Join(op->operands, ir::ResultsOf(*op))) {
      const auto [entry, is_inner] = buffers.try_emplace(value, routine.buffers.size());
      if (is_inner) routine.buffers.push_back(value->shape);
      stage.buffers.push_back(entry->second);
    }
    StepByBlocks(stage.kernel, routine.step_count);
  }
}

}  // namespace

Routine::Routine(const ir::Op& fusion, const CpuMachine& machine, Usage usage, Sums sums)
    : buffers(ir::ShapesOf(ir::Join(fusion.operands, ir::ResultsOf(fusion)))),
      sums(sums),
      input_count(static_cast<int>(fusion.operands.size())),
      passed_count(static_cast<int>(buffers.size())) {
  if (fusion.attributes.Find(ir::Attr::kBlockCount) != nullptr) {
    step_count = fusion.Int(ir::Attr::kBlockCount);
    AddInnerFusions(fusion.regions[0], *this);
  } else {
    Stage& stage = stages.emplace_back(Stage{loops::Lower(fusion.regions[0])});
    for (int buffer = 0; buffer < passed_count; ++buffer) stage.buffers.push_back(buffer);
    if (sums.parts > 0) StepByBlocks(stage.kernel, sums.parts);
  }
  for (Stage& stage : stages) {
    Vectorize(stage.kernel, machine, usage);
    cycles += stage.kernel.cycles;
    node_count += static_cast<double>(stage.kernel.live.size());
  }
  if (stages.size() == 1) step_count = stages[0].kernel.step_count;
  task_count = std::min(TasksFor(cycles), step_count);
}

bool Routine::CanOverwrite(int operand, int result) const {
  if (operand == sums.operand || operand >= input_count) return false;
  if (stages.size() == 1) return stages[0].kernel.CanOverwrite(operand, result);
  bool overwritten = false;
  for (const auto& [kernel, used] : stages) {
    const auto output = std::ranges::find(used, input_count + result);
    const auto written = static_cast<int>(output - used.begin()) - kernel.input_count;
    const bool writes = output != used.end() && written >= 0;
    for (int input = 0; input < kernel.input_count; ++input) {
      if (used[input] != operand) continue;
      if (overwritten || RowCount(kernel, input) % step_count != 0 ||
          (writes && !kernel.CanOverwrite(input, written))) {
        return false;
      }
    }
    overwritten = overwritten || writes;
  }
  return buffers[operand].byte_size() == buffers[input_count + result].byte_size();
}

bool Routine::UsesLanes() const {
  return std::ranges::any_of(stages,
                             [](const Stage& stage) { return !stage.kernel.lane_order.empty(); });
}

std::string Routine::Describe() const {
  std::string text = absl::StrCat(task_count, " tasks, ", step_count, " steps");
  for (const Stage& stage : stages) {
    absl::StrAppend(&text, stages.size() > 1 ? "\n  " : ": ", stage.kernel.Describe());
  }
  return text;
}

}  // namespace tilerun::vectorizer
