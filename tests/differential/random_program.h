#pragma once

#include <cstdint>
#include <vector>

#include "base/literal.h"
#include "compiler/ir/ir.h"

namespace tilerun::test {

struct TestProgram {
  ir::Module module;
  std::vector<Literal> arguments;
};

// kSmall leaves out the arrays that only a program without ir::ScaledThresholds needs.
enum class Sizes : uint8_t { kAny, kSmall };

// A program that ends, and whose results every right compiler gets exactly, but for the sign of a
// zero, the bits of a NaN, and results that come straight from an op that IsApproximate.
TestProgram RandomProgram(uint64_t seed, Sizes sizes = Sizes::kAny);

// By how much to scale the thresholds for a seed's small program.
int ThresholdDivisor(uint64_t seed);

// Whether two right implementations may round the op's float results differently.
bool IsApproximate(ir::Opcode opcode);

}  // namespace tilerun::test
