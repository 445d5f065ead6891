#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace tilerun {

// The folders whose limits for a controller, such as "memory", bind this process: its own cgroup's
// and those above it, in version 2's tree and in version 1's. Some may not exist.
std::vector<std::filesystem::path> OwnCgroups(std::string_view controller);

}  // namespace tilerun
