#include "driver/executor/platform.h"

#include <map>
#include <mutex>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "base/tasks/parallel.h"
#include "base/tasks/thread_count.h"
#include "config/options.h"
#include "driver/executor/executor_core.h"

namespace tilerun {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, Platform, std::less<>> platforms;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

absl::Status CheckIsNamed(const Device* device, const std::string& name) {
  if (device == nullptr) return absl::InvalidArgumentError("the platform gave no device");
  const std::string described = device->Describe().Name();
  if (described == name) return absl::OkStatus();
  return absl::InvalidArgumentError("the device describes itself as " + described);
}

}  // namespace

absl::StatusOr<std::vector<std::shared_ptr<Executor>>> Platform::CreateExecutors(
    const config::Options& options) const {
  TILERUN_RETURN_IF_ERROR(config::Validate(options));
  if ((compute_.make_target == nullptr) != (compute_.loader == nullptr)) {
    return absl::InvalidArgumentError(name_ + " needs both a target and a loader, or neither");
  }
  if (options.has_threads() && !ChooseThreadCount(options.threads())) {
    return absl::FailedPreconditionError(
        absl::StrFormat("`threads` is %d, but this process has already started with %d",
                        options.threads(), ThreadCount()));
  }
  const int count = options.has_device_count() ? options.device_count() : 1;
  std::vector<std::shared_ptr<Executor>> executors;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    const std::string name = absl::StrFormat("%s:%d", name_, ordinal);
    const absl::Status opened = CatchAll([&]() -> absl::Status {
      TILERUN_ASSIGN_OR_RETURN(std::unique_ptr<Device> device, open_device_(options, ordinal));
      TILERUN_RETURN_IF_ERROR(CheckIsNamed(device.get(), name));
      executors.push_back(Executor::Create(std::move(device), options));
      return absl::OkStatus();
    });
    TILERUN_RETURN_IF_ERROR(WithContext(opened, "opening " + name));
    executors.back()->core().set_compute(compute_);
    const uint64_t seed = config::ResolveSim(options, ordinal).seed();
    executors.back()->core().rounding_keys().Reset(seed, ordinal);
  }
  return executors;
}

absl::Status RegisterPlatform(Platform platform) {
  Registry& registry = TheRegistry();
  const std::string name = platform.name();
  const std::scoped_lock lock(registry.mutex);
  if (registry.platforms.insert({name, std::move(platform)}).second) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrFormat("there is already a platform \"%s\"", name));
}

absl::StatusOr<const Platform*> FindPlatform(std::string_view name) {
  Registry& registry = TheRegistry();
  {
    const std::scoped_lock lock(registry.mutex);
    const auto found = registry.platforms.find(name);
    if (found != registry.platforms.end()) return &found->second;
  }
  return absl::NotFoundError(absl::StrFormat("there is no platform \"%s\"; the platforms are [%s]",
                                             name, absl::StrJoin(PlatformNames(), ", ")));
}

std::vector<std::string> PlatformNames() {
  Registry& registry = TheRegistry();
  const std::scoped_lock lock(registry.mutex);
  std::vector<std::string> names;
  names.reserve(registry.platforms.size());
  for (const auto& [name, platform] : registry.platforms) names.push_back(name);
  return names;
}

}  // namespace tilerun
