#include "plugin/recorder.h"

#include "base/arithmetic.h"
#include "plugin/process.h"
#include "targets/sim/device/simulator.h"

namespace tilerun::plugin {

Recorder::Recorder(sim::Recording::Limits limits, bool times_cpu) {
  if (times_cpu) {
    cpu_ = std::make_shared<cpu::Recording>(limits.events);
    runtime::AddRunObserver(cpu_);
  }
  std::vector<std::shared_ptr<Executor>> devices = OpenDevices();
  std::erase_if(devices, [](const auto& device) { return sim::Simulator::Of(*device) == nullptr; });
  if (devices.empty()) return;
  limits.events = CeilDiv(limits.events, std::ssize(devices));
  limits.profiled_steps = CeilDiv(limits.profiled_steps, std::ssize(devices));
  for (const std::shared_ptr<Executor>& device : devices) {
    sim::Simulator* const simulator = sim::Simulator::Of(*device);
    recordings_.push_back(
        std::make_shared<sim::Recording>(device->description().Name(), simulator->chip(), limits));
    simulator->timeline().Record(recordings_.back());
  }
}

void Recorder::Stop() {
  if (cpu_ != nullptr) runtime::RemoveRunObserver(*cpu_);
  for (const auto& recording : recordings_) recording->Stop();
}

std::vector<sim::DeviceRecord> Recorder::Read() const {
  std::vector<sim::DeviceRecord> records;
  records.reserve(recordings_.size());
  for (const auto& recording : recordings_) records.push_back(recording->Read());
  return records;
}

}  // namespace tilerun::plugin
