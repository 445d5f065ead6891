#pragma once

namespace tilerun {

// How many CPUs this process can keep busy, given its affinity mask and its cgroup's quota.
int UsableCpuCount();

// How many it can run on at one moment, which a quota does not lower.
int AllowedCpuCount();

}  // namespace tilerun
