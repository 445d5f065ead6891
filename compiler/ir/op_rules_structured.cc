// Rules for reductions, windows, indexing and linear algebra.

#include <algorithm>
#include <array>

#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/op_rules.h"

namespace tilerun::ir::rules {
namespace {

// That `region` takes two neighbouring scalars for each of `values` and returns a pred.
Fault Comparator(const Block& region, std::span<Value* const> values) {
  constexpr Fault kFault = "the comparator must take two scalars for each array and return a pred";
  TILERUN_REQUIRE(region.arguments.size() == 2 * values.size() && region.results.size() == 1 &&
                      IsScalarOf(region.results[0]->shape, ElementType::kPred),
                  kFault);
  for (const auto& argument : region.arguments) {
    TILERUN_REQUIRE(IsScalarOf(argument->shape, values[argument->index / 2]->shape.type), kFault);
  }
  return nullptr;
}

// What reduce and reduce_window share: arrays, then their initial values, and a combiner.
Fault Reduction(const Op& op) {
  const size_t count = op.results.size();
  TILERUN_REQUIRE(op.operands.size() == 2 * count,
                  "it needs an array and an initial value for each result");
  for (size_t i = 0; i < count; ++i) {
    const Shape& input = op.operand_shape(i);
    const Shape& result = op.result(i)->shape;
    TILERUN_REQUIRE(input.dims == op.operand_shape(0).dims, "the arrays differ in dimensions");
    TILERUN_REQUIRE(IsScalarOf(op.operand_shape(count + i), input.type),
                    "an initial value must be a scalar of its array's type");
    TILERUN_REQUIRE(result.type == input.type && result.dims == op.shape().dims, kWrongResult);
  }
  return Combiner(op.regions[0], std::span(op.operands).first(count));
}

struct Window {
  const Dims& sizes;
  const Dims& strides;
  const Dims& padding;
  const Dims& base_dilations;
  const Dims& window_dilations;
};

// That `window` has counts[d] positions along dimension d of `input`.
Fault WindowCounts(const Dims& input, const Window& window, const Dims& counts) {
  const size_t rank = input.size();
  TILERUN_REQUIRE(window.sizes.size() == rank && window.strides.size() == rank &&
                      window.padding.size() == 2 * rank && window.base_dilations.size() == rank &&
                      window.window_dilations.size() == rank,
                  "the window needs a size, a stride, padding and dilations for each dimension");
  TILERUN_REQUIRE(counts.size() == rank, kWrongResult);
  for (size_t d = 0; d < rank; ++d) {
    TILERUN_REQUIRE(
        window.strides[d] > 0 && window.base_dilations[d] > 0 && window.window_dilations[d] > 0,
        "strides and dilations must be positive");
    const auto padded = PaddedSize(input[d], window.base_dilations[d] - 1, window.padding[2 * d],
                                   window.padding[2 * d + 1]);
    const auto extent = PaddedSize(window.sizes[d], window.window_dilations[d] - 1, 0, 0);
    TILERUN_REQUIRE(padded && extent && IsModest(window.strides[d]), "the window is too large");
    const bool fits = *padded > 0 && *extent <= *padded;
    TILERUN_REQUIRE(counts[d] == (fits ? (*padded - *extent) / window.strides[d] + 1 : 0),
                    kWrongResult);
  }
  return nullptr;
}

Fault WindowSizes(const Dims& sizes) {
  Wide volume = 1;
  for (const int64_t size : sizes) {
    volume *= size;
    TILERUN_REQUIRE(size > 0 && IsModest(volume), "a window size is out of range");
  }
  return nullptr;
}

// The dimension numbers of a gather or a scatter, under common names. The `windows` are a gather's
// result or a scatter's updates.
struct Indexing {
  const Shape& array;
  const Shape& indices;
  const Shape& windows;
  const Dims& window_dims;  // Of `windows`.
  const Dims& collapsed_dims;
  const Dims& array_batching_dims;
  const Dims& indices_batching_dims;
  const Dims& index_map;
  int64_t index_vector_dim;

  // The dimensions of `array` that window_dims run along.
  Dims SpannedDims() const {
    return OtherDims(array.rank(), Join(collapsed_dims, array_batching_dims));
  }

