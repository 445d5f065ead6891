// Generated code on the types of 8 bits or fewer, against the evaluator on every code.

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "base/float_mode.h"
#include "compiler/eval/convert.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/dims.h"
#include "compiler/loops/lower.h"
#include "driver/builtin_platforms.h"
#include "driver/executor/platform.h"
#include "tests/differential/check.h"
#include "tests/differential/scope.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using enum ElementType;
using enum ir::Opcode;
using ir::Attr;
using ir::Value;

Literal Converted(const Literal& x, ElementType type) {
  Literal result(x.shape().WithType(type));
  eval::Convert(x.shape().type, x.data(), type, result.mutable_data(), x.shape().element_count());
  return result;
}

template <typename T>
Literal ListOf(ElementType type, const std::vector<T>& values) {
  return Literal::FromValues<T>({type, {std::ssize(values)}}, values);
}

Literal EveryCode(ElementType type) {
  std::vector<uint8_t> codes(size_t{1} << BitWidth(type));
  for (size_t i = 0; i < codes.size(); ++i) codes[i] = static_cast<uint8_t>(i);
  return ListOf(type, codes);
}

// Each value of `type`, the middles between them and past the ends, and the neighbours of those.
template <typename Float>
std::vector<Float> Boundaries(ElementType type) {
  using Limits = std::numeric_limits<Float>;
  const Literal exact = Converted(EveryCode(type), kF64);
  std::vector<Float> points = {0, Limits::min(), Limits::max(), Limits::infinity(),
                               Limits::quiet_NaN()};
  double before = 0;
  for (const double x : exact.values<double>()) {
    for (const double point : {x, (x + before) / 2, x + (x - before) / 2, x + (x - before)})
      points.push_back(static_cast<Float>(point));
    before = x;
  }
  std::vector<Float> all;
  for (const Float point : points) {
    for (const Float x : {point, -point})
      all.insert(all.end(), {std::nextafter(x, -Limits::infinity()), x,
                             std::nextafter(x, Limits::infinity())});
  }
  return all;
}

class NarrowTypesTest : public testing::TestWithParam<ElementType> {
 protected:
  Value* Argument(Literal literal) {
    program_.module.donations.emplace_back();
    return program_.module.main.AddArgument(
        program_.arguments.emplace_back(std::move(literal)).shape());
  }

  // As numbers, which leaves the sign of a zero and the bits of a NaN open.
  void Expect(Value* x) {
    EXPECT_TRUE(x->producer == nullptr || loops::CanLower(*x->producer));
    program_.module.main.results.push_back(x);
  }

  void ExpectBits(Value* x) {
    Expect(x);
    if (!IsFloat(x->shape.type)) return;
    // No integer has 6 bits, but f32 tells all such codes apart.
    if (BitWidth(x->shape.type) == 6) x = b.Convert(x, kF32);
    for (const ElementType bits : {kU4, kU8, kU16, kU32, kU64}) {
      if (BitWidth(bits) == BitWidth(x->shape.type))
        program_.module.main.results.back() = b.Bitcast(x, bits);
    }
  }

  void TearDown() override {
    RegisterBuiltinPlatforms();
    ASSERT_OK_AND_ASSIGN(const Platform* platform, FindPlatform("tilecpu"));
    ASSERT_OK_AND_ASSIGN(const auto executors, platform->CreateExecutors({}));
    config::Options options;
    options.set_engine(config::JIT);
    const ScopedFlushSubnormals as_in_a_run;
    EXPECT_OK(CheckAgainstEvaluator(*executors[0], options, program_));
  }

  const ElementType type_ = GetParam();
  TestProgram program_ = {.module = {.name = "narrow"}};
  ir::Builder b{program_.module.main};
};

TEST_P(NarrowTypesTest, EveryCodeConverts) {
  Value* x = Argument(EveryCode(type_));
  for (const ElementType to : {kF32, kBF16, kPred, kS2, kU4, kS8, kU16, kS32, kU64, kF8E4M3FN})
    ExpectBits(b.Convert(x, to));
  for (const ElementType to : {kF16, kF64}) Expect(b.Convert(x, to));
}

TEST_P(NarrowTypesTest, NumbersRoundAndSaturate) {
  std::vector<uint16_t> halves(1 << 16);
  for (size_t i = 0; i < halves.size(); ++i) halves[i] = static_cast<uint16_t>(i);
  for (const Literal& x :
       {ListOf(kF32, Boundaries<float>(type_)), ListOf(kF64, Boundaries<double>(type_)),
        ListOf(kBF16, halves), ListOf(kF16, halves), ListOf(kS16, halves),
        Converted(ListOf(kS16, halves), kU64), EveryCode(kU8), EveryCode(kPred)}) {
    ExpectBits(b.Convert(Argument(x), type_));
  }
}

