#pragma once

#include "absl/status/statusor.h"
#include "compiler/dumper.h"
#include "compiler/ir/ir.h"
#include "compiler/plan/plan.h"
#include "compiler/program.pb.h"

namespace tilerun::compiler {

// Generates the code that a plan needs, and writes everything as a Program. The module's ops must
// have their ids.
absl::StatusOr<proto::Program> WriteProgram(const ir::Module& module, const plan::Plan& plan,
                                            bool fast_math, Dumper& dumper);

}  // namespace tilerun::compiler
