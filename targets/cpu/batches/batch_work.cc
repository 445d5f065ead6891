#include "targets/cpu/batches/batch_work.h"

#include <algorithm>

#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/passes/free_ops.h"

namespace tilerun::cpu {

using ir::Opcode;

// Conditions are as wide in registers as what they come from.
double VectorsOf(const ir::Value* array, const CpuMachine& machine) {
  return ir::Elements(array) * std::max(ByteWidth(array->shape.type), 4) / machine.vectors.bytes;
}

const ir::Value* SteppedArray(const ir::Op& op) {
  if (op.opcode == Opcode::kDynamicUpdateSlice) return op.operands[1];
  if (op.opcode == Opcode::kScatter) return op.operands.back();
  return op.opcode == Opcode::kReduce || ir::IsMatrixRoutine(op) ? op.operands[0] : op.result();
}

double InstructionsPerVector(const ir::Op& op, const CpuMachine& machine) {
  if (op.results.empty() || ir::IsLoopOrCase(op.opcode) || passes::IsFreeWhenFused(op) ||
      ir::KindOf(op.opcode) == ir::OpKind::kMarker) {
    return 0;
  }
  if (ir::IsElementwise(op.opcode)) return ir::ElementwiseFactsOf(op.opcode).cost.plain_ops;
  const ir::Value* array = SteppedArray(op);
  if (ir::IsMatrixRoutine(op) && array->shape.rank() > 0)
    return 4 * static_cast<double>(array->shape.dims.back());
  if (op.opcode == Opcode::kGather || op.opcode == Opcode::kScatter)
    return machine.vectors.bytes / 8.0;
  return std::max(ir::CostOf(op).flops / 2 / std::max(ir::Elements(array), 1.0), 1.0);
}

}  // namespace tilerun::cpu
