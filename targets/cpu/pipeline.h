#pragma once

#include <vector>

#include "compiler/pipeline.h"
#include "config/options.pb.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

// The passes that make a program ready to plan, in order. The first two arguments must outlive
// them. With `counts_trips`, they leave every loop where a run can count its trips.
std::vector<compiler::Pass> Passes(const config::Options& options, const CpuMachine& machine,
                                   bool counts_trips = false);

}  // namespace tilerun::cpu
