// What the adapters of one process share: its options and its open devices. Any thread may call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/options.pb.h"
#include "driver/executor/executor.h"

namespace tilerun::plugin {

struct OpenPlatform {
  config::Options options;
  std::vector<std::shared_ptr<Executor>> executors;  // By ordinal.
};

// Sets options, given as JSON, over TILERUN_OPTIONS and earlier calls. Once a platform is open,
// any change is FAILED_PRECONDITION. If this fails, nothing has changed.
absl::Status Configure(const std::string& json);

// Sets the `device_count` of options that name none. It does nothing once a platform is open.
absl::Status SetDefaultDeviceCount(int count);

// Those of the open platforms, or else those that Open would take now.
absl::StatusOr<config::Options> CurrentOptions();

// Opens the devices, or shares them if somebody still holds them all, so that two frameworks see
// the same ones. The first success fixes the options for the rest of the process.
absl::StatusOr<OpenPlatform> Open(const std::string& platform);

// A device from the latest Open of `platform`, if somebody still holds it.
absl::StatusOr<std::shared_ptr<Executor>> FindOpenDevice(const std::string& platform, int ordinal);

// For a framework that asks for a device beyond the `count` that there are.
absl::Status NoSuchDevice(const std::string& platform, int64_t number, size_t count);

// All that FindOpenDevice can find.
std::vector<std::shared_ptr<Executor>> OpenDevices();

}  // namespace tilerun::plugin
