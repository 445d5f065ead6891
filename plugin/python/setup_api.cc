// The C functions behind _options.py, _lapack.py, _torch_xla.py and _extensions/dlpack.py.

#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "base/export.h"
#include "base/status.h"
#include "plugin/pjrt/buffer.h"
#include "plugin/process.h"
#include "plugin/python/report.h"
#include "targets/cpu/library/lapack.h"

namespace tilerun::plugin {

extern "C" {

TILERUN_API int tilerun_configure(const char* json) {
  return Report([&] { return Configure(json); });
}

TILERUN_API int tilerun_set_default_device_count(int count) {
  return Report([&] { return SetDefaultDeviceCount(count); });
}

// Opens a platform's devices ahead of a framework's client, and never closes them.
TILERUN_API int tilerun_keep_open(const char* platform) {
  return Report([&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(OpenPlatform opened, Open(platform));
    static std::mutex mutex;
    static auto& kept = *new std::map<std::string, OpenPlatform>;
    const std::scoped_lock lock(mutex);
    kept.try_emplace(platform, std::move(opened));
    return absl::OkStatus();
  });
}

TILERUN_API int tilerun_set_lapack_path(const char* path) {
  return Report([&] {
    library::SetLapackPath(path);
    return absl::OkStatus();
  });
}

TILERUN_API void tilerun_share_host_array(const void* data) { pjrt::ShareHostArray(data); }

}  // extern "C"

}  // namespace tilerun::plugin
