#include <algorithm>
#include <cstdlib>
#include <utility>

#include "tests/differential/random_ops.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;
using ir::Attr;
using ir::Value;

int64_t Room(const Scope& s, const Dims& dims) { return s.max_elements() / Volume(dims); }

Value* AnyBroadcast(Scope& s, Value* x) {
  const int64_t rank = x->shape.rank();
  const Dims added = s.AnyDims(rank < 4 ? s.random.Between(1, 2) : 0,
                               std::max<int64_t>(Room(s, x->shape.dims), 2));
  Dims dims(rank + added.size());
  Dims mapping = s.random.Subset(std::ssize(dims), rank);
  if (s.random.Percent(15)) mapping = ir::Pick(mapping, s.random.Permutation(rank));
  const Dims others = ir::OtherDims(std::ssize(dims), mapping);
  for (size_t i = 0; i < added.size(); ++i) dims[others[i]] = added[i];
  for (int64_t d = 0; d < rank; ++d) {
    dims[mapping[d]] = x->shape.dims[d] == 1 ? s.random.OneOf({1, 3}) : x->shape.dims[d];
  }
  return s.b.Broadcast(x, dims, mapping);
}

// Joins neighbours, splits a dimension, adds a unit one, or deals out the sizes anew.
Value* AnyReshape(Scope& s, Value* x) {
  Dims dims = x->shape.dims;
  if (s.random.Percent(15))
    return s.b.Reshape(x, ir::Pick(dims, s.random.Permutation(std::ssize(dims))));
  do {
    if (dims.size() > 4 || (dims.size() > 1 && s.random.Percent(50))) {
      const auto second = dims.begin() + s.random.Between(1, std::ssize(dims) - 1);
      second[-1] *= *second;
      dims.erase(second);
    } else if (dims.empty()) {
      dims = {1};
    } else {
      const auto place = dims.begin() + s.random.Below(std::ssize(dims));
      int64_t factor = s.random.Between(1, 16);
      while (*place % factor != 0) --factor;
      *place /= factor;
      dims.insert(place + s.random.Below(2), factor);
    }
  } while (s.random.Percent(40));
  return s.b.Reshape(x, dims);
}

// The whole of a dimension, one element, or something between.
Dims AnySliceSizes(Scope& s, Dims dims) {
  for (int64_t& size : dims) {
    if (size > 0) size = s.random.OneOf<int64_t>({size, size, 1, s.random.Between(1, size)});
  }
  return dims;
}

Value* AnySlice(Scope& s, Value* x) {
  Dims starts;
  Dims limits = AnySliceSizes(s, x->shape.dims);
  Dims strides;
  for (int64_t d = 0; d < x->shape.rank(); ++d) {
    starts.push_back(s.random.Between(0, x->shape.dims[d] - limits[d]));
    limits[d] += starts[d];
    strides.push_back(s.random.OneOf({1, 1, 1, 1, 2, 3}));
  }
  return s.b.Slice(x, starts, limits, strides);
}

void AddPad(Scope& s, Value* x) {
  Dims low;
  Dims high;
  Dims interior;
  for (const int64_t size : x->shape.dims) {
    const bool pads = s.random.Percent(60);
    low.push_back(pads ? s.random.Between(size > 4 ? -2 : 0, 3) : 0);
    high.push_back(pads ? s.random.Between(size > 4 ? -2 : 0, 3) : 0);
    interior.push_back(pads ? s.random.OneOf({0, 0, 0, 1, 2}) : 0);
  }
  Value* fill = s.Like({x->shape.type});
  s.Keep(s.b.Pad(x, fill, low, high, interior), std::max(s.Bound(x), s.Bound(fill)));
}

void AddConcatenate(Scope& s) {
  ir::Values parts = {s.AnyArray()};
  const int64_t dimension = s.random.Below(parts[0]->shape.rank());
  double bound = s.Bound(parts[0]);
  for (int count = s.random.OneOf({1, 1, 1, 2, 2, 9}); count > 0; --count) {
    Shape shape = parts[0]->shape;
    if (s.random.Percent(60))
      shape.dims[dimension] = s.random.Between(0, std::min<int64_t>(shape.dims[dimension], 9));
    Value* part = s.Like(shape);
    bound = std::max(bound, s.Bound(part));
    parts.insert(parts.begin() + s.random.Below(std::ssize(parts) + 1), part);
  }
  s.Keep(s.b.Concatenate(parts, dimension), bound);
}

ir::Values AnyStarts(Scope& s, const Dims& dims, const Dims& window) {
  const Shape shape = {s.IntegerType()};
  ir::Values starts;
  for (size_t d = 0; d < dims.size(); ++d) {
    starts.push_back(s.random.Percent(30) ? s.b.IntegerSplat(shape, s.random.Between(-1, 2))
                                          : s.Indices(shape, dims[d] - window[d]));
  }
  return starts;
}

