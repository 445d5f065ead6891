#include "driver/collectives/exchange.h"

#include "base/tasks/parallel.h"

namespace tilerun::collectives {
namespace {

// Less than this is done before another thread could join in.
constexpr int64_t kMinSharedBytes = 512 << 10;

}  // namespace

int64_t Exchange::BytesReceived(std::span<const int> group, int to) const {
  Site site = {.devices = group};
  site.members.resize(group.size());
  int64_t bytes = 0;
  for (int from = 0; from < site.size(); ++from) {
    if (from == to) continue;
    for (int operand = 0; operand < operand_count(); ++operand) {
      bytes += Source(site, operand, from, to).size();
    }
  }
  return bytes;
}

void Exchange::ForEach(int64_t count, int64_t bytes, absl::FunctionRef<void(int64_t)> task) {
  if (bytes >= kMinSharedBytes) {
    ParallelFor(count, task);
    return;
  }
  for (int64_t i = 0; i < count; ++i) task(i);
}

}  // namespace tilerun::collectives
