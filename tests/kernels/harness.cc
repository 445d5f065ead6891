#include "tests/kernels/harness.h"

#include <algorithm>
#include <cstring>

#include "compiler/eval/convert.h"
#include "compiler/ir/dims.h"
#include "targets/cpu/library/library_kernel.h"
#include "targets/cpu/library/simd.h"
#include "tests/status_matchers.h"

// After simd.h.
#include "hwy/targets.h"

namespace tilerun::library {

int64_t Random::Int(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

Dims Random::Permutation(int64_t size) {
  Dims permutation = ir::Sequence(size);
  std::ranges::shuffle(permutation, engine_);
  return permutation;
}

Literal Random::SmallIntegers(const Shape& shape) {
  Literal numbers(
      Shape{ElementType::kF64, {shape.element_count() * (IsComplex(shape.type) ? 2 : 1)}});
  auto* const values = reinterpret_cast<double*>(numbers.mutable_data());
  std::generate_n(values, numbers.shape().element_count(),
                  [&] { return Int(-4, 4) + (IsUnsigned(shape.type) ? 4 : 0); });
  Literal literal(shape);
  eval::Convert(ElementType::kF64, numbers.data(), RealType(shape.type), literal.mutable_data(),
                numbers.shape().element_count());
  return literal;
}

Literal Converted(const Literal& literal, ElementType type) {
  Literal converted(literal.shape().WithType(type));
  eval::Convert(literal.shape().type, literal.data(), type, converted.mutable_data(),
                literal.shape().element_count());
  return converted;
}

Literal Random::Bits(const Shape& shape, int64_t distinct) {
  const int width = std::min(BitWidth(shape.type), 64);
  std::vector<uint64_t> pool = {0, uint64_t{1} << (width - 1)};
  while (std::ssize(pool) < distinct) {
    // Some share their leading bits with another.
    const uint64_t bits = engine_() >> (64 - width);
    pool.push_back(Int(0, 3) == 0 ? pool.back() ^ bits >> width / 2 : bits);
  }
  Literal literal(shape);
  const int64_t bytes = (width + 7) / 8;
  for (int64_t at = 0, size = shape.byte_size(); at < size; at += bytes) {
    std::memcpy(literal.mutable_data() + at, &pool[Int(0, distinct - 1)], bytes);
  }
  return literal;
}

std::vector<Literal> RunKernel(const ir::Op& op, const std::vector<Literal>& operands) {
  std::vector<const std::byte*> inputs;
  inputs.reserve(operands.size());
  for (const Literal& operand : operands) inputs.push_back(operand.data());
  std::vector<Literal> results;
  std::vector<std::byte*> outputs;
  for (const auto& result : op.results) {
    outputs.push_back(results.emplace_back(result->shape).mutable_data());
    std::fill_n(outputs.back(), result->shape.byte_size(), std::byte{0xFF});
  }
  const auto kernel = MakeLibraryKernel(op);
  EXPECT_OK(kernel.ok() ? (*kernel)->Run({}, inputs, outputs) : kernel.status());
  return results;
}

std::vector<int64_t> EveryInstructionSet::Targets() { return hwy::SupportedAndGeneratedTargets(); }

void EveryInstructionSet::SetUp() { hwy::SetSupportedTargetsForTest(GetParam()); }

void EveryInstructionSet::TearDown() { hwy::SetSupportedTargetsForTest(0); }

}  // namespace tilerun::library
