#include "targets/cpu/engines.h"

#include <algorithm>

#include "base/packing.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Opcode;

// Below these sizes of one matrix product, packing its operands costs more than it saves.
constexpr ir::Threshold<int64_t> kLeastLibrarySide(5, /*least=*/2);
constexpr ir::Threshold<double> kLeastLibraryProducts(48 * 48 * 48);

constexpr int kMaxTinyOps = 6;
constexpr ir::Threshold<double> kMaxTinyWork(8192);

bool HasOneSummedType(const ir::Op& op) {
  const ElementType type = op.shape().type;
  return (RealType(type) == ElementType::kF32 || RealType(type) == ElementType::kF64 ||
          type == ElementType::kS32) &&
         op.operand_shape(0).type == type && op.operand_shape(1).type == type;
}

bool IsLargeProduct(const ir::Op& dot) {
  const auto [batches, rows, inner, columns] = ir::SizesOf(dot);
  const double weight = IsComplex(dot.shape().type) ? 8 : 1;
  return std::min({rows, inner, columns}) >= kLeastLibrarySide &&
         weight * static_cast<double>(rows * inner) * static_cast<double>(columns) >=
             kLeastLibraryProducts;
}

// Whether ExpandComplex may make generated ops of it.
bool MayExpandToParts(const ir::Op& op) {
  const bool computes = ir::IsElementwise(op.opcode) || op.opcode == Opcode::kDotGeneral ||
                        op.opcode == Opcode::kReduce || op.opcode == Opcode::kScan;
  return computes && IsComplex(op.operands.back()->shape.type);
}

}  // namespace

bool IsLibraryCall(const ir::Op& op) {
  const bool has_data = !op.results.empty() && op.shape().element_count() > 0 &&
                        std::ranges::all_of(op.operands, [](const ir::Value* operand) {
                          return operand->shape.element_count() > 0;
                        });
  using enum ir::OpKind;
  const ir::OpKind kind = ir::KindOf(op.opcode);
  if (kind == kMatrixRoutine || kind == kTransform || kind == kCall) return true;
  switch (op.opcode) {
    case Opcode::kConvolution:
      return has_data && HasOneSummedType(op);
    case Opcode::kDotGeneral:
      return has_data && HasOneSummedType(op) && IsLargeProduct(op);
    case Opcode::kSort:
      return has_data && op.Int(Attr::kKeyCount) > 0;
    case Opcode::kTopK:
      return has_data && loops::IsGeneratedType(op.shape().type);
    default:
      return false;
  }
}

bool IsGenerated(const ir::Op& op) { return loops::CanLower(op) && !IsLibraryCall(op); }

bool IsTiny(const ir::Block& block) {
  // The evaluator would unpack all of it, however little is read.
  for (const auto& x : block.arguments) {
    if (IsPacked(x->shape.type) && ir::Elements(x.get()) > kMaxTinyWork) return false;
  }
  int ops = 0;
  double work = 0;
  for (const auto& op : block.ops) {
    if (ir::IsLoopOrCase(op->opcode) || op->opcode == Opcode::kFusion) return false;
    if (op->opcode == Opcode::kConstant || op->opcode == Opcode::kReshape ||
        !(MayExpandToParts(*op) || IsGenerated(*op))) {
      continue;
    }
    if (op->opcode != Opcode::kBroadcastInDim && op->opcode != Opcode::kBitcastConvert) ++ops;
    const ir::Cost cost = CostOf(*op);
    work += std::max(cost.flops + ir::kFlopsPerTranscendental * cost.transcendentals,
                     static_cast<double>(op->shape().element_count()));
    if (ops > kMaxTinyOps || work > kMaxTinyWork) return false;
  }
  return true;
}

}  // namespace tilerun::cpu