TEST_P(NarrowTypesTest, EveryPairComputes) {
  Value* codes = Argument(EveryCode(type_));
  // Its least value is subnormal in f32, which an op may hand on or flush.
  if (type_ == kF8E8M0FNU) codes = b.SliceInDim(codes, 0, 1, 256);
  const Dims square = ir::Join(codes->shape.dims, codes->shape.dims);
  Value* x = b.Broadcast(codes, square, {0});
  Value* y = b.Broadcast(codes, square, {1});
  for (const ir::Opcode opcode :
       {kAdd, kSubtract, kMultiply, kDivide, kRemainder, kMaximum, kMinimum})
    Expect(b.Binary(opcode, x, y));
  for (const ir::Direction direction : {ir::Direction::kEq, ir::Direction::kLt})
    Expect(b.Compare(direction, x, y));
  Expect(b.Unary(kNegate, codes));
  if (!IsUnsigned(type_)) {
    for (const ir::Opcode opcode : {kAbs, kSign}) Expect(b.Unary(opcode, codes));
  }
  if (IsInteger(type_)) {
    for (const ir::Opcode opcode : {kXor, kShiftLeft, kShiftRightLogical, kShiftRightArithmetic})
      Expect(b.Binary(opcode, x, y));
    for (const ir::Opcode opcode : {kNot, kPopcnt, kCountLeadingZeros})
      Expect(b.Unary(opcode, codes));
    return;
  }
  Expect(b.Compare(ir::Direction::kLt, x, y, /*total_order=*/true));
  for (const ir::Opcode opcode : {kFloor, kSqrt, kIsFinite}) Expect(b.Unary(opcode, codes));
  for (const int64_t exponent_bits : {2, 4}) {
    Expect(b.CreateOne(kReducePrecision, {codes}, codes->shape,
                       {{Attr::kExponentBits, exponent_bits}, {Attr::kMantissaBits, int64_t{1}}}));
  }
}

TEST_P(NarrowTypesTest, RowsAreReducedAndRanked) {
  std::vector<float> numbers(3 * 70);
  for (size_t i = 0; i < numbers.size(); ++i)
    numbers[i] = static_cast<float>(i * i % (i / 70 + 3)) - 2;
  if (type_ == kF8E8M0FNU || type_ == kF8E5M3FNU) {
    for (float& number : numbers) number += 3;
  }
  Value* x = b.Reshape(Argument(Converted(ListOf(kF32, numbers), type_)), {3, 70});
  for (const ir::Opcode opcode : {kMaximum, kMinimum, kAdd}) {
    if (opcode == kAdd && IsFloat(type_)) continue;  // The compiler sums these in f32.
    Value* init = b.Splat({type_}, opcode == kMaximum ? -2 : 1);
    for (const int64_t along : {0, 1})
      Expect(b.Reduce({x}, {init}, {along}, ir::BinaryRegion(opcode, type_))->result());
  }
  Value* codes = Argument(EveryCode(type_));
  const std::vector<Shape> shapes = {codes->shape, codes->shape.WithType(kS32)};
  const ir::Op* top = b.Create(kTopK, {codes}, shapes, {{Attr::kK, codes->shape.dims[0]}});
  program_.module.main.results.push_back(top->result(1));
}

TEST_P(NarrowTypesTest, BitcastsJoinAndSplit) {
  if (BitWidth(type_) == 6) return Expect(b.Reverse(Argument(EveryCode(type_)), {0}));
  Value* bytes = Argument(EveryCode(kU8));
  Value* x = b.Bitcast(bytes, type_);
  ExpectBits(x);
  Value* stored = b.CreateOne(kOptimizationBarrier, {x}, x->shape);
  for (const ElementType wide : {kU4, kS8, kBF16, kF32, kU64}) {
    const int64_t parts = BitWidth(wide) / BitWidth(type_);
    if (parts < 2) continue;
    Value* joined = b.Bitcast(b.Reshape(stored, {x->shape.element_count() / parts, parts}), wide);
    ExpectBits(joined);
    ExpectBits(b.Bitcast(joined, type_));
  }
}

INSTANTIATE_TEST_SUITE_P(Each, NarrowTypesTest, testing::ValuesIn(NarrowTypes()),
                         [](const auto& type) { return std::string(Name(type.param)); });

}  // namespace
}  // namespace tilerun::test
