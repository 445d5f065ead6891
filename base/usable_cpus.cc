#include "base/usable_cpus.h"

#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <thread>

#include "base/arithmetic.h"
#include "base/cgroups.h"

namespace tilerun {
namespace {

// An unlimited quota reads "max" or -1, and so leaves `cpus` as it is.
int64_t ApplyQuota(int64_t cpus, std::istream& quota_file, std::istream& period_file) {
  int64_t quota = 0;
  int64_t period = 0;
  quota_file >> quota;
  period_file >> period;
  return quota > 0 && period > 0 ? std::min(cpus, CeilDiv(quota, period)) : cpus;
}

}  // namespace

int AllowedCpuCount() {
  cpu_set_t mask;
  if (sched_getaffinity(0, sizeof(mask), &mask) == 0) return CPU_COUNT(&mask);
  return std::max(static_cast<int>(std::thread::hardware_concurrency()), 1);
}

int UsableCpuCount() {
  int64_t cpus = AllowedCpuCount();
  for (const std::filesystem::path& group : OwnCgroups("cpu")) {
    std::ifstream v1_quota(group / "cpu.cfs_quota_us");
    std::ifstream v1_period(group / "cpu.cfs_period_us");
    std::ifstream limit(group / "cpu.max");
    cpus = ApplyQuota(ApplyQuota(cpus, v1_quota, v1_period), limit, limit);
  }
  return static_cast<int>(std::max<int64_t>(cpus, 1));
}

}  // namespace tilerun
