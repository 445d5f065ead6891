// Chooses the way to compute a convolution.
#include <optional>

#include "base/scratch.h"
#include "base/status.h"
#include "base/strided_copy.h"
#include "compiler/ir/dims.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/products/direct_convolution.h"
#include "targets/cpu/products/image_convolution.h"

namespace tilerun::library {
namespace {

using enum ir::Attr;

// Nothing unless it is a convolution of f32 images or lines with their channels last.
std::optional<ImageShapes> ImageShapesOf(const ir::Op& op) {
  const int64_t rank = op.shape().rank();
  const auto is_channels_last = [&](ir::Attr batch, ir::Attr spatial) {
    return op.Int(batch) == 0 && op.Ints(spatial) == ir::Sequence(rank - 2, 1);
  };
  if (op.shape().type != ElementType::kF32 || rank < 3 || rank > 4 ||
      op.Int(kBatchGroupCount) > 1 ||
      !is_channels_last(kInputBatchDimension, kInputSpatialDimensions) ||
      !is_channels_last(kOutputBatchDimension, kOutputSpatialDimensions) ||
      Product(op.Ints(kLhsDilation)) > 1 || op.shape().element_count() == 0 ||
      op.operand_shape(0).element_count() == 0 || op.operand_shape(1).element_count() == 0) {
    return std::nullopt;
  }
  const auto slide = [&](int64_t i) -> Slide {
    return {op.operand_shape(0).dims[i + 1],
            op.shape().dims[i + 1],
            op.operand_shape(1).dims[op.Ints(kKernelSpatialDimensions)[i]],
            op.Ints(kWindowStrides)[i],
            op.Ints(kRhsDilation)[i],
            op.Ints(kPadding)[2 * i]};
  };
  return ImageShapes{
      op.shape().dims[0],         op.operand_shape(0).dims.back(), op.shape().dims.back(),
      op.Int(kFeatureGroupCount), rank == 4 ? slide(0) : Slide(),  slide(rank - 3)};
}

class OfImages final : public ProductKernel {
 public:
  OfImages(const ir::Op& op, std::unique_ptr<ImageConvolution> quick,
           std::unique_ptr<ProductKernel> direct)
      : quick_(std::move(quick)), direct_(std::move(direct)) {
    const Dims order =
        ir::Join(op.Ints(kKernelSpatialDimensions),
                 {op.Int(kKernelInputFeatureDimension), op.Int(kKernelOutputFeatureDimension)});
    const Dims& dims = op.operand_shape(1).dims;
    filters_ = {ElementType::kF32, ir::Pick(dims, order)};
    for (const int64_t stride : ir::Pick(RowMajorStrides(dims), order))
      steps_.push_back(4 * stride);
  }

  void Multiply(Operands operands, Destination out) const override {
    const bool is_in_order = IsRowMajor(filters_, steps_);
    const ScratchBytes copy(is_in_order ? 0 : filters_.byte_size());
    if (!is_in_order) Reorder(operands[1], copy.data());
    const auto* const filters =
        reinterpret_cast<const float*>(is_in_order ? operands[1] : copy.data());
    if (!quick_->Suits(filters)) return direct_->Multiply(operands, out);
    quick_->Run(reinterpret_cast<const float*>(operands[0]), filters, out);
  }

 private:
  void Reorder(const std::byte* from, std::byte* to) const {
    Dims dense = RowMajorStrides(filters_.dims);
    for (int64_t& step : dense) step *= 4;
    const size_t split = dense.size() - 2;  // The channels.
    const int64_t channels = filters_.dims[split];
    ForEachRange(channels,
                 static_cast<double>(filters_.element_count()) / static_cast<double>(channels),
                 [&](Range range) {
                   Dims sizes = filters_.dims;
                   sizes[split] = range.size();
                   StridedCopy(sizes, 4, from + range.begin * steps_[split], steps_,
                               to + range.begin * dense[split], dense);
                 });
  }

  const std::unique_ptr<ImageConvolution> quick_;
  const std::unique_ptr<ProductKernel> direct_;
  Shape filters_;  // In the order that ImageShapes has.
  Dims steps_;     // Of the operand along each of those dimensions, in bytes.
};

}  // namespace

int64_t ResultRunOfConvolution(const ir::Op& op) {
  const std::optional<ImageShapes> shapes = ImageShapesOf(op);
  return shapes && MakeThinGroups(*shapes) ? shapes->features : ResultRunOfDirectConvolution(op);
}

ProductOr MakeConvolution(const ir::Op& op, const Edges& edges) {
  TILERUN_RETURN_IF_ERROR(RequireOneSummedType(op));
  const std::optional<ImageShapes> shapes = ImageShapesOf(op);
  if (shapes && edges.types == PlainEdges(op).types) {
    if (auto thin = MakeThinGroups(*shapes))
      return std::make_unique<OfImages>(op, std::move(thin), nullptr);
    if (auto winograd = MakeWinograd(*shapes, edges.grain)) {
      return std::make_unique<OfImages>(op, std::move(winograd), MakeDirectConvolution(op, edges));
    }
  }
  return MakeDirectConvolution(op, edges);
}

}  // namespace tilerun::library
