// Sorts, through the pass that extracts their keys, and top_k against the evaluator.
#include <functional>
#include <limits>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/builder.h"
#include "compiler/passes/passes.h"
#include "tests/kernels/harness.h"
#include "tests/status_matchers.h"

namespace tilerun::library {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Direction;
using ir::Opcode;
using ir::Value;
using ir::Values;
using Comparator = std::function<Value*(Builder&, const Values&)>;

ElementType RandomRealType(Random& random) {
  using enum ElementType;
  constexpr ElementType kCommon[] = {kF32, kF64, kS32, kU64};
  if (random.Int(0, 1) == 0) return kCommon[random.Int(0, 3)];
  return static_cast<ElementType>(random.Int(0, static_cast<int64_t>(kF64)));
}

Value* Canonical(Builder& b, Value* x) {
  if (!IsFloat(x->shape.type)) return x;
  Value* zero = b.Splat(x->shape, 0);
  return b.Select(b.Compare(Direction::kNe, x, x),
                  b.Splat(x->shape, std::numeric_limits<double>::quiet_NaN()),
                  b.Select(b.Compare(Direction::kEq, x, zero), zero, x));
}

// As JAX builds it, but with a direction for each key.
Comparator Lexicographic(const std::vector<Direction>& directions, bool canonical) {
  return [=](Builder& b, const Values& arguments) {
    Value* rest = nullptr;
    for (int64_t key = std::ssize(directions) - 1; key >= 0; --key) {
      Value* x = canonical ? Canonical(b, arguments[2 * key]) : arguments[2 * key];
      Value* y = canonical ? Canonical(b, arguments[2 * key + 1]) : arguments[2 * key + 1];
      const bool total = IsFloat(x->shape.type);
      Value* before = b.Compare(directions[key], x, y, total);
      rest = rest == nullptr
                 ? before
                 : b.Binary(Opcode::kOr, before,
                            b.Binary(Opcode::kAnd, b.Compare(Direction::kEq, x, y, total), rest));
    }
    return rest;
  };
}

ir::Block SortProgram(const std::vector<Literal>& operands, int64_t dimension,
                      const Comparator& comparator) {
  ir::Block main;
  ir::Block region;
  for (const Literal& operand : operands) {
    main.AddArgument(operand.shape());
    for (int i = 0; i < 2; ++i) region.AddArgument(operand.shape().WithDims({}));
  }
  Builder in_region(region);
  region.results = {comparator(in_region, ir::ArgumentsOf(region))};
  const Values arguments = ir::ArgumentsOf(main);
  ir::Op* sort = Builder(main).Create(Opcode::kSort, arguments, ir::ShapesOf(arguments),
                                      {{Attr::kDimension, dimension}, {Attr::kKeyCount, 0}});
  sort->regions.push_back(std::move(region));
  main.results = ir::ResultsOf(*sort);
  return main;
}

void CheckSort(const std::vector<Literal>& operands, int64_t dimension, int64_t key_count,
               const Comparator& comparator) {
  ir::Block main = SortProgram(operands, dimension, comparator);
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> expected, eval::Evaluate(main, operands));

  passes::ExtractSortKeys(main);
  const ir::Op& sort = *main.results[0]->producer;
  ASSERT_EQ(sort.Int(Attr::kKeyCount), key_count);
  main.results = sort.operands;
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> with_keys, eval::Evaluate(main, operands));
  std::vector<Literal> actual = RunKernel(sort, with_keys);
  actual.erase(actual.begin(), actual.begin() + key_count);
  EXPECT_TRUE(actual == expected) << operands[0].shape().ToString();
}

using Ordering = EveryInstructionSet;

TEST_P(Ordering, RandomSorts) {
  for (int seed = 0; seed < 120; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t dimension = random.Int(0, 2);
    Dims dims = {random.Int(1, 2), random.Int(1, 2), random.Int(1, 2)};
    dims[dimension] = random.OneOf({0, 1, 2, 7, 8, 9, 33, 128, 129, 300});
    if (dims[dimension] <= 33) dims[(dimension + 1) % 3] = random.OneOf({1, 2, 9, 19});
    std::vector<Literal> operands;
    std::vector<Direction> directions(random.Int(1, 3));
    for (Direction& direction : directions) {
      direction = random.Int(0, 1) == 0 ? Direction::kLt : Direction::kGt;
      operands.push_back(random.Bits({RandomRealType(random), dims}, random.OneOf({2, 9, 500})));
    }
    operands.push_back(random.Bits({kBlasTypes[seed % 4], dims}, 1000));
    CheckSort(operands, dimension, std::ssize(directions),
              Lexicographic(directions, /*canonical=*/seed % 3 != 0));
  }
}

