#include <algorithm>
#include <map>
#include <numeric>
#include <string>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

void CheckDeviceCounts(const Devices& devices) {
  Require(devices.replica_count > 0 && devices.partition_count > 0 &&
              int64_t{devices.replica_count} * devices.partition_count <= Sharding::kMaxDevices,
          "the number of replicas or partitions is out of range");
}

void ReplicateUnlessFree(const std::vector<bool>& may_choose, std::vector<std::string>& shardings) {
  for (size_t i = 0; i < shardings.size(); ++i) {
    const size_t flag = may_choose.size() == 1 ? 0 : i;
    const bool is_free = flag < may_choose.size() && may_choose[flag];
    if (shardings[i].empty() && !is_free) shardings[i] = Sharding::Replicated().ToString();
  }
}

}  // namespace tilerun::frontend