  Fault Check() const {
    TILERUN_REQUIRE(IsInteger(indices.type), "indices must be integers");
    TILERUN_REQUIRE(InRange(index_vector_dim, indices.rank() + 1),
                    "index_vector_dim is out of range");
    TILERUN_REQUIRE(std::ssize(index_map) ==
                        (index_vector_dim < indices.rank() ? indices.dims[index_vector_dim] : 1),
                    "each component of an index needs a dimension of the array");
    TILERUN_REQUIRE(AreDistinctDims(array.rank(), {collapsed_dims, array_batching_dims}) &&
                        AreDistinctDims(array.rank(), {index_map, array_batching_dims}) &&
                        AreDistinctDims(indices.rank(), {indices_batching_dims}) &&
                        !Contains(indices_batching_dims, index_vector_dim) &&
                        AreDistinctDims(windows.rank(), {window_dims}),
                    "a dimension is repeated or out of range");
    TILERUN_REQUIRE(std::ranges::is_sorted(window_dims), "window dimensions must be in order");
    TILERUN_REQUIRE(
        window_dims.size() == SpannedDims().size(),
        "each dimension of the array must be a window, collapsed or batching dimension");
    TILERUN_REQUIRE(
        Pick(array.dims, array_batching_dims) == Pick(indices.dims, indices_batching_dims),
        "batching dimensions differ in size");
    TILERUN_REQUIRE(Pick(windows.dims, OtherDims(windows.rank(), window_dims)) ==
                        Pick(indices.dims, OtherDims(indices.rank(), {&index_vector_dim, 1})),
                    "there must be one window for each index");
    return nullptr;
  }
};

Fault SquareMatrices(const Shape& a) {
  TILERUN_REQUIRE(IsFloat(a.type) || IsComplex(a.type), "it is not defined on this element type");
  TILERUN_REQUIRE(a.rank() >= 2 && a.dims.back() == a.dims[a.rank() - 2],
                  "the matrices must be square");
  return nullptr;
}

// The dimensions of one side of a convolution: two named ones, and the spatial ones.
struct ConvolutionSide {
  ConvolutionSide(const Op& op, Attr first, Attr second, Attr spatial)
      : named{op.Int(first), op.Int(second)}, spatial(op.Ints(spatial)) {}

  bool Covers(int64_t rank) const {
    return std::ssize(spatial) + 2 == rank && AreDistinctDims(rank, {named, spatial});
  }

