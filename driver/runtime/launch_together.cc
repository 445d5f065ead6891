// One call of a program on several devices.

#include <algorithm>
#include <numeric>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "driver/collectives/team.h"
#include "driver/runtime/executable.h"
#include "driver/runtime/launcher.h"

namespace tilerun {
namespace {

using collectives::Roster;
using runtime::Launcher;

std::shared_ptr<const Roster> RosterOf(std::span<const DeviceLaunch> launches) {
  auto roster = std::make_shared<Roster>();
  for (const DeviceLaunch& launch : launches) {
    roster->devices.push_back({launch.executor->description().Name()});
  }
  return roster;
}

absl::Status FormTeam(const collectives::Cliques& cliques, std::shared_ptr<const Roster> roster,
                      std::span<DeviceLaunch> launches) {
  if (roster == nullptr) roster = RosterOf(launches);
  std::vector<int> local;
  for (int device = 0; device < std::ssize(roster->devices); ++device) {
    if (roster->IsLocal(device)) local.push_back(device);
  }
  if (std::ssize(roster->devices) != cliques.device_count() || local.size() != launches.size()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it runs on %d devices together, and was launched on %d", cliques.device_count(),
        launches.size() + roster->devices.size() - local.size()));
  }
  const auto team = collectives::Team::Create(cliques, std::move(roster));
  for (size_t i = 0; i < local.size(); ++i) launches[i].options.member = team->member(local[i]);
  return absl::OkStatus();
}

class Call {
 public:
  Call(const std::shared_ptr<const runtime::LoadedProgram>& program,
       std::span<const DeviceLaunch> launches)
      : lock_order_(launches.size()) {
    launchers_.reserve(launches.size());
    for (const DeviceLaunch& launch : launches) {
      launchers_.emplace_back(program, *launch.executor, launch.arguments, launch.options);
    }
    std::iota(lock_order_.begin(), lock_order_.end(), 0);
    std::ranges::sort(lock_order_, {}, [&](size_t i) { return launches[i].executor; });
  }

  // After a failure, the launch that it concerns.
  size_t current() const { return current_; }

  absl::StatusOr<std::vector<LaunchResult>> Launch() {
    const auto executor = [&](size_t i) { return &launchers_[i].executor(); };
    if (const auto twice = std::ranges::adjacent_find(lock_order_, {}, executor);
        twice != lock_order_.end()) {
      current_ = *twice;
      return absl::InvalidArgumentError("the device was given twice");
    }
    TILERUN_RETURN_IF_ERROR(ForEach([](Launcher& launcher) { return launcher.Check(); }));

    std::vector<LaunchResult> results;
    results.reserve(launchers_.size());
    if (std::ranges::any_of(launchers_, &Launcher::IsUnattached)) {
      TILERUN_RETURN_IF_ERROR(ForEach([&](const Launcher& launcher) {
        TILERUN_ASSIGN_OR_RETURN(results.emplace_back(), launcher.LaunchUnattached());
        return absl::OkStatus();
      }));
      return results;
    }

    TILERUN_RETURN_IF_ERROR(ForEach([](Launcher& launcher) { return launcher.Prepare(); }));
    std::vector<bool> waited(launchers_.size());  // Nothing may throw once the runs are queued.
    absl::StatusOr<bool> queued = Attempt();
    while (!queued.ok() && !waited[current_]) {
      waited[current_] = true;
      queued = launchers_[current_].RetryWhenFull([&] { return Attempt(); });
    }
    TILERUN_RETURN_IF_ERROR(queued.status());
    for (Launcher& launcher : launchers_) results.push_back(launcher.Finish());
    return results;
  }

 private:
  absl::Status ForEach(absl::FunctionRef<absl::Status(Launcher&)> step) {
    for (size_t i = 0; i < launchers_.size(); ++i) {
      TILERUN_RETURN_IF_ERROR(step(launchers_[current_ = i]));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<bool> Attempt() {
    for (Launcher& launcher : launchers_) launcher.Reset();
    absl::StatusOr<bool> queued = BindAndCommit();
    if (!queued.ok()) {
      for (Launcher& launcher : launchers_) launcher.Abandon();
    }
    return queued;
  }

  // It holds every device's lock at once. So either all runs are queued or none is, and any two
  // launches are in one order on all the devices that they share, which rules out a deadlock.
  absl::StatusOr<bool> BindAndCommit() {
    std::vector<std::optional<LaunchScope>> scopes(launchers_.size());
    for (const size_t i : lock_order_) {
      scopes[i].emplace(launchers_[i].executor(), launchers_[i].lane());
    }
    TILERUN_RETURN_IF_ERROR(
        ForEach([&](Launcher& launcher) { return launcher.Bind(*scopes[current_]); }));
    for (size_t i = 0; i < launchers_.size(); ++i) launchers_[i].Commit(*scopes[i]);
    return true;
  }

  std::vector<Launcher> launchers_;
  std::vector<size_t> lock_order_;
  size_t current_ = 0;
};

}  // namespace

absl::StatusOr<std::vector<LaunchResult>> Executable::LaunchTogether(
    std::vector<DeviceLaunch> launches, std::shared_ptr<const Roster> roster) const {
  const std::string context = "launching " + name();
  if (launches.empty() || std::ranges::count(launches, nullptr, &DeviceLaunch::executor) > 0) {
    return absl::InvalidArgumentError(context + ": a device is missing");
  }
  const auto has_member = [](const DeviceLaunch& launch) {
    return launch.options.member != nullptr;
  };
  if (!std::ranges::all_of(launches, has_member)) {
    TILERUN_RETURN_IF_ERROR(WithContext(
        CatchAll([&] { return FormTeam(cliques(), std::move(roster), launches); }), context));
  }
  Call call(program_, launches);
  auto results = CatchAll([&] { return call.Launch(); });
  if (results.ok()) return results;

  // Its peers in other launches, or in other processes, must not wait for it.
  const DeviceLaunch& refused = launches[call.current()];
  refused.options.member->Leave(CatchAll([&] { return WithContext(results.status(), context); }));
  return WithContext(results.status(), context + " on " + refused.executor->description().Name());
}

}  // namespace tilerun
