#include "targets/cpu/blocks/task_memory.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"

namespace tilerun::cpu {

using memory::BufferId;
using memory::Step;

// Larger blocks are enough for all threads at once, and too large for each to have its own.
constexpr int64_t kMostScratch = 24 << 20;

std::optional<TaskMemory> TaskMemory::Of(const Step& loop,
                                         const std::vector<memory::Buffer>& buffers) {
  if (loop.kind != Step::Kind::kWhile ||
      loop.op->attributes.Find(ir::Attr::kBlockCount) == nullptr) {
    return std::nullopt;
  }
  TaskMemory tasks = {.outputs = {loop.outputs.begin() + 1, loop.outputs.end()}};
  const auto is_output = [&](BufferId id) { return std::ranges::count(tasks.outputs, id) > 0; };
  std::set<BufferId> read;
  std::set<BufferId> written = {loop.outputs[0]};
  bool updates_in_place = true;
  for (const Step& outer : loop.regions[1]) {
    memory::Walk(outer, [&](const Step& step) {
      read.insert(step.inputs.begin(), step.inputs.end());
      written.insert(step.outputs.begin(), step.outputs.end());
      for (const BufferId id : tasks.outputs) {
        updates_in_place &=
            step.kind == Step::Kind::kCase ||
            std::ranges::count(step.inputs, id) == std::ranges::count(step.outputs, id);
      }
    });
  }
  if (!updates_in_place) return std::nullopt;
  std::ranges::set_difference(read, written, std::back_inserter(tasks.inputs));
  tasks.inputs.insert(tasks.inputs.end(), tasks.outputs.begin(), tasks.outputs.end());

  // They overlap as they do in the plan, and the gaps between them close.
  std::set<std::tuple<BufferId, int64_t, BufferId>> in_order;
  for (const BufferId id : written) {
    if (!is_output(id)) in_order.emplace(buffers[id].lodged_in, buffers[id].offset, id);
  }
  std::optional<BufferId> last_lodging;
  int64_t shift = 0;
  for (const auto& [lodging, offset, id] : in_order) {
    if (std::exchange(last_lodging, lodging) != lodging || offset + shift > tasks.scratch_size) {
      shift = tasks.scratch_size - offset;
    }
    tasks.offsets[id] = offset + shift;
    tasks.scratch_size =
        std::max(tasks.scratch_size, RoundUp(offset + shift + buffers[id].size, kAlignment));
  }
  return tasks.scratch_size <= kMostScratch ? std::optional(tasks) : std::nullopt;
}

}  // namespace tilerun::cpu
