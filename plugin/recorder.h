#pragma once

#include <memory>
#include <vector>

#include "targets/cpu/profiler/recording.h"
#include "targets/sim/device/recording.h"

namespace tilerun::plugin {

// Records each tilesim device that is open when this is made, and with `times_cpu` all runs on
// tilecpu, until it stops or is destroyed. It takes nothing from a device's own trace or from other
// recorders. Any thread may call.
class Recorder {
 public:
  // The devices get equal shares of the events and the profiled steps.
  Recorder(sim::Recording::Limits limits, bool times_cpu);
  ~Recorder() { Stop(); }
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  void Stop();
  // In the order of the devices. It leaves out runs that have not ended.
  std::vector<sim::DeviceRecord> Read() const;
  // Null without `times_cpu`.
  const cpu::Recording* cpu() const { return cpu_.get(); }

 private:
  std::vector<std::shared_ptr<sim::Recording>> recordings_;
  std::shared_ptr<cpu::Recording> cpu_;
};

}  // namespace tilerun::plugin
