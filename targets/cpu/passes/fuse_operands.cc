#include <algorithm>

#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/products/fused_product.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using library::View;

// The library reads shorter runs of neighbours more slowly than generated code would copy them.
constexpr ir::Threshold<int64_t> kLeastRun(8);

// Whether the whole of it is in memory, however little of it is used.
bool IsStoredAnyway(const Value* value) {
  const Op* op = ir::BaseOf(value)->producer;
  if (op == nullptr || !IsGenerated(*op) || loops::MustBeRoot(*op)) return true;
  const bool is_view = op->opcode == Opcode::kTranspose || op->opcode == Opcode::kSlice ||
                       op->opcode == Opcode::kDynamicSlice;
  return is_view && IsStoredAnyway(op->operands[0]);
}

bool MayFold(const Op& product, const Op& op) {
  if (op.opcode == Opcode::kConvert) {
    // Thin groups have kernels for plain floats alone.
    return product.opcode != Opcode::kConvolution ||
           product.Int(Attr::kFeatureGroupCount) * product.Int(Attr::kBatchGroupCount) == 1;
  }
  if (op.opcode == Opcode::kReshape) return true;
  return product.opcode == Opcode::kDotGeneral &&
         (op.opcode == Opcode::kTranspose || IsStoredAnyway(op.operands[0]));
}

View ViewOfOperand(const Op& product, Value* operand) {
  const View view = library::ViewOf(operand, [&](const Op& op) { return MayFold(product, op); });
  const Dims& dims = operand->shape.dims;
  int64_t run = 1;
  for (int64_t longer = 0; std::exchange(longer, run) != run;) {
    for (size_t d = 0; d < dims.size(); ++d) run *= view.strides[d] == run ? dims[d] : 1;
  }
  const bool pays = run >= kLeastRun && ir::BaseOf(operand) != ir::BaseOf(view.base);
  return pays ? view : View{.base = operand};
}

ir::Replacement FuseInto(Op& op, ir::Builder& outside) {
  const bool has_weights = ir::BuiltinOf(op) == ir::Builtin::kWeightsProduct;
  // Weights that stream meet rows of f32 alone, and have no run.
  const bool suits = has_weights ? library::ResultRunOf(op) > 0
                                 : ir::KindOf(op.opcode) == ir::OpKind::kProduct &&
                                       IsLibraryCall(op) && !IsComplex(op.shape().type);
  if (!suits) return {};
  std::vector<View> views;
  for (Value* operand : op.operands) {
    views.push_back(has_weights && !views.empty() ? View{.base = operand}
                                                  : ViewOfOperand(op, operand));
  }
  if (views[0].ops.empty() && views[1].ops.empty()) return {};
  Op& fusion =
      *outside.Create(Opcode::kFusion, {}, {{op.shape()}}, {{Attr::kBlockCount, int64_t{0}}});
  ir::Block& region = fusion.regions.emplace_back();
  ir::Builder b(region);
  const auto pass_in = [&](Value* value) {
    fusion.operands.push_back(value);
    return region.AddArgument(value->shape);
  };
  ir::Values operands;
  for (const View& view : views) {
    Value* x = pass_in(view.base);
    for (const Op* step : view.ops) {
      ir::Values own = {x};
      for (Value* start : std::span(step->operands).subspan(1)) own.push_back(pass_in(start));
      x = b.Clone(*step, own)->result();
    }
    operands.push_back(x);
  }
  region.results = ir::ResultsOf(*b.Clone(op, operands));
  return ir::ResultsOf(fusion);
}

}  // namespace

void FuseOperands(ir::Block& main) { ir::RewriteArrayOps(main, FuseInto); }

}  // namespace tilerun::cpu