  std::array<int64_t, 2> named;
  const Dims& spatial;
};

}  // namespace

Fault Combiner(const Block& region, std::span<Value* const> values) {
  constexpr Fault kFault = "the region must take two scalars for each array and return one";
  const size_t count = values.size();
  TILERUN_REQUIRE(region.arguments.size() == 2 * count && region.results.size() == count, kFault);
  for (size_t i = 0; i < count; ++i) {
    const ElementType type = values[i]->shape.type;
    TILERUN_REQUIRE(IsScalarOf(region.argument(i)->shape, type) &&
                        IsScalarOf(region.argument(count + i)->shape, type) &&
                        IsScalarOf(region.results[i]->shape, type),
                    kFault);
  }
  return nullptr;
}

Fault Cholesky(const Op& op) {
  TILERUN_REQUIRE(op.shape() == op.operand_shape(0), kWrongResult);
  return SquareMatrices(op.shape());
}

Fault Convolution(const Op& op) {
  using enum Attr;
  const Shape& x = op.operand_shape(0);
  const Shape& w = op.operand_shape(1);
  const Shape& y = op.shape();
  const ConvolutionSide input(op, kInputBatchDimension, kInputFeatureDimension,
                              kInputSpatialDimensions);
  const ConvolutionSide kernel(op, kKernelInputFeatureDimension, kKernelOutputFeatureDimension,
                               kKernelSpatialDimensions);
  const ConvolutionSide output(op, kOutputBatchDimension, kOutputFeatureDimension,
                               kOutputSpatialDimensions);
  TILERUN_REQUIRE(w.rank() == x.rank() && y.rank() == x.rank(), "the ranks differ");
  TILERUN_REQUIRE(input.Covers(x.rank()) && kernel.Covers(x.rank()) && output.Covers(x.rank()),
                  "the dimension numbers must name each dimension once");

  const int64_t feature_groups = op.Int(kFeatureGroupCount);
  const int64_t batch_groups = op.Int(kBatchGroupCount);
  TILERUN_REQUIRE(std::min(feature_groups, batch_groups) == 1,
                  "one group count must be 1, and the other positive");
  const int64_t batch = x.dims[input.named[0]];
  const int64_t outputs = w.dims[kernel.named[1]];
  TILERUN_REQUIRE(batch % batch_groups == 0 && outputs % (feature_groups * batch_groups) == 0 &&
                      x.dims[input.named[1]] == Wide{feature_groups} * w.dims[kernel.named[0]],
                  "the batch or the features do not divide into the groups");
  TILERUN_REQUIRE(
      y.dims[output.named[0]] == batch / batch_groups && y.dims[output.named[1]] == outputs,
      kWrongResult);
  return WindowCounts(Pick(x.dims, input.spatial),
                      {Pick(w.dims, kernel.spatial), op.Ints(kWindowStrides), op.Ints(kPadding),
                       op.Ints(kLhsDilation), op.Ints(kRhsDilation)},
                      Pick(y.dims, output.spatial));
}

Fault DotGeneral(const Op& op) {
  const Shape& lhs = op.operand_shape(0);
  const Shape& rhs = op.operand_shape(1);
  const Dims& lhs_batch = op.Ints(Attr::kLhsBatchingDimensions);
  const Dims& rhs_batch = op.Ints(Attr::kRhsBatchingDimensions);
  const Dims& lhs_summed = op.Ints(Attr::kLhsContractingDimensions);
  const Dims& rhs_summed = op.Ints(Attr::kRhsContractingDimensions);
  TILERUN_REQUIRE(AreDistinctDims(lhs.rank(), {lhs_batch, lhs_summed}) &&
                      AreDistinctDims(rhs.rank(), {rhs_batch, rhs_summed}),
                  "a dimension is repeated or out of range");
  Dims dims = Pick(lhs.dims, lhs_batch);
  TILERUN_REQUIRE(dims == Pick(rhs.dims, rhs_batch), "batching dimensions differ in size");
  TILERUN_REQUIRE(Pick(lhs.dims, lhs_summed) == Pick(rhs.dims, rhs_summed),
                  "contracting dimensions differ in size");
  dims = Join(dims, Join(Pick(lhs.dims, SideOf(op, 0).free), Pick(rhs.dims, SideOf(op, 1).free)));
  if (const Attribute* attribute = op.attributes.Find(Attr::kPermutation)) {
    const Dims* permutation = std::get_if<Dims>(attribute);
    TILERUN_REQUIRE(permutation != nullptr && permutation->size() == dims.size() &&
                        AreDistinctDims(std::ssize(dims), {*permutation}),
                    "permutation must name each dimension of the result once");
    dims = Pick(dims, *permutation);
  }
  TILERUN_REQUIRE(op.shape().dims == dims, kWrongResult);
  return nullptr;
}

Fault Fft(const Op& op) {
  TILERUN_REQUIRE(InRange(op.Int(Attr::kFftType), static_cast<int64_t>(FftType::kIrfft) + 1),
                  "fft_type is unknown");
  const auto type = static_cast<FftType>(op.Int(Attr::kFftType));
  const Dims& lengths = op.Ints(Attr::kFftLength);
  const Shape& signal = type == FftType::kIrfft ? op.shape() : op.operand_shape(0);
  const Shape& spectrum = type == FftType::kIrfft ? op.operand_shape(0) : op.shape();
  TILERUN_REQUIRE(!lengths.empty() && std::ssize(lengths) <= signal.rank() &&
                      std::ranges::equal(lengths, std::span(signal.dims).last(lengths.size())),
                  "fft_length must match the last dimensions");
  const bool real = type == FftType::kRfft || type == FftType::kIrfft;
  TILERUN_REQUIRE(
      IsComplex(spectrum.type) && signal.type == (real ? RealType(spectrum.type) : spectrum.type),
      "it is not defined on these element types");
  Dims dims = signal.dims;
  if (real && dims.back() > 0) dims.back() = dims.back() / 2 + 1;
  TILERUN_REQUIRE(spectrum.dims == dims, kWrongResult);
  return nullptr;
}

Fault Gather(const Op& op) {
  using enum Attr;
  const Shape& array = op.operand_shape(0);
  const Indexing indexing{array,
                          op.operand_shape(1),
                          op.shape(),
                          op.Ints(kOffsetDims),
                          op.Ints(kCollapsedSliceDims),
                          op.Ints(kOperandBatchingDims),
                          op.Ints(kStartIndicesBatchingDims),
                          op.Ints(kStartIndexMap),
                          op.Int(kIndexVectorDim)};
  TILERUN_RETURN_IF_FAULT(indexing.Check());
  const Dims& sizes = op.Ints(kSliceSizes);
  const Dims spanned = indexing.SpannedDims();
  const bool is_empty = op.shape().element_count() == 0;
  TILERUN_REQUIRE(std::ssize(sizes) == array.rank(), "it needs a slice size for each dimension");
  for (int64_t d = 0; d < array.rank(); ++d) {
    TILERUN_REQUIRE(InRange(sizes[d], array.dims[d] + 1), "the slice is larger than the array");
    TILERUN_REQUIRE(Contains(spanned, d) || sizes[d] == 1 || (sizes[d] == 0 && is_empty),
                    "collapsed and batching dimensions need a slice size of 1");
  }
  TILERUN_REQUIRE(op.shape().type == array.type &&
                      Pick(op.shape().dims, indexing.window_dims) == Pick(sizes, spanned),
                  kWrongResult);
  return nullptr;
}

Fault Reduce(const Op& op) {
  TILERUN_RETURN_IF_FAULT(Reduction(op));
  const Shape& x = op.operand_shape(0);
  const Dims& reduced = op.Ints(Attr::kDimensions);
  TILERUN_REQUIRE(AreDistinctDims(x.rank(), {reduced}), "a dimension is repeated or out of range");
  TILERUN_REQUIRE(op.shape().dims == Pick(x.dims, OtherDims(x.rank(), reduced)), kWrongResult);
  return nullptr;
}

Fault ReduceWindow(const Op& op) {
  using enum Attr;
  TILERUN_RETURN_IF_FAULT(Reduction(op));
  TILERUN_RETURN_IF_FAULT(WindowSizes(op.Ints(kWindowDimensions)));
  return WindowCounts(op.operand_shape(0).dims,
                      {op.Ints(kWindowDimensions), op.Ints(kWindowStrides), op.Ints(kPadding),
                       op.Ints(kBaseDilations), op.Ints(kWindowDilations)},
                      op.shape().dims);
}

Fault Scan(const Op& op) {
  TILERUN_REQUIRE(op.operands.size() == 2 && op.results.size() == 1,
                  "it needs an array and an initial value");
  TILERUN_REQUIRE(op.shape() == op.operand_shape(0), kWrongResult);
  const int64_t along = op.Int(Attr::kDimension);
  TILERUN_REQUIRE(InRange(along, op.shape().rank()), "the dimension is out of range");
  Shape lines = op.shape();
  lines.dims.erase(lines.dims.begin() + along);
  TILERUN_REQUIRE(IsScalarOf(op.operand_shape(1), lines.type) || op.operand_shape(1) == lines,
                  "the initial value must be a scalar of the array's type, or one for each line");
  return Combiner(op.regions[0], std::span(op.operands).first(1));
}

Fault Scatter(const Op& op) {
  using enum Attr;
  const size_t count = op.results.size();
  TILERUN_REQUIRE(op.operands.size() == 2 * count + 1,
                  "it needs indices, and an array and updates for each result");
  const Shape& array = op.operand_shape(0);
  const Shape& updates = op.operand_shape(count + 1);
  for (size_t i = 0; i < count; ++i) {
    const Shape& input = op.operand_shape(i);
    const Shape& update = op.operand_shape(count + 1 + i);
    TILERUN_REQUIRE(input.dims == array.dims && update.dims == updates.dims,
                    "the arrays or the updates differ in dimensions");
    TILERUN_REQUIRE(update.type == input.type, "updates must have their array's type");
    TILERUN_REQUIRE(op.result(i)->shape == input, kWrongResult);
  }
  const Indexing indexing{array,
                          op.operand_shape(count),
                          updates,
                          op.Ints(kUpdateWindowDims),
                          op.Ints(kInsertedWindowDims),
                          op.Ints(kInputBatchingDims),
                          op.Ints(kScatterIndicesBatchingDims),
                          op.Ints(kScatterDimsToOperandDims),
                          op.Int(kIndexVectorDim)};
  TILERUN_RETURN_IF_FAULT(indexing.Check());
  TILERUN_REQUIRE(std::ranges::equal(Pick(updates.dims, indexing.window_dims),
                                     Pick(array.dims, indexing.SpannedDims()), std::less_equal()),
                  "an update window is larger than the array");
  return Combiner(op.regions[0], std::span(op.operands).first(count));
}

Fault SelectAndScatter(const Op& op) {
  using enum Attr;
  const Shape& x = op.operand_shape(0);
  const Shape& source = op.operand_shape(1);
  TILERUN_REQUIRE(op.shape() == x, kWrongResult);
  TILERUN_REQUIRE(source.type == x.type && IsScalarOf(op.operand_shape(2), x.type),
                  "the source and the initial scalar must have the array's type");
  TILERUN_RETURN_IF_FAULT(Comparator(op.regions[0], std::span(op.operands).first(1)));
  TILERUN_RETURN_IF_FAULT(Combiner(op.regions[1], std::span(op.operands).first(1)));
  TILERUN_RETURN_IF_FAULT(WindowSizes(op.Ints(kWindowDimensions)));
  const Dims ones(x.rank(), 1);
  return WindowCounts(
      x.dims, {op.Ints(kWindowDimensions), op.Ints(kWindowStrides), op.Ints(kPadding), ones, ones},
      source.dims);
}

Fault Sort(const Op& op) {
  TILERUN_RETURN_IF_FAULT(OptimizationBarrier(op));
  for (const Value* operand : op.operands) {
    TILERUN_REQUIRE(operand->shape.dims == op.shape().dims, "the arrays differ in dimensions");
  }
  TILERUN_REQUIRE(InRange(op.Int(Attr::kDimension), op.shape().rank()),
                  "the dimension is out of range");
  const int64_t keys = op.Int(Attr::kKeyCount);
  TILERUN_REQUIRE(InRange(keys, std::ssize(op.operands) + 1), "key_count is out of range");
  TILERUN_REQUIRE(op.regions.empty() == (keys > 0), "it needs either keys or a comparator");
  return keys > 0 ? nullptr : Comparator(op.regions[0], op.operands);
}

Fault TopK(const Op& op) {
  Shape shape = op.operand_shape(0);
  TILERUN_REQUIRE(!IsComplex(shape.type), "it is not defined on this element type");
  TILERUN_REQUIRE(shape.rank() > 0 && InRange(op.Int(Attr::kK), shape.dims.back() + 1),
                  "k is larger than the last dimension");
  TILERUN_REQUIRE(shape.dims.back() <= INT32_MAX,
                  "the last dimension is too large for s32 indices");
  shape.dims.back() = op.Int(Attr::kK);
  TILERUN_REQUIRE(op.shape() == shape && op.result(1)->shape == shape.WithType(ElementType::kS32),
                  kWrongResult);
  return nullptr;
}

Fault TriangularSolve(const Op& op) {
  const Shape& b = op.operand_shape(1);
  TILERUN_RETURN_IF_FAULT(SquareMatrices(op.operand_shape(0)));
  TILERUN_REQUIRE(op.shape() == b, kWrongResult);
  TILERUN_REQUIRE(op.Int(Attr::kTransposeA) >= static_cast<int64_t>(Transpose::kNone) &&
                      op.Int(Attr::kTransposeA) <= static_cast<int64_t>(Transpose::kAdjoint),
                  "transpose_a is unknown");
  Shape matching = op.operand_shape(0);
  TILERUN_REQUIRE(matching.rank() == b.rank(), "the ranks differ");
  const int64_t free = b.rank() - (op.Int(Attr::kLeftSide) != 0 ? 1 : 2);
  matching.dims[free] = b.dims[free];
  TILERUN_REQUIRE(b == matching, "the right-hand sides do not match the matrices");
  return nullptr;
}

}  // namespace tilerun::ir::rules
