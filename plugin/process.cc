#include "plugin/process.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "config/options.h"
#include "driver/builtin_platforms.h"
#include "driver/executor/platform.h"
#include "plugin/fork.h"

namespace tilerun::plugin {
namespace {

struct Process {
  std::mutex mutex;  // Guards all below.
  std::string environment;
  std::vector<std::string> configured;
  int default_device_count = 1;
  std::optional<config::Options> fixed_options;
  std::map<std::string, std::vector<std::weak_ptr<Executor>>> devices;

  absl::StatusOr<config::Options> LoadOptions(const std::vector<std::string>& calls) {
    if (!fixed_options) {
      const char* value = std::getenv("TILERUN_OPTIONS");
      environment = value == nullptr ? "" : value;
    }
    return config::LoadOptions(environment, calls, default_device_count);
  }
};

// Never destroyed, as other threads may call while the process exits.
Process& TheProcess() {
  static auto* const process = new Process;
  return *process;
}

}  // namespace

absl::Status Configure(const std::string& json) {
  Process& process = TheProcess();
  const std::scoped_lock lock(process.mutex);
  std::vector<std::string> calls = process.configured;
  calls.push_back(json);
  TILERUN_ASSIGN_OR_RETURN(const config::Options options, process.LoadOptions(calls));
  if (!process.fixed_options) {
    process.configured = std::move(calls);
  } else if (!google::protobuf::util::MessageDifferencer::Equivalent(options,
                                                                     *process.fixed_options)) {
    return absl::FailedPreconditionError(
        absl::StrFormat("Tilerun has already started with other options (%s); call "
                        "tilerun.configure before the first JAX operation",
                        process.fixed_options->ShortDebugString()));
  }
  return absl::OkStatus();
}

absl::Status SetDefaultDeviceCount(int count) {
  Process& process = TheProcess();
  const std::scoped_lock lock(process.mutex);
  if (process.fixed_options) return absl::OkStatus();
  process.default_device_count = count;
  TILERUN_ASSIGN_OR_RETURN(const config::Options options, process.LoadOptions(process.configured));
  if (options.device_count() <= config::kMaxDeviceCount) return absl::OkStatus();
  process.default_device_count = 1;
  return absl::InvalidArgumentError(absl::StrFormat(
      "JAX asks for %d CPU devices, and Tilerun has at most %d", count, config::kMaxDeviceCount));
}

absl::StatusOr<config::Options> CurrentOptions() {
  Process& process = TheProcess();
  const std::scoped_lock lock(process.mutex);
  if (process.fixed_options) return *process.fixed_options;
  return process.LoadOptions(process.configured);
}

absl::StatusOr<OpenPlatform> Open(const std::string& platform) {
  TILERUN_RETURN_IF_ERROR(CheckNotForked());
  GuardAgainstFork();
  RegisterBuiltinPlatforms();
  TILERUN_ASSIGN_OR_RETURN(const Platform* found, FindPlatform(platform));

  Process& process = TheProcess();
  const std::scoped_lock lock(process.mutex);
  if (!process.fixed_options) {
    TILERUN_ASSIGN_OR_RETURN(process.fixed_options, process.LoadOptions(process.configured));
    config::ApplyToProcess(*process.fixed_options);
  }
  OpenPlatform opened{.options = *process.fixed_options};
  for (const std::weak_ptr<Executor>& device : process.devices[platform]) {
    opened.executors.push_back(device.lock());
  }
  if (!opened.executors.empty() && std::ranges::count(opened.executors, nullptr) == 0)
    return opened;
  TILERUN_ASSIGN_OR_RETURN(opened.executors, found->CreateExecutors(opened.options));
  process.devices[platform].assign(opened.executors.begin(), opened.executors.end());
  return opened;
}

absl::StatusOr<std::shared_ptr<Executor>> FindOpenDevice(const std::string& platform, int ordinal) {
  Process& process = TheProcess();
  const std::scoped_lock lock(process.mutex);
  const std::vector<std::weak_ptr<Executor>>& devices = process.devices[platform];
  if (ordinal >= 0 && ordinal < std::ssize(devices)) {
    if (std::shared_ptr<Executor> executor = devices[ordinal].lock()) return executor;
  }
  return absl::NotFoundError(absl::StrFormat("%s:%d is not an open device", platform, ordinal));
}

absl::Status NoSuchDevice(const std::string& platform, int64_t number, size_t count) {
  return absl::InvalidArgumentError(
      absl::StrFormat("%s has no device %d; its device_count is %d", platform, number, count));
}

std::vector<std::shared_ptr<Executor>> OpenDevices() {
  Process& process = TheProcess();
  std::vector<std::shared_ptr<Executor>> open;
  const std::scoped_lock lock(process.mutex);
  for (const auto& [platform, devices] : process.devices) {
    for (const std::weak_ptr<Executor>& device : devices) {
      if (std::shared_ptr<Executor> executor = device.lock()) open.push_back(std::move(executor));
    }
  }
  return open;
}

}  // namespace tilerun::plugin
