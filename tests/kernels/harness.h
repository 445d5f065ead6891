// Random inputs for library kernels, and comparisons of their results.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <random>
#include <vector>

#include "base/literal.h"
#include "compiler/ir/ir.h"

namespace tilerun::library {

inline constexpr ElementType kBlasTypes[] = {ElementType::kF32, ElementType::kF64,
                                             ElementType::kC64, ElementType::kC128};

class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  // From `low` to `high`, both included.
  int64_t Int(int64_t low, int64_t high);
  int64_t OneOf(const Dims& choices) { return choices[Int(0, std::ssize(choices) - 1)]; }
  Dims Permutation(int64_t size);

  // Small integers, whose sums of products are exact in any order.
  Literal SmallIntegers(const Shape& shape);

  // Any bit patterns of the type, drawn from a pool of `distinct` ones that starts with the zeros.
  Literal Bits(const Shape& shape, int64_t distinct);

 private:
  std::mt19937_64 engine_;
};

Literal Converted(const Literal& literal, ElementType type);

// Runs the op's library kernel on results filled with NaN.
std::vector<Literal> RunKernel(const ir::Op& op, const std::vector<Literal>& operands);

// Runs a test once for each instruction set that this CPU and Highway have in common.
class EveryInstructionSet : public testing::TestWithParam<int64_t> {
 public:
  static std::vector<int64_t> Targets();

 protected:
  void SetUp() override;
  void TearDown() override;
};

}  // namespace tilerun::library
