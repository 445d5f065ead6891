// Whole programs, and the control flow in them.

#include "tests/differential/random_program.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "tests/differential/random_ops.h"

namespace tilerun::test {
namespace {

using enum ElementType;
using enum ir::Opcode;
using ir::Attr;
using ir::Value;
using ir::Values;

constexpr int kMaxDepth = 2;

// What passes out of a region is either small and whole, or has no bound.
double PassingBound(const Scope& s, const Value* x) {
  return s.Bound(x) == kUnbounded ? kUnbounded : kSmallBound;
}

// Some are the same value, and more have the same shape, so that they can trade places.
Values AnyOperands(Scope& s, int64_t count) {
  Values operands;
  while (std::ssize(operands) < count) {
    Value* x = operands.empty() || s.random.Percent(60) ? s.Any() : s.Like(operands.back()->shape);
    operands.push_back(s.Within(PassingBound(s, x), x));
  }
  return operands;
}

// Gives a region arguments like `operands`, and ops on them.
void Grow(const Scope& outer, const Values& operands, Scope& inner, ir::Block& region,
          bool is_loop) {
  for (const Value* operand : operands) {
    inner.Keep(region.AddArgument(operand->shape), PassingBound(outer, operand));
  }
  if (is_loop) inner.trip = region.argument(0);
  for (int64_t count = inner.random.Between(0, 7); count > 0; --count) AddAnyOp(inner);
}

// The same for all elements, for all in one slice, or for none.
Value* AnyCondition(Scope& s, const Dims& dims) {
  const int64_t rank = std::ssize(dims);
  if (rank == 0 || s.random.Percent(15)) return s.Like({kPred, dims});
  if (s.random.Percent(50)) return s.b.Broadcast(s.Like({kPred}), dims);
  const int64_t along = s.random.Below(rank);
  const Shape line = {kS32, {dims[along]}};
  if (s.random.Percent(60)) return s.b.Broadcast(s.Like(line.WithType(kPred)), dims, {along});
  Value* index = s.b.Broadcast(s.Indices({kS32}, dims[along]), line.dims);
  const ir::Direction direction = s.random.OneOf({ir::Direction::kEq, ir::Direction::kNe});
  return s.b.Broadcast(s.b.Compare(direction, s.b.Iota(line, 0), index), dims, {along});
}

Value* GuardedChanges(Scope& s, Value* x);
Value* UpdatesInARegion(Scope& s, Value* x);

// Later ops may use what it makes on the way, or none of it.
Value* AnyUpdates(Scope& s, Value* x, int64_t count) {
  const bool is_hidden = s.random.Percent(70);
  for (; count > 0; --count) {
    const int64_t choice = s.random.Below(100);
    x = choice < 40                             ? UpdateSlice(s, x)
        : choice < 75                           ? ScatterInto(s, x)
        : choice < 85 || s.depth() >= kMaxDepth ? GuardedChanges(s, x)
                                                : UpdatesInARegion(s, x);
    if (is_hidden) s.Withdraw(x);
  }
  return x;
}

// A loop or a case that only updates the array.
Value* UpdatesInARegion(Scope& s, Value* x) {
  const Shape counter = {kS32};
  const bool is_loop = s.random.Percent(60);
  const double bound = PassingBound(s, x);
  Values operands = {s.b.Splat(counter, 0), s.Within(bound, x), s.Within(kSmallBound, s.Any())};
  std::vector<ir::Block> regions(2);
  for (ir::Block& region : regions) {
    for (const Value* operand : operands) region.AddArgument(operand->shape);
    Scope inner(s, region);
    if (is_loop && &region == regions.data()) {
      region.results = {
          inner.b.Compare(ir::Direction::kLt, region.argument(0), inner.b.Splat(counter, 3))};
      continue;
    }
    inner.trip = region.argument(0);
    inner.Keep(region.argument(2), kSmallBound);
    inner.Withdraw(inner.Keep(region.argument(1), bound));
    Value* next = inner.Within(bound, AnyUpdates(inner, region.argument(1), s.random.Below(3)));
    region.results = {inner.b.Binary(kAdd, inner.trip, inner.b.Splat(counter, 1)), next};
  }
  if (!is_loop) operands.insert(operands.begin(), s.Indices(counter, 1));
  ir::Op* op = s.b.Create(is_loop ? kWhile : kCase, operands, {{counter, x->shape}});
  op->regions = std::move(regions);
  s.Keep(op->result(0));
  return s.Keep(op->result(1), bound);
}

// A select between versions of an array, as `where` and `vmap` make.
Value* GuardedChanges(Scope& s, Value* x) {
  Value* first =
      s.random.Percent(25) ? s.Like(x->shape) : AnyUpdates(s, x, s.random.OneOf({1, 1, 2}));
  Value* second = AnyUpdates(s, x, s.random.Percent(20) ? 1 : 0);
  if (s.random.Percent(30)) std::swap(first, second);
  return s.Keep(s.b.Select(AnyCondition(s, x->shape.dims), first, second),
                std::max(s.Bound(first), s.Bound(second)));
}

// The next value of a carry.
Value* Successor(Scope& s, const ir::Block& region, Value* carry) {
  Values alike;
  for (Value* argument : ir::ArgumentsOf(region)) {
    if (argument->shape == carry->shape) alike.push_back(argument);
  }
  const int64_t choice = s.random.Below(100);
  Value* next = choice < 20   ? s.random.OneOf(alike)
                : choice < 40 ? UpdateSlice(s, carry)
                : choice < 48 ? ScatterInto(s, carry)
                : choice < 64 ? GuardedChanges(s, carry)
                              : s.Like(carry->shape);
  if (choice >= 75) next = s.Keep(s.b.Binary(kAdd, next, carry), s.Bound(next) + s.Bound(carry));
  return s.Within(s.Bound(carry), next);
}

// As in a recurrent network or a stencil, each element of the state depends on others.
void AddRecurrence(Scope& s) {
  const Shape counter = {kS32};
  const int64_t width = s.random.OneOf({8, 12, 16, 32});
  const Shape shape = {s.random.OneOf({kF32, kF32, kF64, kC64}), {s.random.Between(2, 20), width}};
  const Values operands = {s.b.Splat(counter, 0), s.Within(kSmallBound, s.Like(shape)),
                           s.Within(kSmallBound, s.Like(shape.WithDims({width, width})))};
  ir::Block condition;
  ir::Builder b(condition);
  for (const Value* operand : operands) condition.AddArgument(operand->shape);
  Value* limit = b.Splat(counter, s.random.OneOf({2, 3, 4, 5}));
  condition.results = {b.Compare(ir::Direction::kLt, condition.argument(0), limit)};

  ir::Block body;
  Scope inner(s, body);
  Grow(s, operands, inner, body, /*is_loop=*/true);
  Value* state = body.argument(1);
  Value* next =
      s.random.Percent(40)
          ? inner.b.Binary(kAdd, state, inner.b.Reverse(state, {s.random.Below(2)}))
          : inner.b.CreateOne(kDotGeneral, {state, body.argument(2)}, shape,
                              {{Attr::kLhsBatchingDimensions, Dims{}},
                               {Attr::kLhsContractingDimensions, Dims{1}},
                               {Attr::kRhsBatchingDimensions, Dims{}},
                               {Attr::kRhsContractingDimensions, Dims{s.random.Below(2)}}});
  body.results = {inner.b.Binary(kAdd, body.argument(0), inner.b.Splat(counter, 1)),
                  inner.Within(kSmallBound, next)};

  ir::Op* op = s.b.Create(kWhile, operands, ir::ShapesOf(body.results));
  op->regions.push_back(std::move(condition));
  op->regions.push_back(std::move(body));
  s.Keep(op->result(1), kSmallBound);
}

// Carry 0 counts the trips, and the last operand is their limit.
void AddWhile(Scope& s) {
  const Shape counter = {s.random.OneOf({kS32, kS32, kS64})};
  const Values carries = ir::Join({s.b.Splat(counter, 0)}, AnyOperands(s, s.random.Between(1, 4)));
  Values operands = ir::Join(carries, AnyOperands(s, s.random.Below(3)));
  const bool limit_is_inside = s.random.Percent(50);
  operands.push_back(s.random.Percent(50)
                         ? s.b.Splat(counter, 3)
                         : s.b.Binary(kAnd, s.Like(counter), s.b.Splat(counter, 3)));
  ir::Block condition;
  ir::Builder b(condition);
  for (const Value* operand : operands) condition.AddArgument(operand->shape);
  Value* limit = limit_is_inside ? b.Splat(counter, s.random.OneOf({0, 1, 2, 3, 4, 5}))
                                 : condition.arguments.back().get();
  condition.results = {b.Compare(ir::Direction::kLt, condition.argument(0), limit)};

  ir::Block body;
  Scope inner(s, body);
  Grow(s, operands, inner, body, /*is_loop=*/true);
  body.results = {inner.b.Binary(kAdd, body.argument(0), inner.b.Splat(counter, 1))};
  for (size_t i = 1; i < carries.size(); ++i)
    body.results.push_back(Successor(inner, body, body.argument(i)));

  ir::Op* op = s.b.Create(kWhile, operands, ir::ShapesOf(carries));
  op->regions.push_back(std::move(condition));
  op->regions.push_back(std::move(body));
  for (size_t i = 0; i < carries.size(); ++i) s.Keep(op->result(i), PassingBound(s, carries[i]));
}

void AddCase(Scope& s) {
  const Values operands = AnyOperands(s, s.random.Between(1, 4));
  const int64_t branch_count = s.random.Between(1, 3);
  const Dims returned =
      s.random.Subset(std::ssize(operands), s.random.Between(1, std::ssize(operands)));
  ir::Op* op = s.b.Create(kCase, ir::Join({s.Indices({kS32}, branch_count - 1)}, operands),
                          ir::ShapesOf(ir::Pick(operands, returned)));
  op->regions.resize(branch_count);
  for (ir::Block& branch : op->regions) {
    Scope inner(s, branch);
    Grow(s, operands, inner, branch, /*is_loop=*/false);
    for (const int64_t i : returned)
      branch.results.push_back(Successor(inner, branch, branch.argument(i)));
  }
  for (size_t i = 0; i < returned.size(); ++i)
    s.Keep(op->result(i), PassingBound(s, operands[returned[i]]));
}

}  // namespace

void AddAnyOp(Scope& s) {
  struct Kind {
    int weight;
    void (*add)(Scope&);
  };
  const int control_weight = s.depth() < kMaxDepth ? 1 : 0;
  const Kind kinds[] = {
      {40, AddElementwise},
      {24, AddMovement},
      {8, AddReduce},
      {4, AddDot},
      {3, AddLayer},
      {2, AddScores},
      {3, AddDynamicSlice},
      {2, AddColumn},
      {3, [](Scope& scope) { UpdateSlice(scope, scope.AnyArray()); }},
      {3, AddGather},
      {3, [](Scope& scope) { ScatterInto(scope, scope.AnyArray()); }},
      {3, [](Scope& scope) { GuardedChanges(scope, scope.AnyArray()); }},
      {3, AddReduceWindow},
      {1, AddSelectAndScatter},
      {1, AddConvolution},
      {1, AddSort},
      {4 * control_weight, AddWhile},
      {2 * control_weight, AddCase},
      {2 * control_weight, AddRecurrence},
  };
  int total = 0;
  for (const Kind& kind : kinds) total += kind.weight;
  int64_t ticket = s.random.Below(total);
  for (const Kind& kind : kinds) {
    ticket -= kind.weight;
    if (ticket < 0) return kind.add(s);
  }
}

int ThresholdDivisor(uint64_t seed) { return 32 << (seed % 4 * 2); }

TestProgram RandomProgram(uint64_t seed, Sizes sizes) {
  Random random(seed);
  const int64_t max_elements =
      sizes == Sizes::kSmall
          ? random.OneOf({64, 200, 500, 500, 1500, 4000})
          : random.OneOf({16, 64, 500, 500, 500, 4000, 4000, 4000, 60'000, 300'000});
  TestProgram program = {.module = {.name = "random"}};
  ir::Block& main = program.module.main;
  Scope s(random, main, program.arguments, max_elements);
  for (int64_t count = random.Between(2, random.Percent(5) ? 80 : 20); count > 0; --count)
    AddAnyOp(s);

  main.results = {s.Any()};
  if (random.Percent(25)) main.results.push_back(ApproximateValue(s));
  // Nearly all that nothing uses is returned, and a little that something does.
  absl::flat_hash_set<const Value*> used;
  for (const auto& op : main.ops) used.insert(op->operands.begin(), op->operands.end());
  for (Value* value : s.values()) {
    if (random.Percent(used.contains(value) ? 4 : 90)) main.results.push_back(value);
  }

  // A donation may name a result of its shape, but no result is named twice.
  Values unclaimed = main.results;
  for (const auto& parameter : main.arguments) {
    ir::Donation& donation =
        program.module.donations.emplace_back(ir::Donation{random.Percent(40)});
    const auto match = std::ranges::find_if(unclaimed, [&](const Value* result) {
      return result != nullptr && result->shape == parameter->shape;
    });
    if (donation.donated && match != unclaimed.end() && random.Percent(70)) {
      donation.result = static_cast<int>(match - unclaimed.begin());
      *match = nullptr;
    }
  }
  return program;
}

}  // namespace tilerun::test
