// Kinds of device, and the process's registry of them. Any thread may call.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "base/export.h"
#include "config/options.pb.h"
#include "driver/executor/device.h"
#include "driver/executor/executor.h"

namespace tilerun {

class DeviceLoader;
class DeviceTarget;

// How a platform computes: see targets/external/device_target.h. Without it, the host runs all ops.
struct DeviceCompute {
  // Called for each program, with that program's options.
  std::function<absl::StatusOr<std::shared_ptr<const DeviceTarget>>(const config::Options& options)>
      make_target;
  std::shared_ptr<const DeviceLoader> loader;
};

class TILERUN_API Platform {
 public:
  using DeviceFactory = std::function<absl::StatusOr<std::unique_ptr<Device>>(
      const config::Options& options, int ordinal)>;

  Platform(std::string name, DeviceFactory open_device, DeviceCompute compute = {})
      : name_(std::move(name)),
        open_device_(std::move(open_device)),
        compute_(std::move(compute)) {}

  const std::string& name() const { return name_; }

  // Opens `options.device_count` new devices, and returns their executors by ordinal.
  absl::StatusOr<std::vector<std::shared_ptr<Executor>>> CreateExecutors(
      const config::Options& options) const;

 private:
  std::string name_;
  DeviceFactory open_device_;
  DeviceCompute compute_;
};

// ALREADY_EXISTS if the name is taken. Platforms live as long as the process.
TILERUN_API absl::Status RegisterPlatform(Platform platform);

// NOT_FOUND lists the names that there are. See driver/builtin_platforms.h.
TILERUN_API absl::StatusOr<const Platform*> FindPlatform(std::string_view name);

// In alphabetical order.
TILERUN_API std::vector<std::string> PlatformNames();

}  // namespace tilerun
