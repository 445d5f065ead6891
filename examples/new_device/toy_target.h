#pragma once

#include <tilerun/targets/external/device_target.h>

#include <memory>

namespace toy {

// Chooses the toy's ops, and compiles them. With `fuses`, a chain of elementwise ops is one kernel.
std::shared_ptr<const tilerun::DeviceTarget> MakeTarget(bool fuses);

}  // namespace toy
