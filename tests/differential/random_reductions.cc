#include <algorithm>

#include "tests/differential/random_ops.h"

namespace tilerun::test {
namespace {

using enum ElementType;
using enum ir::Opcode;
using ir::Attr;
using ir::Direction;
using ir::Value;
using ir::Values;

// `x`, as a number if its type has no sums or no plain order.
Value* AsNumber(Scope& s, Value* x) {
  const ElementType type = x->shape.type;
  return IsComplex(type) || type == kPred || ExactLimit(type) == 0
             ? s.Convert(x, s.RealNumberType())
             : x;
}

// (1 + x)(1 + y) - 1, which is no op that a compiler could know.
ir::Block UnusualRegion(ElementType type) {
  ir::Block region = ir::BinaryRegion(kAdd, type);
  ir::Builder b(region);
  region.results = {b.Binary(kAdd, region.results[0],
                             b.Binary(kMultiply, region.argument(0), region.argument(1)))};
  return region;
}

// As JAX writes argmax and argmin.
ir::Block ArgExtremeRegion(Direction direction, ElementType type, ElementType index_type) {
  ir::Block region;
  ir::Builder b(region);
  Value* x = region.AddArgument({type});
  Value* i = region.AddArgument({index_type});
  Value* y = region.AddArgument({type});
  Value* j = region.AddArgument({index_type});
  Value* x_wins = b.Binary(kOr, b.Compare(direction, x, y), b.Compare(Direction::kNe, x, x));
  Value* x_ties = b.Binary(kAnd, b.Compare(Direction::kEq, x, y), b.Compare(Direction::kLt, i, j));
  region.results = {b.Select(x_wins, x, y), b.Select(b.Binary(kOr, x_wins, x_ties), i, j)};
  return region;
}

ir::Block SideBySide(const ir::Block& first, const ir::Block& second) {
  ir::Block region;
  for (const ir::Block* part : {&first, &second, &first, &second})
    region.AddArgument(part->argument(0)->shape);
  ir::Builder b(region);
  region.results = {b.Inline(first, Values{region.argument(0), region.argument(2)})[0],
                    b.Inline(second, Values{region.argument(1), region.argument(3)})[0]};
  return region;
}

// The lowest or highest value of a type.
Value* Extreme(Scope& s, ElementType type, bool highest) {
  return s.b.Convert(s.b.Splat({kF32}, highest         ? kUnbounded
                                       : type == kPred ? 0
                                                       : -kUnbounded),
                     type);
}

// Folds `x`, alone or beside a second array, with an op that takes inputs and initial values.
void AddFold(Scope& s, ir::Opcode opcode, Value* x, int64_t count, const Dims& result,
             const ir::Attributes& attributes) {
  Combiner first = AnyCombiner(s, x, count);
  if (opcode == kScan || s.random.Percent(85)) {
    Value* folded =
        s.b.CreateOne(opcode, {first.input, first.identity}, x->shape.WithDims(result), attributes);
    folded->producer->regions.push_back(std::move(first.region));
    s.Keep(folded, first.bound);
    return;
  }
  const Combiner second = AnyCombiner(s, s.Like(x->shape.WithType(s.NumberType())), count);
  ir::Op* op = s.b.Create(opcode, {first.input, second.input, first.identity, second.identity}, {},
                          attributes);
  op->regions.push_back(SideBySide(first.region, second.region));
  s.Keep(op->AddResult(first.input->shape.WithDims(result)), first.bound);
  s.Keep(op->AddResult(second.input->shape.WithDims(result)), second.bound);
}

// Mostly a pred, or a number that has sums.
Value* AnyFoldable(Scope& s) {
  Value* x = s.AnyArray();
  const bool suits = x->shape.type == kPred || IsComplex(x->shape.type);
  return s.random.Percent(80) && !suits ? AsNumber(s, x) : x;
}

void AddCumulative(Scope& s, Value* x) {
  const int64_t rank = x->shape.rank();
  const int64_t dimension = s.random.Below(rank);
  const int64_t length = x->shape.dims[dimension];
  const int64_t reverse = s.random.Below(2);
  // A reduce_window of two arrays may cost the square of the length.
  if (length == 0 || length * x->shape.element_count() > 1'000'000 || s.random.Percent(30)) {
    return AddFold(s, kScan, x, length, x->shape.dims,
                   {{Attr::kDimension, dimension}, {Attr::kReverse, reverse}});
  }
  const Dims ones(rank, 1);
  Dims window = ones;
  window[dimension] = length;
  Dims padding(2 * rank, 0);
  padding[2 * dimension + reverse] = length - 1;
  AddFold(s, kReduceWindow, x, length, x->shape.dims,
          {{Attr::kWindowDimensions, window},
           {Attr::kWindowStrides, ones},
           {Attr::kPadding, padding},
           {Attr::kBaseDilations, ones},
           {Attr::kWindowDilations, ones}});
}

ir::Block Comparator(const Values& operands, int64_t key_count, Direction direction,
                     bool total_order) {
  ir::Block region;
  for (const Value* operand : operands) {
    region.AddArgument({operand->shape.type});
    region.AddArgument({operand->shape.type});
  }
  ir::Builder b(region);
  const auto compare = [&](Direction how, int64_t key) {
    Value* x = region.argument(2 * key);
    return b.Compare(how, x, region.argument(2 * key + 1), total_order && IsFloat(x->shape.type));
  };
  Value* before = compare(direction, key_count - 1);
  for (int64_t key = key_count - 1; key-- > 0;) {
    before = b.Binary(kOr, compare(direction, key),
                      b.Binary(kAnd, compare(Direction::kEq, key), before));
  }
  region.results = {before};
  return region;
}

}  // namespace

Combiner AnyCombiner(Scope& s, Value* input, int64_t count) {
  const ElementType type = input->shape.type;
  const auto with = [&](ir::Opcode opcode, Value* identity, double bound) {
    return Combiner{input, identity, ir::BinaryRegion(opcode, type), bound};
  };
  const auto number = [&](int value) { return s.b.Splat({type}, value); };
  if (!IsInexact(type) && (type == kPred || s.random.Percent(35))) {
    if (s.random.Percent(25)) return with(kAnd, number(-1), kUnbounded);
    if (s.random.Percent(60) || type == kPred)
      return with(s.random.OneOf({kOr, kXor}), number(0), kUnbounded);
    if (s.random.Percent(50)) return with(kMultiply, number(1), kUnbounded);
    return {input, number(0), UnusualRegion(type), kUnbounded};
  }
  const auto terms = static_cast<double>(std::max<int64_t>(count, 1));
  if (IsComplex(type) && s.random.Percent(35)) {
    // Products of 1 and i are exact at any length.
    Value* turns = s.b.Convert(s.Like(input->shape.WithType(kPred)), RealType(type));
    input = s.b.Binary(kComplex, s.b.Binary(kSubtract, s.b.Splat(turns->shape, 1), turns), turns);
    return with(kMultiply, number(1), kUnbounded);
  }
  if (IsComplex(type) || (terms <= ExactLimit(type) && s.random.Percent(65))) {
    input = s.Within(ExactLimit(type) / terms, input);
    return with(kAdd, number(0), s.Bound(input) * terms);
  }
  const bool is_minimum = s.random.Percent(50);
  if (s.random.Percent(30))
    return with(is_minimum ? kMinimum : kMaximum, number(1), s.Bound(input));
  return with(is_minimum ? kMinimum : kMaximum, Extreme(s, type, is_minimum), kUnbounded);
}

void AddReduce(Scope& s) {
  Value* x = AnyFoldable(s);
  const int64_t rank = x->shape.rank();
  if (s.random.Percent(15)) {
    x = AsNumber(s, x);
    const int64_t dimension = s.random.Below(rank);
    const bool is_minimum = s.random.Percent(50);
    const ElementType index_type = s.random.OneOf({kS32, kS32, kS64});
    const ir::Op* op = s.b.Reduce(
        {x, s.b.Iota(x->shape.WithType(index_type), dimension)},
        {Extreme(s, x->shape.type, is_minimum), s.b.Splat({index_type}, 0)}, {dimension},
        ArgExtremeRegion(is_minimum ? Direction::kLt : Direction::kGt, x->shape.type, index_type));
    for (Value* result : ir::ResultsOf(*op)) s.Keep(result);
    return;
  }
  const Dims reduced = s.random.Subset(rank, s.random.Percent(60) ? 1 : s.random.Between(0, rank));
  const Dims kept = ir::OtherDims(rank, reduced);
  AddFold(s, kReduce, x, Product(ir::Pick(x->shape.dims, reduced)), ir::Pick(x->shape.dims, kept),
          {{Attr::kDimensions, reduced}});
}

void AddReduceWindow(Scope& s) {
  Value* x = AnyFoldable(s);
  if (s.random.Percent(40)) return AddCumulative(s, x);
  const Window window = AnyWindow(s, x->shape.dims, /*dilates=*/true);
  AddFold(s, kReduceWindow, x, Product(window.sizes), window.result,
          {{Attr::kWindowDimensions, window.sizes},
           {Attr::kWindowStrides, window.strides},
           {Attr::kPadding, window.padding},
           {Attr::kBaseDilations, window.base_dilations},
           {Attr::kWindowDilations, window.window_dilations}});
}

void AddSelectAndScatter(Scope& s) {
  Value* x = AsNumber(s, s.AnyArray());
  const Window window = AnyWindow(s, x->shape.dims, /*dilates=*/false);
  Combiner combiner =
      AnyCombiner(s, s.Like(x->shape.WithDims(window.result)), Product(window.sizes));
  Value* result = s.b.CreateOne(kSelectAndScatter, {x, combiner.input, combiner.identity}, x->shape,
                                {{Attr::kWindowDimensions, window.sizes},
                                 {Attr::kWindowStrides, window.strides},
                                 {Attr::kPadding, window.padding}});
  result->producer->regions.push_back(
      Comparator({x}, 1, s.random.OneOf({Direction::kGe, Direction::kLe}), false));
  result->producer->regions.push_back(std::move(combiner.region));
  s.Keep(result, combiner.bound);
}

void AddSort(Scope& s) {
  Value* x = AsNumber(s, s.AnyArray());
  if (s.random.Percent(25)) {
    Shape shape = x->shape;
    const int64_t k = shape.dims.back() =
        s.random.Between(0, std::min<int64_t>(shape.dims.back(), 40));
    ir::Op* op = s.b.Create(kTopK, {s.Canonical(x)}, {}, {{Attr::kK, k}});
    s.Keep(op->AddResult(shape), s.Bound(x));
    s.Keep(op->AddResult(shape.WithType(kS32)));
    return;
  }
  const int64_t key_count = s.random.OneOf({1, 1, 1, 2});
  const bool total_order = s.random.Percent(60);
  Values operands;
  std::vector<double> bounds;
  for (int64_t count = key_count + s.random.Below(2); std::ssize(operands) < count;) {
    Value* operand = operands.empty() ? x : s.Like(x->shape.WithType(s.RealNumberType()));
    if (!total_order) operand = s.Within(ExactLimit(operand->shape.type), operand);
    bounds.push_back(s.Bound(operand));
    operands.push_back(total_order ? s.Canonical(operand) : operand);
  }
  ir::Op* op = s.b.Create(
      kSort, operands, ir::ShapesOf(operands),
      {{Attr::kDimension, s.random.Below(x->shape.rank())}, {Attr::kKeyCount, int64_t{0}}});
  op->regions.push_back(Comparator(operands, key_count,
                                   s.random.OneOf({Direction::kLt, Direction::kGt}), total_order));
  for (Value* result : ir::ResultsOf(*op)) s.Keep(result, bounds[result->index]);
}

Window AnyWindow(Scope& s, const Dims& input, bool dilates) {
  Window window;
  for (const int64_t size : input) {
    const bool slides = Product(window.sizes) < 16 && s.random.Percent(65);
    const auto choose = [&](std::initializer_list<int64_t> choices) {
      return slides ? s.random.OneOf(choices) : *choices.begin();
    };
    const int64_t extent = window.sizes.emplace_back(choose({1, 2, 2, 3, 3, 5}));
    const int64_t stride = window.strides.emplace_back(choose({1, 1, 2, 2, 3}));
    const int64_t spread =
        window.base_dilations.emplace_back(dilates ? choose({1, 1, 1, 1, 2, 3}) : 1);
    const int64_t reach = window.window_dilations.emplace_back(dilates ? choose({1, 1, 1, 2}) : 1);
    const int64_t low = window.padding.emplace_back(choose({0, 0, 1, 1, 2, size > 2 ? -1 : 0}));
    const int64_t high = window.padding.emplace_back(choose({0, 0, 1, 1, 2, size > 2 ? -1 : 0}));
    const int64_t slack =
        (size == 0 ? 0 : (size - 1) * spread + 1) + low + high - ((extent - 1) * reach + 1);
    window.result.push_back(slack < 0 ? 0 : slack / stride + 1);
  }
  return window;
}

}  // namespace tilerun::test
