#include "plugin/cpp/platform_library.h"

#include <dlfcn.h>

#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace tilerun {
namespace {

absl::StatusOr<Platform> PlatformIn(const std::string& path) {
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s; it must exist, and be built against Tilerun %s", dlerror(), TILERUN_ABI));
  }
  const auto abi = reinterpret_cast<const char* (*)()>(dlsym(library, "tilerun_platform_abi"));
  const auto make =
      reinterpret_cast<void (*)(std::optional<Platform>*)>(dlsym(library, "tilerun_make_platform"));
  if (abi == nullptr || make == nullptr) {
    return absl::InvalidArgumentError("it lacks TILERUN_PLATFORM_LIBRARY");
  }
  if (std::string_view(abi()) != TILERUN_ABI) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "it was built against Tilerun %s, and this is %s; build it again", abi(), TILERUN_ABI));
  }
  std::optional<Platform> platform;
  make(&platform);
  return *std::move(platform);
}

}  // namespace

absl::Status LoadPlatformLibrary(const std::string& name, const std::string& path) {
  const absl::Status status = CatchAll([&] {
    TILERUN_ASSIGN_OR_RETURN(Platform platform, PlatformIn(path));
    if (platform.name() == name) return RegisterPlatform(std::move(platform));
    return absl::InvalidArgumentError("its platform is called " + platform.name());
  });
  return WithContext(status, absl::StrFormat("loading %s from %s", name, path));
}

}  // namespace tilerun
