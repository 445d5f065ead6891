#pragma once

#include <vector>

#include "compiler/pipeline.h"
#include "config/options.pb.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

// The passes that make a program ready to plan, in order. Both arguments must outlive them.
std::vector<compiler::Pass> Passes(const config::Options& options, const CpuMachine& machine);

}  // namespace tilerun::cpu
