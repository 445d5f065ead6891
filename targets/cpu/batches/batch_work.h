// Rough measures of an op's work before fusion, in vector instructions.
#pragma once

#include "compiler/ir/ir.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

// That the array fills, in a fraction if it is short.
double VectorsOf(const ir::Value* array, const CpuMachine& machine);

// The array with an element for each step of the op: an update, what is folded, or the result.
const ir::Value* SteppedArray(const ir::Op& op);

// For each vector of that array. It is nothing for a loop or a case, and where users read the
// operand instead.
double InstructionsPerVector(const ir::Op& op, const CpuMachine& machine);

inline double InstructionsOf(const ir::Op& op, const CpuMachine& machine) {
  const double each = InstructionsPerVector(op, machine);
  return each == 0 ? 0 : each * VectorsOf(SteppedArray(op), machine);
}

}  // namespace tilerun::cpu
