#include "compiler/eval/evaluator.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/status.h"
#include "compiler/eval/elementwise.h"
#include "compiler/eval/interpreter.h"
#include "compiler/eval/ops.h"

namespace tilerun::eval {
namespace {

using ir::Opcode;

const ir::Op* FindLibraryOp(const ir::Block& block);

// The op itself, or the first in its regions, that the evaluator does not run; else null.
const ir::Op* FindLibraryOp(const ir::Op& op) {
  using enum ir::OpKind;
  const ir::OpKind kind = ir::KindOf(op.opcode);
  if (kind == kMatrixRoutine || kind == kTransform || kind == kCall || kind == kCollective) {
    return &op;
  }
  for (const ir::Block& region : op.regions) {
    if (const ir::Op* found = FindLibraryOp(region)) return found;
  }
  return nullptr;
}

const ir::Op* FindLibraryOp(const ir::Block& block) {
  for (const auto& op : block.ops) {
    if (const ir::Op* found = FindLibraryOp(*op)) return found;
  }
  return nullptr;
}

// Runs `body` in the kernels' float mode, unless `code` has an op that it cannot run.
template <typename Code, typename Body>
absl::Status Guarded(const Code& code, Body body) {
  if (const ir::Op* op = FindLibraryOp(code)) {
    return ir::OpError(absl::StatusCode::kUnimplemented, *op, "only a library kernel runs this op");
  }
  return CatchAll([&] {
    const ScopedFlushSubnormals flush;
    body();
    return absl::OkStatus();
  });
}

}  // namespace

void RunOp(const ir::Op& op, Inputs operands, Outputs results) {
  if (ir::IsElementwise(op.opcode)) {
    return ElementwiseKernel(op).Run(op.shape().element_count(), operands, results[0]);
  }
  // So the ops below may take it that they have something to compute.
  const auto is_empty = [](const auto& result) { return result->shape.byte_size() == 0; };
  if (std::ranges::all_of(op.results, is_empty)) return;

  switch (op.opcode) {
    case Opcode::kBitcastConvert:
      return BitcastConvert(op, operands, results);
    case Opcode::kBroadcastInDim:
      return BroadcastInDim(op, operands, results);
    case Opcode::kCase:
    case Opcode::kFusion:
    case Opcode::kWhile:
      return RunControlFlow(op, operands, results);
    case Opcode::kConcatenate:
      return Concatenate(op, operands, results);
    case Opcode::kConstant:
      return CopyBytes(op.literal().data(), results[0], op.shape().byte_size());
    case Opcode::kConvolution:
      return Convolution(op, operands, results);
    case Opcode::kDotGeneral:
      return DotGeneral(op, operands, results);
    case Opcode::kDynamicSlice:
      return DynamicSlice(op, operands, results);
    case Opcode::kDynamicUpdateSlice:
      return DynamicUpdateSlice(op, operands, results);
    case Opcode::kGather:
      return Gather(op, operands, results);
    case Opcode::kIota:
      return Iota(op, results);
    case Opcode::kOptimizationBarrier:
    case Opcode::kReshape:
      for (size_t i = 0; i < results.size(); ++i) {
        CopyBytes(operands[i], results[i], op.operand_shape(i).byte_size());
      }
      return;
    case Opcode::kPad:
      return Pad(op, operands, results);
    case Opcode::kReduce:
      return Reduce(op, operands, results);
    case Opcode::kReduceWindow:
      return ReduceWindow(op, operands, results);
    case Opcode::kReverse:
      return Reverse(op, operands, results);
    case Opcode::kScan:
      return Scan(op, operands, results);
    case Opcode::kScatter:
      return Scatter(op, operands, results);
    case Opcode::kSelectAndScatter:
      return SelectAndScatter(op, operands, results);
    case Opcode::kSlice:
      return Slice(op, operands, results);
    case Opcode::kSort:
      return Sort(op, operands, results);
    case Opcode::kTopK:
      return TopK(op, operands, results);
    case Opcode::kTranspose:
      return Transpose(op, operands, results);
    case Opcode::kUndefined:
      return;
    default:
      TILERUN_UNREACHABLE(Name(op.opcode));
  }
}

bool CanEvaluate(const ir::Op& op) { return FindLibraryOp(op) == nullptr; }

absl::Status Evaluate(const ir::Op& op, Inputs operands, Outputs results) {
  return Guarded(op, [&] { RunOp(op, operands, results); });
}

absl::StatusOr<std::vector<Literal>> Evaluate(const ir::Op& op, std::span<const Literal> operands) {
  std::vector<Literal> results;
  TILERUN_RETURN_IF_ERROR(Guarded(op, [&] {
    TILERUN_CHECK(operands.size() == op.operands.size());
    SmallVector<const std::byte*> inputs;
    for (const Literal& operand : operands) {
      TILERUN_CHECK(operand.shape() == op.operand_shape(inputs.size()));
      inputs.push_back(operand.data());
    }
    SmallVector<std::byte*> outputs;
    for (const auto& result : op.results) {
      outputs.push_back(results.emplace_back(result->shape).mutable_data());
    }
    RunOp(op, inputs, outputs);
  }));
  return results;
}

absl::StatusOr<std::vector<Literal>> Evaluate(const ir::Block& block,
                                              std::span<const Literal> arguments) {
  std::vector<Literal> results;
  TILERUN_RETURN_IF_ERROR(Guarded(block, [&] {
    TILERUN_CHECK(arguments.size() == block.arguments.size());
    Arrays arrays;
    for (const Literal& argument : arguments) {
      TILERUN_CHECK(argument.shape() == block.argument(arrays.size())->shape);
      arrays.push_back({argument.data()});
    }
    Interpreter(block).Run(arrays);
    for (size_t i = 0; i < arrays.size(); ++i) {
      Literal& result = results.emplace_back(block.results[i]->shape);
      CopyBytes(arrays[i].data, result.mutable_data(), result.shape().byte_size());
    }
  }));
  return results;
}

}  // namespace tilerun::eval
