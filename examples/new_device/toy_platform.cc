#include "toy_platform.h"

#include <tilerun/base/status.h>
#include <tilerun/driver/executor/platform_options.h>
#include <tilerun/plugin/cpp/platform_library.h>

#include <cstdint>
#include <memory>

#include "toy_device.h"
#include "toy_kernels.h"
#include "toy_target.h"

namespace toy {
namespace {

using tilerun::config::Options;

struct Settings {
  int64_t memory_mib = 1024;
  bool fuse = true;
};

absl::StatusOr<Settings> ReadSettings(const Options& options) {
  Settings settings;
  TILERUN_RETURN_IF_ERROR(tilerun::ReadPlatformOptions(
      options, kName, {{"memory_mib", &settings.memory_mib}, {"fuse", &settings.fuse}}));
  if (settings.memory_mib >= 1 && settings.memory_mib <= 65536) return settings;
  return absl::InvalidArgumentError("memory_mib is out of range; allowed: 1 to 65536");
}

absl::StatusOr<std::unique_ptr<tilerun::Device>> DeviceFor(const Options& options, int ordinal) {
  TILERUN_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(options));
  return OpenDevice(ordinal, settings.memory_mib << 20);
}

absl::StatusOr<std::shared_ptr<const tilerun::DeviceTarget>> TargetFor(const Options& options) {
  TILERUN_ASSIGN_OR_RETURN(const Settings settings, ReadSettings(options));
  return MakeTarget(settings.fuse);
}

}  // namespace

tilerun::Platform ToyPlatform() {
  return {kName, DeviceFor, {.make_target = TargetFor, .loader = MakeLoader()}};
}

}  // namespace toy

TILERUN_PLATFORM_LIBRARY(toy::ToyPlatform)