// Each element of a start is constant or steps evenly along one dimension, mostly within bounds.
Value* EvenIndices(Scope& s, const Dims& dims, int64_t index_vector_dim, const Dims& limits) {
  const Dims others = ir::OtherDims(std::ssize(dims), {{index_vector_dim}});
  Shape shape = {s.random.OneOf({ElementType::kS32, ElementType::kS64, ElementType::kU32}), dims};
  if (index_vector_dim < shape.rank()) shape.dims[index_vector_dim] = 1;
  ir::Values parts;
  for (const int64_t limit : limits) {
    const int64_t along = others.empty() ? -1 : s.random.OneOf(others);
    const int64_t step = along < 0 ? 0 : s.random.OneOf({1, 1, 1, 1, -1, 2, 0});
    const int64_t span = along < 0 ? 0 : step * (dims[along] - 1);
    const int64_t first = s.random.Between(0, std::max<int64_t>(limit - std::abs(span), 0)) -
                          std::min<int64_t>(span, 0) - (s.random.Percent(5) ? 1 : 0);
    Value* part = s.b.IntegerSplat(shape, first);
    if (step != 0) {
      part = s.b.Binary(
          kAdd, part, s.b.Binary(kMultiply, s.b.Iota(shape, along), s.b.IntegerSplat(shape, step)));
    }
    parts.push_back(part);
  }
  return s.b.Concatenate(parts, index_vector_dim);
}

// The dimension numbers of a gather, which serve a scatter too.
struct Indexing {
  Dims window;
  Dims collapsed_dims;
  Dims operand_batching_dims;
  Dims indices_batching_dims;
  Dims index_map;
  int64_t index_vector_dim;
  Value* indices;
  Dims packed;  // The sizes of a gather's result or a scatter's updates.
  Dims packed_window_dims;
};

Indexing AnyIndexing(Scope& s, const Dims& operand) {
  Indexing x = {.window = AnySliceSizes(s, operand)};
  Dims batch;
  Dims kept;
  int64_t limit = 0;
  for (int64_t d = 0; d < std::ssize(operand); ++d) {
    if (operand[d] > 0 && s.random.Percent(12)) {
      x.window[d] = 1;
      x.operand_batching_dims.push_back(d);
      x.indices_batching_dims.push_back(std::ssize(batch));
      batch.push_back(operand[d]);
      continue;
    }
    const bool is_indexed = s.random.Percent(x.index_map.empty() ? 75 : 35);
    if (operand[d] > 0 && s.random.Percent(is_indexed ? 70 : 5)) {
      x.window[d] = 1;
      x.collapsed_dims.push_back(d);
    } else {
      kept.push_back(x.window[d]);
    }
    if (!is_indexed) continue;
    x.index_map.insert(s.random.Percent(80) ? x.index_map.end() : x.index_map.begin(), d);
    limit = std::max(limit, operand[d] - x.window[d]);
  }
  const bool is_even = !x.index_map.empty() && s.random.Percent(30);
  Dims added = s.AnyDims(s.random.OneOf({0, 1, 1, 1, 2}), Room(s, ir::Join(batch, kept)));
  for (int64_t& size : added) size = is_even ? std::min(size, limit + 1) : size;
  batch = ir::Join(batch, added);

  Dims indices = batch;
  x.index_vector_dim =
      s.random.Percent(70) ? std::ssize(batch) : s.random.Between(0, std::ssize(batch));
  if (x.index_map.size() != 1 || x.index_vector_dim < std::ssize(batch) || s.random.Percent(70)) {
    indices.insert(indices.begin() + x.index_vector_dim, std::ssize(x.index_map));
  }
  for (int64_t& d : x.indices_batching_dims) d += d >= x.index_vector_dim ? 1 : 0;
  Dims limits;
  for (const int64_t d : x.index_map) limits.push_back(operand[d] - x.window[d]);
  x.indices = is_even ? EvenIndices(s, indices, x.index_vector_dim, limits)
                      : s.Indices({s.IntegerType(), indices}, limit);

  const int64_t rank = std::ssize(batch) + std::ssize(kept);
  x.packed_window_dims = s.random.Percent(60) ? ir::Sequence(std::ssize(kept), std::ssize(batch))
                                              : s.random.Subset(rank, std::ssize(kept));
  const Dims places = ir::Join(ir::OtherDims(rank, x.packed_window_dims), x.packed_window_dims);
  x.packed = ir::Pick(ir::Join(batch, kept), ir::InversePermutation(places));
  return x;
}

}  // namespace

