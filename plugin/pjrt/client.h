#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/options.pb.h"
#include "driver/collectives/network.h"
#include "plugin/pjrt/device.h"
#include "plugin/pjrt/topology.h"

namespace tilerun::pjrt {
class PiecemealCalls;
}

// One platform's devices. It does not change once made, and outlives its buffers and executables.
struct PJRT_Client {
  ~PJRT_Client();

  absl::StatusOr<PJRT_Device*> FindDevice(int64_t id) const;

  std::string platform;
  std::string name;  // What the framework knows the platform by.
  tilerun::config::Options options;
  int process = 0;
  std::shared_ptr<tilerun::collectives::Network> network;  // Null if no other process takes part.
  std::deque<PJRT_Device> devices;                         // Of all processes, by id.
  std::vector<PJRT_Device*> device_handles;
  std::vector<PJRT_Device*> local_devices;   // By ordinal.
  std::vector<PJRT_Memory*> memory_handles;  // Of the local devices.
  PJRT_TopologyDescription topology;
  std::shared_ptr<tilerun::pjrt::PiecemealCalls> piecemeal_calls;
};
