#include "base/cgroups.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "absl/strings/str_split.h"

namespace tilerun {

std::vector<std::filesystem::path> OwnCgroups(std::string_view controller) {
  const std::filesystem::path version2 = "/sys/fs/cgroup";
  const std::filesystem::path version1 = version2 / controller;
  std::vector<std::filesystem::path> folders = {version2, version1};
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    // A number, the controllers, which version 2 leaves out, and a path.
    const std::vector<std::string> fields = absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3) continue;
    const std::vector<std::string> controllers = absl::StrSplit(fields[1], ',');
    if (!fields[1].empty() && std::ranges::count(controllers, controller) == 0) continue;
    for (auto group = std::filesystem::path(fields[2]).relative_path(); !group.empty();
         group = group.parent_path()) {
      folders.push_back((fields[1].empty() ? version2 : version1) / group);
    }
  }
  return folders;
}

}  // namespace tilerun
