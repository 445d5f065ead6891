#include "base/status.h"
#include "compiler/ir/dims.h"
#include "targets/cpu/products/contraction.h"
#include "targets/cpu/products/product_kernel.h"

namespace tilerun::library {
namespace {

using ir::Attr;

ContractionAxes AxesOf(const ir::Op& op, const Edges& edges) {
  const Shape& lhs = op.operand_shape(0);
  const Shape& rhs = op.operand_shape(1);
  const auto& [lhs_strides, rhs_strides] = edges.strides;
  const Dims& lhs_batch = op.Ints(Attr::kLhsBatchingDimensions);
  const Dims& rhs_batch = op.Ints(Attr::kRhsBatchingDimensions);
  const Dims& lhs_depth = op.Ints(Attr::kLhsContractingDimensions);
  const Dims& rhs_depth = op.Ints(Attr::kRhsContractingDimensions);

  // In the order batch, rows, columns.
  Dims out_strides = RowMajorStrides(op.shape().dims);
  if (op.attributes.Find(Attr::kPermutation) != nullptr) {
    out_strides = ir::Pick(out_strides, ir::InversePermutation(op.Ints(Attr::kPermutation)));
  }
  auto out = out_strides.begin();

  ContractionAxes axes;
  for (size_t i = 0; i < lhs_batch.size(); ++i) {
    axes.batch.push_back(
        {lhs.dims[lhs_batch[i]], lhs_strides[lhs_batch[i]], rhs_strides[rhs_batch[i]], *out++});
  }
  for (const int64_t d : ir::OtherDims(lhs.rank(), ir::Join(lhs_batch, lhs_depth))) {
    axes.rows.push_back({.size = lhs.dims[d], .lhs = lhs_strides[d], .out = *out++});
  }
  for (const int64_t d : ir::OtherDims(rhs.rank(), ir::Join(rhs_batch, rhs_depth))) {
    axes.columns.push_back({.size = rhs.dims[d], .rhs = rhs_strides[d], .out = *out++});
  }
  for (size_t i = 0; i < lhs_depth.size(); ++i) {
    axes.depth.push_back(
        {lhs.dims[lhs_depth[i]], lhs_strides[lhs_depth[i]], rhs_strides[rhs_depth[i]]});
  }
  return axes;
}

class Dot final : public ProductKernel {
 public:
  Dot(const ir::Op& op, const Edges& edges)
      : contraction_(Contraction::Plan({op.shape().type,
                                        AxesOf(op, edges),
                                        {edges.types[0]},
                                        {edges.types[1]},
                                        edges.grain})) {}

  void Multiply(Operands operands, Destination out) const override {
    contraction_->Run({operands[0]}, {operands[1]}, out);
  }

 private:
  const std::unique_ptr<Contraction> contraction_;
};

}  // namespace

int64_t ResultRunOfDot(const ir::Op& op) { return ResultRun(AxesOf(op, PlainEdges(op))); }

ProductOr MakeDot(const ir::Op& op, const Edges& edges) {
  TILERUN_RETURN_IF_ERROR(RequireOneSummedType(op));
  return std::make_unique<Dot>(op, edges);
}

}  // namespace tilerun::library
