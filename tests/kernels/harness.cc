#include "tests/kernels/harness.h"

#include <algorithm>
#include <cstring>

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
  Literal literal(shape);
  const auto fill = [&]<typename T>(T* values) {
    const size_t count = literal.bytes().size() / sizeof(T);
    for (size_t i = 0; i < count; ++i) values[i] = static_cast<T>(Int(-4, 4));
  };
  if (RealType(shape.type) == ElementType::kF32) {
    fill(reinterpret_cast<float*>(literal.mutable_data()));
  } else {
    fill(reinterpret_cast<double*>(literal.mutable_data()));
  }
  return literal;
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
