#pragma once

#include "absl/status/statusor.h"
#include "compiler/dumper.h"
#include "compiler/ir/ir.h"
#include "compiler/memory/plan.h"
#include "compiler/program.pb.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

// Generates the code that a plan needs, and writes everything as a Program. The module's ops must
// have their ids.
absl::StatusOr<proto::Program> WriteProgram(const ir::Module& module, const memory::Plan& plan,
                                            const CpuMachine& machine, bool fast_math,
                                            compiler::Dumper& dumper);

}  // namespace tilerun::cpu
