// The C functions behind tilerun/_sim.

#include <cstdint>
#include <memory>

#include "base/export.h"
#include "base/status.h"
#include "config/chips.h"
#include "config/options.h"
#include "driver/executor/executor_core.h"
#include "plugin/process.h"
#include "plugin/python/report.h"
#include "targets/sim/device/simulator.h"
#include "targets/sim/numerics/numerics.h"

namespace tilerun::plugin {
namespace {

int OnSimulator(int ordinal, absl::FunctionRef<void(sim::Simulator&, const Executor&)> body) {
  return Report([&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const auto executor, FindOpenDevice("tilesim", ordinal));
    body(*sim::Simulator::Of(*executor), *executor);
    return absl::OkStatus();
  });
}

}  // namespace

extern "C" {

TILERUN_API int tilerun_link_stats(const char* platform, int ordinal, LinkStats* stats) {
  return Report([&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const auto executor, FindOpenDevice(platform, ordinal));
    *stats = executor->link_stats();
    return absl::OkStatus();
  });
}

TILERUN_API int tilerun_sim_totals(int ordinal, const char** json) {
  return OnSimulator(ordinal, [&](sim::Simulator& simulator, const Executor&) {
    *json = LendText(ToJson(simulator.timeline().totals(), simulator.chip()));
  });
}

TILERUN_API int tilerun_sim_drain(int ordinal, const char** json) {
  return OnSimulator(ordinal, [&](sim::Simulator& simulator, const Executor& executor) {
    *json =
        LendText(ToJson(simulator.timeline().Drain(), executor.description(), simulator.chip()));
  });
}

TILERUN_API int tilerun_sim_has_traps(int ordinal, bool* has_traps) {
  return Report([&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const config::Options options, CurrentOptions());
    *has_traps = numerics::HasTraps(config::ResolveSim(options, ordinal));
    return absl::OkStatus();
  });
}

// Takes its turn among each device's programs, so those already queued keep the old seed.
TILERUN_API int tilerun_reset_seed(uint64_t seed) {
  return Report([&] {
    for (const std::shared_ptr<Executor>& device : OpenDevices()) {
      if (device->description().is_host) continue;
      ExecutorCore& core = device->core();
      core.lanes().first().Push(
          {.work = [&core, seed, ordinal = device->description().ordinal](const absl::Status&) {
            core.rounding_keys().Reset(seed, ordinal);
            return absl::OkStatus();
          }});
    }
    return absl::OkStatus();
  });
}

}  // extern "C"

}  // namespace tilerun::plugin
