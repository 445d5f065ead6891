#pragma once

#include <string>
#include <vector>

#include "plugin/pjrt/device.h"

// The devices of a client's processes, without the means to use them. The client owns it.
struct PJRT_TopologyDescription {
  std::string platform_name;
  std::vector<PJRT_DeviceDescription*> devices;
};
