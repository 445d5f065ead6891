#include "base/perf_map.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <string>
#include <tuple>

#include "absl/strings/str_format.h"
#include "base/log.h"

namespace tilerun {
namespace {

constinit std::atomic<int> map_file = -1;

}  // namespace

void StartPerfMap() {
  if (HasPerfMap()) return;
  const std::string path = absl::StrFormat("/tmp/perf-%d.map", getpid());
  // Python may write the same file. Anyone can make one in /tmp, and only ours should get users'
  // paths.
  const int file =
      open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
  struct stat facts = {};
  if (file >= 0 && fstat(file, &facts) == 0 && facts.st_uid == geteuid()) {
    map_file = file;
    return;
  }
  if (file >= 0) close(file);
  Log(LogLevel::kWarning, "perf_map: %s cannot be written, or is another user's", path);
}

bool HasPerfMap() { return map_file >= 0; }

void AddToPerfMap(const void* code, uint64_t size, std::string_view name) {
  std::string line = absl::StrFormat("%x %x %s", reinterpret_cast<uintptr_t>(code), size, name);
  std::ranges::replace(line, '\n', ' ');
  line += '\n';
  std::ignore = write(map_file, line.data(), line.size());
}

}  // namespace tilerun
