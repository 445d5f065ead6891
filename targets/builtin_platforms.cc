#include "driver/builtin_platforms.h"

#include "targets/cpu/platform.h"
#include "targets/sim/device/sim_platform.h"

namespace tilerun {

void RegisterBuiltinPlatforms() {
  // The only error is that an earlier call has registered them.
  RegisterPlatform(CpuPlatform()).IgnoreError();
  RegisterPlatform(SimPlatform()).IgnoreError();
}

}  // namespace tilerun
