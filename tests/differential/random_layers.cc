// The shapes of work that models are made of, and that the compiler therefore treats specially.
// Ops drawn one by one would seldom fall into them.

#include <algorithm>

#include "tests/differential/random_ops.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;
using ir::Attr;
using ir::Value;

// As in a softmax: folds one dimension, and adds the result back along it.
Value* Normalize(Scope& s, Value* x, int64_t dimension) {
  Combiner combiner = AnyCombiner(s, x, x->shape.dims[dimension]);
  Value* folded =
      s.b.Reduce({combiner.input}, {combiner.identity}, {dimension}, std::move(combiner.region))
          ->result();
  s.Keep(folded, combiner.bound);
  Value* spread =
      s.b.Broadcast(folded, x->shape.dims, ir::OtherDims(x->shape.rank(), {{dimension}}));
  return s.Keep(s.b.Binary(kAdd, x, spread), s.Bound(x) + s.Bound(folded));
}

// As in the gradient of take_along_axis: one element of each row of a constant changes.
Value* ScatterInRows(Scope& s, const Shape& shape, int64_t dimension) {
  const Dims others = ir::OtherDims(shape.rank(), {{dimension}});
  const Dims rows = ir::Pick(shape.dims, others);
  Value* indices = s.Indices({s.IntegerType(), ir::Join(rows, {1})}, shape.dims[dimension]);
  Value* updates = s.Like(shape.WithDims(rows));
  Value* result =
      s.b.CreateOne(kScatter, {s.b.Splat(shape, s.random.OneOf({0, 1})), indices, updates}, shape,
                    {{Attr::kUpdateWindowDims, Dims{}},
                     {Attr::kInsertedWindowDims, Dims{dimension}},
                     {Attr::kInputBatchingDims, others},
                     {Attr::kScatterIndicesBatchingDims, ir::Sequence(std::ssize(rows))},
                     {Attr::kScatterDimsToOperandDims, Dims{dimension}},
                     {Attr::kIndexVectorDim, std::ssize(rows)}});
  result->producer->regions.push_back(ir::BinaryRegion(kAdd, shape.type));
  return s.Keep(result, s.Bound(updates) + 1);
}

// Multiplies along one dimension of `x`, with those before `batch` as the batch.
Value* Weigh(Scope& s, Value* x, int64_t batch, int64_t along, int64_t width) {
  Dims dims(x->shape.dims.begin(), x->shape.dims.begin() + batch);
  Value* y = s.Within(3, s.Like(x->shape.WithDims(ir::Join(dims, {width, x->shape.dims[along]}))));
  const Dims result =
      ir::Join(ir::Pick(x->shape.dims, ir::OtherDims(x->shape.rank(), {{along}})), {width});
  return s.b.CreateOne(kDotGeneral, {x, y}, x->shape.WithDims(result),
                       {{Attr::kLhsBatchingDimensions, ir::Sequence(batch)},
                        {Attr::kRhsBatchingDimensions, ir::Sequence(batch)},
                        {Attr::kLhsContractingDimensions, Dims{along}},
                        {Attr::kRhsContractingDimensions, Dims{batch + 1}}});
}

}  // namespace

void AddScores(Scope& s) {
  const Dims batch = s.random.OneOf<Dims>({{}, {2}, {4}, {2, 3}});
  const int64_t depth = s.random.Between(2, 4);
  const Shape rows = {s.random.OneOf({ElementType::kF32, ElementType::kF64}),
                      ir::Join(batch, {s.random.Between(6, 23), depth})};
  Value* x = Weigh(s, s.Within(3, s.Like(rows)), std::ssize(batch), rows.rank() - 1,
                   s.random.Between(5, 16));
  double bound = 9.0 * static_cast<double>(depth);
  for (int64_t count = s.random.Between(2, 7); count > 0 && bound < 2e4; --count) {
    const Dims& dims = x->shape.dims;
    const int64_t rank = std::ssize(dims);
    const int64_t along = s.random.Percent(60) ? rank - 1 : s.random.Below(rank);
    const int64_t choice = s.random.Below(7);
    if (choice == 0) {
      Dims order = ir::Sequence(rank);
      std::swap(order[along], order[s.random.Below(rank)]);
      x = s.b.Transpose(x, order);
    } else if (choice == 1 && rank > 2) {
      const Dims rest(dims.begin() + 2, dims.end());
      const bool splits = dims[0] % 2 == 0 && s.random.Percent(50);
      x = s.b.Reshape(
          x, ir::Join(splits ? Dims{2, dims[0] / 2, dims[1]} : Dims{dims[0] * dims[1]}, rest));
    } else if (choice == 2) {
      const Shape indices = x->shape.WithType(ElementType::kS32);
      Value* sees =
          s.b.Compare(ir::Direction::kGe, s.b.Iota(indices, rank - 2), s.b.Iota(indices, rank - 1));
      x = s.b.Select(sees, x, s.b.Splat(x->shape, -7));
    } else if (choice == 3) {
      x = s.b.Binary(kAdd, x, s.Within(3, s.Like(x->shape)));
      bound += 3;
    } else if (choice == 4) {
      s.Keep(Weigh(s, x, s.random.Below(along + 1), along, depth),
             3 * bound * static_cast<double>(dims[along]));
    } else {
      const bool sums = s.random.Percent(50);
      Value* folded = s.b.Reduce({x}, {s.b.Splat(x->shape.WithDims({}), sums ? 0 : -kUnbounded)},
                                 {along}, ir::BinaryRegion(sums ? kAdd : kMaximum, x->shape.type))
                          ->result();
      const double folded_bound = bound * static_cast<double>(sums ? dims[along] : 1);
      if (s.random.Percent(50)) s.Keep(folded, folded_bound);
      x = s.b.Binary(kSubtract, x, s.b.Broadcast(folded, dims, ir::OtherDims(rank, {{along}})));
      bound += folded_bound;
    }
  }
  if (bound >= 2e4) return;
  const int64_t last = x->shape.rank() - 1;
  s.Keep(Weigh(s, x, s.random.Below(last), last, depth),
         3 * bound * static_cast<double>(x->shape.dims[last]));
}

void AddLayer(Scope& s) {
  Dims dims = s.random.OneOf<Dims>({{8}, {24}, {64}, {250}, {512}, {4, 6}, {3, 32}, {16, 5}});
  dims.push_back(s.AnyDims(1, s.max_elements() / Product(dims))[0]);
  const int64_t last = std::ssize(dims) - 1;
  Value* x = s.Like({s.NumberType(), dims});
  for (int64_t count = s.random.Between(2, 5); count > 0; --count) {
    const int64_t dimension = s.random.Percent(80) ? last : s.random.Below(last);
    if (s.random.Percent(70)) {
      x = Normalize(s, x, dimension);
    } else {
      Value* y = s.random.Percent(50) ? ScatterInRows(s, x->shape, dimension) : s.Like(x->shape);
      x = s.Keep(s.b.Binary(kAdd, x, y), s.Bound(x) + s.Bound(y));
    }
    if (s.random.Percent(40)) AddAnyOp(s);
  }
}

}  // namespace tilerun::test
