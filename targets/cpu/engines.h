// What runs an op: generated code, a library kernel or the evaluator.
#pragma once

#include "compiler/ir/ir.h"

namespace tilerun::cpu {

// Whether targets/cpu/library runs the op, in a program that is not left to the evaluator.
bool IsLibraryCall(const ir::Op& op);

// Whether the op belongs in a fusion.
bool IsGenerated(const ir::Op& op);

// Whether the evaluator runs the block in so little time that compiling it would never pay.
bool IsTiny(const ir::Block& block);

}  // namespace tilerun::cpu