TEST_P(Ordering, RandomTopK) {
  for (int seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const int64_t length = random.OneOf({1, 3, 10, 48, 100, 1000, 2049});
    const int64_t k = std::min(length, random.OneOf({0, 1, 2, 5, 30, 200}));
    const Shape shape = {RandomRealType(random), {random.Int(1, length < 100 ? 40 : 2), length}};
    const std::vector<Literal> operands = {random.Bits(shape, random.OneOf({1, 3, 50, 3000}))};
    const Shape values = shape.WithDims({shape.dims[0], k});
    ir::Block block;
    const ir::Op& op = *Builder(block).Create(
        Opcode::kTopK, {block.AddArgument(shape)},
        std::vector<Shape>{values, values.WithType(ElementType::kS32)}, {{Attr::kK, k}});
    ASSERT_OK_AND_ASSIGN(const std::vector<Literal> expected, eval::Evaluate(op, operands));
    EXPECT_TRUE(RunKernel(op, operands) == expected) << shape.ToString() << " k=" << k;
  }
}

INSTANTIATE_TEST_SUITE_P(, Ordering, testing::ValuesIn(EveryInstructionSet::Targets()));

TEST(Sort, LongRowsStayStable) {
  Random random(1);
  for (const int64_t distinct : {3, 30'000}) {
    CheckSort({random.Bits({ElementType::kS64, {70'000}}, distinct),
               random.Bits({ElementType::kU16, {70'000}}, 1000)},
              0, 1, Lexicographic({Direction::kLt}, /*canonical=*/false));
  }
}

TEST(Sort, PlainLessThanTiesTheZeros) {
  const std::vector<float> values = {0.0F, 2, -0.0F, -1, 0.0F, -0.0F};
  CheckSort({Literal::FromValues<float>({ElementType::kF32, {6}}, values)}, 0, 1,
            [](Builder& b, const Values& x) { return b.Compare(Direction::kLt, x[1], x[0]); });
}

TEST(Sort, ComplexKeysChosenBySelect) {
  CheckSort({Random(2).SmallIntegers({ElementType::kC64, {200}})}, 0, 2,
            [](Builder& b, const Values& x) {
              const auto compare = [&](Direction direction, Opcode part) {
                return b.Compare(direction, b.Unary(part, x[0]), b.Unary(part, x[1]));
              };
              return b.Select(compare(Direction::kEq, Opcode::kReal),
                              compare(Direction::kGt, Opcode::kImag),
                              compare(Direction::kLt, Opcode::kReal));
            });
}

TEST(Sort, OtherComparatorsAreKept) {
  const Comparator comparators[] = {
      [](Builder& b, const Values& x) { return b.Compare(Direction::kLe, x[0], x[1]); },
      [](Builder& b, const Values& x) { return b.Compare(Direction::kLt, x[0], x[3]); },
      [](Builder& b, const Values& x) {
        return b.Compare(Direction::kLt, b.Unary(Opcode::kAbs, x[0]), x[1]);
      },
      [](Builder& b, const Values& x) {
        Value* second = b.Binary(Opcode::kAnd, b.Compare(Direction::kEq, x[2], x[3]),
                                 b.Compare(Direction::kLt, x[2], x[3]));
        return b.Binary(Opcode::kOr, b.Compare(Direction::kLt, x[0], x[1]), second);
      }};
  const Literal operand(Shape{ElementType::kS32, {4}});
  for (const Comparator& comparator : comparators) {
    ir::Block main = SortProgram({operand, operand}, 0, comparator);
    passes::ExtractSortKeys(main);
    EXPECT_EQ(main.results[0]->producer->Int(Attr::kKeyCount), 0);
  }
}

}  // namespace
}  // namespace tilerun::library
