// Products with weights as they are stored, against plain sums.
#include <cmath>
#include <cstring>
#include <string>

#include "compiler/ir/builder.h"
#include "compiler/ir/builtins.h"
#include "tests/kernels/harness.h"

namespace tilerun::library {
namespace {

using enum ElementType;

struct WeightsCase {
  ElementType type;
  bool is_packed, is_transposed;
  int64_t rows, depth, columns, group;
};

const float* Floats(const Literal& literal) {
  return reinterpret_cast<const float*>(literal.data());
}

Literal Packed(const Literal& nibbles) {
  Dims dims = nibbles.shape().dims;
  dims.back() /= 2;
  Literal pairs(Shape{kU8, dims});
  for (int64_t i = 0; i < pairs.shape().element_count(); ++i) {
    pairs.mutable_data()[i] = (nibbles.data()[2 * i] & std::byte{15}) | nibbles.data()[2 * i + 1]
                                                                            << 4;
  }
  return pairs;
}

void Check(Random& random, const WeightsCase& c) {
  const auto in_order = [&](int64_t depth) {
    return c.is_transposed ? Dims{c.columns, depth} : Dims{depth, c.columns};
  };
  const Literal stored =
      random.SmallIntegers({c.type, {1, in_order(c.depth)[0], in_order(c.depth)[1]}});
  std::vector<Literal> operands = {random.SmallIntegers({kF32, {c.rows, c.depth}}),
                                   c.is_packed ? Packed(stored) : stored,
                                   random.SmallIntegers({kS32, {}})};
  if (c.group > 0) operands.push_back(random.SmallIntegers({kF32, in_order(c.depth / c.group)}));

  ir::Block block;
  for (const Literal& operand : operands) block.AddArgument(operand.shape());
  const std::string words = std::string(c.is_transposed ? "transposed," : "") +
                            std::string(c.is_packed ? Name(c.type) : "");
  const ir::Value* call = ir::Builder(block).CreateOne(
      ir::Opcode::kCustomCall, ir::ArgumentsOf(block), {kF32, {c.rows, c.columns}},
      ir::CallAttributes(ir::Builtin::kWeightsProduct, words));
  const Literal actual = RunKernel(*call->producer, operands)[0];

  const Literal weights = Converted(stored, kF32);
  for (int64_t i = 0; i < c.rows * c.columns; ++i) {
    const auto at = [&](int64_t k, int64_t depth) {
      return c.is_transposed ? i % c.columns * depth + k : k * c.columns + i % c.columns;
    };
    float sum = 0;
    for (int64_t k = 0; k < c.depth; ++k) {
      const float scale = c.group > 0 ? Floats(operands[3])[at(k / c.group, c.depth / c.group)] : 1;
      sum += Floats(operands[0])[i / c.columns * c.depth + k] * Floats(weights)[at(k, c.depth)] *
             scale;
    }
    ASSERT_EQ(Floats(actual)[i], sum) << Name(c.type) << " at " << i;
  }
}

using Weights = EveryInstructionSet;

TEST_P(Weights, OfEachTypeLayoutAndGroupByAnyRows) {
  constexpr ElementType kTypes[] = {kF32,    kBF16, kF16, kS8, kU8, kF8E4M3FN,
                                    kF8E5M2, kS4,   kU4,  kS4, kU4};
  for (int seed = 0; seed < 330; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t group = random.OneOf({0, 0, 6, 16, 32});
    Check(random, {.type = kTypes[seed % 11],
                   .is_packed = seed % 11 > 8,
                   .is_transposed = random.Int(0, 1) == 1,
                   .rows = random.OneOf({1, 2, 3, 6, 7, 8, 13, 17, 50}),
                   .depth = std::max<int64_t>(group, 2) * random.OneOf({1, 5, 11}),
                   .columns = random.OneOf({2, 18, 64, 150}),
                   .group = group});
  }
}

TEST_P(Weights, LongEnoughToBeReadAsStreams) {
  constexpr ElementType kTypes[] = {kF32, kBF16, kF16, kS8, kF8E4M3FN, kS4, kU4};
  for (int seed = 0; seed < 56; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t group = random.OneOf({0, 0, 64, 202});
    Check(random, {.type = kTypes[seed % 7],
                   .is_packed = seed % 7 > 4,
                   .is_transposed = seed % 2 == 1,
                   .rows = random.OneOf({1, 2, 3}),
                   .depth = group > 0 ? 3 * group : random.OneOf({192, 254}),
                   .columns = random.OneOf({192, 278}),
                   .group = group});
  }
}

TEST_P(Weights, EveryCodeOfANarrowFloatKeepsItsValue) {
  for (const ElementType type : {kF16, kBF16, kF8E4M3FN, kF8E5M2, kF8E4M3FNUZ}) {
    const int64_t count = int64_t{1} << BitWidth(type);
    Literal codes(Shape{type, {1, 1, count}});
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(codes.mutable_data() + i * ByteWidth(type), &i, ByteWidth(type));
    Literal one(Shape{kF32, {1, 1}});
    *reinterpret_cast<float*>(one.mutable_data()) = 1;
    const std::vector<Literal> operands = {one, codes, Random(0).SmallIntegers({kS32, {}})};
    ir::Block block;
    for (const Literal& operand : operands) block.AddArgument(operand.shape());
    const ir::Value* call = ir::Builder(block).CreateOne(
        ir::Opcode::kCustomCall, ir::ArgumentsOf(block), {kF32, {1, count}},
        ir::CallAttributes(ir::Builtin::kWeightsProduct));
    const Literal actual = RunKernel(*call->producer, operands)[0];
    const Literal expected = Converted(codes, kF32);
    for (int64_t i = 0; i < count; ++i) {
      const float wanted =
          std::fpclassify(Floats(expected)[i]) == FP_SUBNORMAL ? 0 : Floats(expected)[i];
      ASSERT_TRUE(std::isnan(wanted) ? std::isnan(Floats(actual)[i]) : Floats(actual)[i] == wanted)
          << Name(type) << " " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, Weights, testing::ValuesIn(EveryInstructionSet::Targets()));

}  // namespace
}  // namespace tilerun::library
