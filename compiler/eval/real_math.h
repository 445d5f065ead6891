// The elementary and special functions of real floats. Each is computed with more digits than its
// type has, unless the C library's own function is already within about half a unit.
#pragma once

#include "compiler/eval/loop.h"
#include "compiler/ir/opcode.h"

namespace tilerun::eval {

// For f32 and f64. Null if `opcode` is no such function.
template <typename T>
Loop RealMathLoop(ir::Opcode opcode);

}  // namespace tilerun::eval
