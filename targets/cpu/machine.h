// The one description of a CPU. Passes and the vectorizer plan for whichever they are given, so a
// test can plan for one that it does not run on. Machine code is always for the host.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tilerun {

struct VectorUnit {
  int bytes = 16;
  int registers = 16;
};

struct CpuMachine {
  VectorUnit vectors;
  bool has_fma = false;  // As an instruction, and not a call.
  // Of one core's data caches.
  int64_t l1_bytes = 32 << 10;
  int64_t l2_bytes = 512 << 10;
  // That the process may use. It changes how work is shared, but no plan and no result.
  int cores = 1;

  // All that a program depends on: the above but for the cores, and the host's model and features.
  std::string Identity() const;
};

// Any thread may call these. A feature has LLVM's name for it.
const CpuMachine& HostMachine();
bool HostHasFeature(std::string_view name);

}  // namespace tilerun
