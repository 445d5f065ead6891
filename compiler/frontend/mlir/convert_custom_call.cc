// Custom calls: those that only place an array, those that are ops by another name, and
// those that stay.

#include <algorithm>
#include <string>
#include <utility>

#include "compiler/frontend/expand/captures.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/frontend/mlir/sharding_rules.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

constexpr int64_t kTypedFfiVersion = 4;

Values ConvertApproxTopK(SourceOp& op) {
  const std::optional<Attribute> config = ConfigDictionary(op);
  const std::optional<Attribute> along = config ? config->Find("reduction_dim") : std::nullopt;
  const std::vector<Attribute> functions = op.Get("called_computations").AsArray();
  Require(along && functions.size() == 1, "ApproxTopK needs a reduction_dim and a comparator");
  Value* x = op.operand(0);
  const int64_t dimension = DimensionOf(x->shape, *along);
  const int64_t k = op.result_shape().dims[DimensionOf(op.result_shape(), *along)];
  ir::Block comparator = CopyCaptures(op.ImportFunction(functions[0].AsString()));
  return ApproxTopK(op.builder(), op.operands(), dimension, k, std::move(comparator));
}

}  // namespace

Values ConvertCustomCall(SourceOp& op) {
  const std::string target(op.Get("call_target_name").AsString());
  if (OnlyPlacesItsOperands(target)) return op.operands();
  if (target == "SPMDFullToShardShape") return ConvertFullToShard(op);
  if (target == "SPMDShardToFullShape") return ConvertShardToFull(op);
  if (target == "xla.sdy.ShardingGroup")
    return op.result_shapes().empty() ? Values() : op.operands();
  if (target == "control_dep") return {};  // A hint for XLA's scheduler.
  if (target == "ragged_all_to_all") {
    if (const auto config = ConfigDictionary(op)) return ConvertRaggedAllToAll(op, *config);
  }
  if (target == "ApproxTopK") return ConvertApproxTopK(op);
  if (target == "TopK" || target == "mhlo.topk") return CreateTopK(op);
  if (target == "mhlo.tan") return CreateLike(op, Opcode::kTan, op.operands());
  if (auto results = CreateMathFunction(op, target, "tilerun.elementwise.")) return *results;
  if (target == "AllocateBuffer" || target == "CreateBuffer") {
    return {op.builder().Splat(op.result_shape(), 0)};
  }
  if (std::optional<Values> results = ConvertAsyncCall(op, target)) return *std::move(results);
  if (std::optional<Values> results = ConvertLapackCall(op, target)) return *std::move(results);
  RefuseForeignTarget(target, !op.Get("called_computations").AsArray().empty());

  const Attribute config = op.Get("backend_config");
  const bool is_string = config.kind() == Attribute::Kind::kString;
  ir::Attributes attributes = {
      {Attr::kCallTargetName, target},
      {Attr::kBackendConfig, std::string(is_string ? config.AsString() : "")},
      {Attr::kHasSideEffect, op.Get("has_side_effect").AsInt()}};
  if (const auto devices = DevicesOfCall(op)) attributes.Set(Attr::kSharding, devices->ToString());
  if (op.Get("api_version").AsInt() == kTypedFfiVersion || ConfigDictionary(op)) {
    return ConvertFfiCall(op, std::move(attributes));
  }
  const bool is_partitioned = ir::BuiltinNamed(target) == ir::Builtin::kCustomPartitioning;
  if (const auto rule = is_partitioned ? WrittenRule(op) : std::nullopt) {
    attributes.Set(Attr::kShardingRule, rule->SerializeAsString());
  }
  return CreateLike(op, Opcode::kCustomCall, op.operands(), std::move(attributes));
}

}  // namespace tilerun::frontend
