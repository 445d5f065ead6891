// Custom calls: those that only place an array, those that are ops by another name, and those that
// stay.

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/hlo/converters.h"
#include "compiler/frontend/hlo/shardings.h"

namespace tilerun::hlo {

using ir::Attr;
using ir::Opcode;
using ir::Values;

namespace {

constexpr int kTypedFfiVersion = 4;

// XLA expands these itself. Our kernels have the same operands and results.
std::string KernelName(const std::string& target, std::string_view config) {
  if (target == "Qr") return "tilerun.geqrf";
  if (target == "LuDecomposition") return "tilerun.lu";
  // The config is "lower,sort,iterations,tolerance".
  if (target == "Eigh")
    return config.starts_with('0') ? "tilerun.eigh.upper" : "tilerun.eigh.lower";
  return target;
}

// The first step of an approximate top k. It keeps some candidates along the dimension that
// shrinks.
Values ConvertPartialReduce(SourceOp& op) {
  const Dims& from = op.operand(0)->shape.dims;
  const Dims& to = op.result_shape().dims;
  Require(from.size() == to.size(), "the ranks differ");
  Values operands = op.operands();
  const auto [size, kept] = std::ranges::mismatch(from, to);
  if (size != from.end()) {
    Require(*kept < *size, "the result is larger than the operand");
    return frontend::ApproxTopK(op.builder(), operands, size - from.begin(), *kept,
                                op.ImportCallee(0));
  }
  operands.resize(operands.size() / 2);
  return operands;
}

}  // namespace

Values ConvertCustomCall(SourceOp& op) {
  const wire::Instruction& fields = op.fields();
  const std::string target = Printable(fields.custom_call_target());
  if (target == "xla.sdy.GlobalToLocalShape") {
    Unsupported("Shardy's manual regions (" + target +
                ") are read from StableHLO, but not from HLO");
  }
  if (frontend::OnlyPlacesItsOperands(target) || target == "SetBound") return op.operands();
  if (target == "SPMDFullToShardShape") return ConvertFullToShard(op);
  if (target == "SPMDShardToFullShape") return ConvertShardToFull(op);
  if (target == "PartialReduce") return ConvertPartialReduce(op);
  if (target == "TopK") return TopK(op, /*largest=*/true);
  if (const auto function = ir::MathFunctionNamed(target, "tilerun.elementwise."))
    return op.Create(*function, op.operands());
  if (target == "AllocateBuffer") return {op.builder().Splat(op.result_shape(), 0)};
  if (target == "PadToStatic" || target == "SliceToDynamic") {
    Unsupported("bounded dynamic shapes (" + target + ") are not supported");
  }
  frontend::RefuseForeignTarget(target, /*calls_computation=*/!op.instruction().callees.empty());
  if (fields.custom_call_api_version() == kTypedFfiVersion) {
    Unsupported("the FFI handler " + target + " can be called from StableHLO, but not from HLO");
  }
  const std::string_view config = op.instruction().backend_config;
  ir::Attributes attributes = {{Attr::kCallTargetName, KernelName(target, config)},
                               {Attr::kBackendConfig, std::string(config)},
                               {Attr::kHasSideEffect, int64_t{fields.has_side_effect()}}};
  SetDevicesOfCall(op, attributes);
  return op.Create(Opcode::kCustomCall, op.operands(), std::move(attributes));
}

}  // namespace tilerun::hlo