void AddMovement(Scope& s) {
  if (s.random.Percent(12)) return AddConcatenate(s);
  Value* x = s.Any();
  const int64_t rank = x->shape.rank();
  const int64_t choice = s.random.Below(100);
  if (choice < 14) return AddPad(s, x);
  s.Keep(choice < 32   ? AnyBroadcast(s, x)
         : choice < 54 ? AnyReshape(s, x)
         : choice < 74 ? s.b.Transpose(x, s.random.Permutation(rank))
         : choice < 90 ? AnySlice(s, x)
         : choice < 98 ? s.b.Reverse(x, s.random.Subset(rank, s.random.Between(0, rank)))
                       : s.b.CreateOne(kOptimizationBarrier, {x}, x->shape),
         s.Bound(x));
}

void AddDynamicSlice(Scope& s) {
  Value* x = s.AnyArray();
  const Dims window = AnySliceSizes(s, x->shape.dims);
  s.Keep(s.b.CreateOne(kDynamicSlice, ir::Join({x}, AnyStarts(s, x->shape.dims, window)),
                       x->shape.WithDims(window), {{Attr::kSliceSizes, window}}),
         s.Bound(x));
}

void AddColumn(Scope& s) {
  const ElementType type = s.random.Percent(40) ? ElementType::kC64 : s.NumberType();
  Value* x = s.Like({type, s.AnyDims(s.random.Between(2, 3), s.max_elements())});
  Dims window = x->shape.dims;
  if (std::exchange(window.back(), 1) == 0) return;
  Value* column = s.b.CreateOne(kDynamicSlice, ir::Join({x}, AnyStarts(s, x->shape.dims, window)),
                                x->shape.WithDims(window), {{Attr::kSliceSizes, window}});
  window.pop_back();
  column = s.b.Reshape(column, window);
  s.Keep(s.b.Binary(kAdd, column, column), 2 * s.Bound(x));
}

Value* UpdateSlice(Scope& s, Value* x) {
  const Shape window = x->shape.WithDims(AnySliceSizes(s, x->shape.dims));
  const ir::Values starts = AnyStarts(s, x->shape.dims, window.dims);
  Value* update = s.Like(window);
  if (s.random.Percent(40)) {
    // An update that reads the array is the hard case for updating in place.
    const ir::Values from =
        s.random.Percent(50) ? starts : AnyStarts(s, x->shape.dims, window.dims);
    Value* old = s.b.CreateOne(kDynamicSlice, ir::Join({x}, from), window,
                               {{Attr::kSliceSizes, window.dims}});
    if (s.random.Percent(30)) old = s.b.Reverse(old, ir::Sequence(window.rank()));
    update = s.Keep(s.b.Binary(kAdd, old, update), s.Bound(x) + s.Bound(update));
  }
  return s.Keep(s.b.DynamicUpdateSlice(x, s.Within(s.Bound(x), update), starts), s.Bound(x));
}

void AddGather(Scope& s) {
  Value* x = s.AnyArray();
  const Indexing indexing = AnyIndexing(s, x->shape.dims);
  s.Keep(s.b.CreateOne(kGather, {x, indexing.indices}, x->shape.WithDims(indexing.packed),
                       {{Attr::kOffsetDims, indexing.packed_window_dims},
                        {Attr::kCollapsedSliceDims, indexing.collapsed_dims},
                        {Attr::kOperandBatchingDims, indexing.operand_batching_dims},
                        {Attr::kStartIndicesBatchingDims, indexing.indices_batching_dims},
                        {Attr::kStartIndexMap, indexing.index_map},
                        {Attr::kIndexVectorDim, indexing.index_vector_dim},
                        {Attr::kSliceSizes, indexing.window}}),
         s.Bound(x));
}

Value* ScatterInto(Scope& s, Value* x) {
  const Indexing indexing = AnyIndexing(s, x->shape.dims);
  const Dims batch = ir::OtherDims(std::ssize(indexing.packed), indexing.packed_window_dims);
  Combiner combiner = AnyCombiner(s, s.Like(x->shape.WithDims(indexing.packed)),
                                  Product(ir::Pick(indexing.packed, batch)) + 1);
  x = s.Within(s.Bound(combiner.input), x);
  if (s.random.Percent(25)) combiner.region.results = {combiner.region.argument(1)};
  Value* result =
      s.b.CreateOne(kScatter, {x, indexing.indices, combiner.input}, x->shape,
                    {{Attr::kUpdateWindowDims, indexing.packed_window_dims},
                     {Attr::kInsertedWindowDims, indexing.collapsed_dims},
                     {Attr::kInputBatchingDims, indexing.operand_batching_dims},
                     {Attr::kScatterIndicesBatchingDims, indexing.indices_batching_dims},
                     {Attr::kScatterDimsToOperandDims, indexing.index_map},
                     {Attr::kIndexVectorDim, indexing.index_vector_dim}});
  result->producer->regions.push_back(std::move(combiner.region));
  return s.Keep(result, combiner.bound);
}

}  // namespace tilerun::test
