#include "compiler/spmd/block_partitioner.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>

#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/wide_combiner.h"
#include "compiler/passes/widen_sums.h"
#include "compiler/spmd/reshard.h"
#include "compiler/spmd/windowed_einsum.h"

namespace tilerun::spmd {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

Placement Replicated(const Value* value) { return Placement::Replicated(value->shape.rank()); }

// For a call that only one of the devices with the same data should make, the number of that one.
// A user's FFI handler runs on all of them unless it says otherwise.
std::optional<int64_t> SoleCaller(const Op& op, const DeviceScope& scope) {
  if (op.opcode != Opcode::kCustomCall) return std::nullopt;
  const Split replicas = scope.ReplicasOf({});
  if (replicas.is_whole()) return std::nullopt;
  if (op.attributes.Find(Attr::kSharding) != nullptr) {
    const Sharding sharding = Sharding::Parse(op.String(Attr::kSharding)).value();
    if (sharding.kind() != Sharding::Kind::kMaximal) return std::nullopt;
    return replicas.part(sharding.devices()[0] % scope.partition_count);
  }
  const bool is_ffi = op.attributes.Find(Attr::kFfiCall) != nullptr;
  return ir::HasSideEffect(op) && !is_ffi ? std::optional<int64_t>(0) : std::nullopt;
}

// A manual call with no results sees each device's shards, wherever they happen to be.
bool IsCallOnShards(const Op& op) {
  return op.opcode == Opcode::kCustomCall && op.results.empty() &&
         op.attributes.Find(Attr::kSharding) != nullptr &&
         op.String(Attr::kSharding) == Sharding::Manual().ToString();
}

// If devices share a sum of narrow floats, the op in f32, so that its parts meet before they round.
// Its operands are still the narrow ones.
std::unique_ptr<Op> WidenedIfShared(const Op& op, const Strategy& strategy) {
  const bool is_shared = op.opcode == Opcode::kScan
                             ? !strategy.results[0].dims[op.Int(Attr::kDimension)].is_whole()
                             : (op.opcode == Opcode::kReduce || op.opcode == Opcode::kScatter) &&
                                   !strategy.reduced.is_whole();
  std::optional<ir::Block> combiner = is_shared ? ir::Widened(op.regions[0]) : std::nullopt;
  if (!combiner) return nullptr;
  auto wide = std::make_unique<Op>();
  wide->opcode = op.opcode;
  wide->operands = op.operands;
  wide->attributes = op.attributes;
  wide->regions.push_back(*std::move(combiner));
  for (const auto& result : op.results)
    wide->AddResult(result->shape.WithType(ir::SummingType(result->shape.type)));
  return wide;
}

// How an array is placed on the two sides of a manual computation's border.
struct Border {
  Placement outer;
  Placement inner;
};

// Inside a manual part, padding would fall between the parts, so there is none.
Border BorderOf(const Placement& annotated, const Shape& part, const Split& axes) {
  Placement outer = {ManualSplits(annotated, axes), annotated.unreduced};
  Placement inner = {.unreduced = Without(annotated.unreduced, axes)};
  for (size_t d = 0; d < outer.dims.size(); ++d) {
    const Split rest = annotated.dims[d].After(outer.dims[d].count());
    inner.dims.push_back(outer.dims[d].is_whole() ? rest : EvenMajor(rest, part.dims[d]));
    outer.dims[d] = Then(outer.dims[d], inner.dims[d]);
  }
  return {std::move(outer), std::move(inner)};
}

// An op raises nothing where it is given a NaN. One NaN would also excuse a whole sum or product,
// so those get zeros.
void QuietPadding(ShardBuilder& builder, Opcode opcode, Sharded& x) {
  const ElementType type = x.shape.type;
  const bool is_float = IsFloat(RealType(type));
  if (!is_float && opcode != Opcode::kConvert) return;
  const bool takes_nan =
      ir::IsElementwise(opcode) || ir::KindOf(opcode) == ir::OpKind::kMatrixRoutine;
  for (int64_t d = 0; d < x.shape.rank(); ++d) {
    x.local = builder.FillPadding(x, d, builder.Splat({type, {}}, is_float && takes_nan ? NAN : 0));
  }
}

}  // namespace

void BlockPartitioner::Run(const ir::Block& block, std::span<const Placement> results) {
  for (const auto& argument : block.arguments) {
    const Placement& placement = graph_.PlacementOf(argument.get());
    Set(argument.get(), out_.AddArgument(placement.ShardShape(argument->shape)), placement);
  }
  AddOps(block.ops);
  for (size_t i = 0; i < results.size(); ++i) {
    const Op* producer = block.results[i]->producer;
    builder_.set_location(producer == nullptr ? nullptr : producer->location);
    out_.results.push_back(Get(block.results[i], results[i]));
  }
}

Value* BlockPartitioner::Find(const Value* value, const Placement& placement) const {
  for (const auto& [known, local] : shards_.at(value)) {
    if (known == placement) return local;
  }
  return nullptr;
}

Value* BlockPartitioner::Get(const Value* value, const Placement& placement) {
  if (Value* local = Find(value, placement)) return local;
  auto& shards = shards_.at(value);
  Value* moved = Reshard(builder_, {shards[0].second, value->shape, shards[0].first}, placement);
  shards.emplace_back(placement, moved);
  return moved;
}

void BlockPartitioner::Set(const Value* value, Value* local, const Placement& placement,
                           Opcode combiner) {
  const Placement& wanted = graph_.PlacementOf(value);
  Sharded x = {local, value->shape.WithType(local->shape.type), placement};
  if (combiner != Opcode::kAdd) {
    x.local = Reshard(builder_, x, {wanted.dims}, combiner);
    x.placement = {wanted.dims};
  }
  shards_[value] = {{wanted, builder_.Convert(Reshard(builder_, x, wanted), value->shape.type)}};
}

std::vector<Placement> BlockPartitioner::PlacementsOf(const Values& values) const {
  std::vector<Placement> placements;
  placements.reserve(values.size());
  for (const Value* value : values) placements.push_back(graph_.PlacementOf(value));
  return placements;
}

void BlockPartitioner::AddOps(Ops ops) {
  for (size_t i = 0; i < ops.size(); ++i) {
    const Op& op = *ops[i];
    builder_.set_location(op.location);
    if (ir::IsLoopOrCase(op.opcode) || op.opcode == Opcode::kOptimizationBarrier) {
      AddControlFlow(op);
    } else if (op.opcode == Opcode::kManualComputation) {
      AddManualComputation(op);
    } else if (op.opcode == Opcode::kShardingConstraint) {
      const Placement& placement = graph_.PlacementOf(op.result());
      Set(op.result(), Get(op.operands[0], placement), placement);
    } else if (IsCallOnShards(op)) {
      AddCallOnShards(op);
    } else if (SoleCaller(op, builder_.scope())) {
      i += AddCallsOfOneDevice(ops.subspan(i)) - 1;
    } else if (op.opcode != Opcode::kShardingGroup) {
      AddPlainOp(op);
    }
  }
}

void BlockPartitioner::AddPlainOp(const Op& op) {
  const FactorRule rule = RuleOf(op);
  const std::vector<Placement> operands = PlacementsOf(op.operands);
  Strategy strategy = ChooseStrategy(op, rule, operands, PlacementsOf(ir::ResultsOf(op)),
                                     builder_.scope(), [&](size_t i, const Placement& placement) {
                                       return Find(op.operands[i], placement) != nullptr;
                                     });
  const std::unique_ptr<Op> wide = WidenedIfShared(op, strategy);
  ShardedOp sharded = {.op = wide != nullptr ? *wide : op,
                       .rule = rule,
                       .options = options_,
                       .builder = builder_,
                       .strategy = std::move(strategy),
                       .attributes = op.attributes};
  std::optional<Ring> ring;
  if (op.opcode == Opcode::kDotGeneral)
    ring = FindRing(op, operands, sharded.strategy, builder_.scope(), options_);
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Placement& placement =
        ring && ring->operand == i ? ring->placement : sharded.strategy.operands[i];
    Value* local = Get(op.operands[i], placement);
    if (wide != nullptr) local = passes::WidenForSum(builder_, local);
    sharded.operands.push_back({local, op.operand_shape(i).WithType(local->shape.type), placement});
    if (builder_.scope().quiets_padding) QuietPadding(builder_, op.opcode, sharded.operands.back());
  }
  const Values results = ring ? MultiplyAroundRing(sharded, *ring) : ComputeOnShards(sharded);
  for (size_t i = 0; i < results.size(); ++i) {
    Set(op.result(i), results[i], sharded.strategy.results[i], sharded.combiner);
  }
}

// Also for a barrier, whose operands are like the carries of a loop.
void BlockPartitioner::AddControlFlow(const Op& op) {
  const std::vector<Placement> results = PlacementsOf(ir::ResultsOf(op));
  const bool is_case = op.opcode == Opcode::kCase;
  Values operands;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const Value* operand = op.operands[i];
    const bool is_carry = !is_case && i < results.size();
    operands.push_back(Get(operand, is_carry ? results[i] : graph_.PlacementOf(operand)));
  }
  if (is_case) operands[0] = Get(op.operands[0], {});
  Op* copy = builder_.Create(op.opcode, std::move(operands), {}, op.attributes);
  copy->regions.resize(op.regions.size());
  const std::vector<Placement> condition(1);
  for (size_t i = 0; i < op.regions.size(); ++i) {
    BlockPartitioner(graph_, options_, builder_.scope(), copy->regions[i])
        .Run(op.regions[i], !is_case && i == 0 ? condition : results);
  }
  for (const auto& result : op.results) {
    const Placement& placement = results[result->index];
    Set(result.get(), copy->AddResult(placement.ShardShape(result->shape)), placement);
  }
}

void BlockPartitioner::AddManualComputation(const Op& op) {
  const ShardingGraph::Manual& manual = graph_.manuals.at(&op);
  const ir::Block& body = op.regions[0];
  DeviceScope scope = builder_.scope();
  scope.manual = Then(scope.manual, manual.axes);
  BlockPartitioner inside(graph_, options_, std::move(scope), out_);
  inside.builder_.set_location(op.location);
  for (const auto& argument : body.arguments) {
    const Border border = BorderOf(graph_.PlacementOf(manual.operands[argument->index]),
                                   argument->shape, manual.axes);
    inside.Set(argument.get(), Get(op.operands[argument->index], border.outer), border.inner);
  }
  inside.AddOps(body.ops);
  for (const auto& result : op.results) {
    const Value* part = body.results[result->index];
    const Border border = BorderOf(graph_.PlacementOf(result.get()), part->shape, manual.axes);
    Set(result.get(), inside.Get(part, border.inner), border.outer);
  }
}

// It is told their shardings, as a tuple in `in_shardings`.
void BlockPartitioner::AddCallOnShards(const Op& op) {
  Values operands;
  std::vector<Sharding> shardings;
  for (const Value* operand : op.operands) {
    const Placement placement = {graph_.PlacementOf(operand).dims};
    operands.push_back(Get(operand, placement));
    shardings.push_back(placement.ToSharding(builder_.scope().partition_count));
  }
  ir::Attributes attributes = op.attributes;
  attributes.Set(Attr::kInShardings, Sharding::Tuple(std::move(shardings)).ToString());
  builder_.Create(Opcode::kCustomCall, std::move(operands), {}, std::move(attributes));
}

// The halves of a callback follow each other, and share one branch. Returns how many ops it took.
size_t BlockPartitioner::AddCallsOfOneDevice(Ops ops) {
  const DeviceScope& scope = builder_.scope();
  const int64_t caller = SoleCaller(*ops[0], scope).value();
  const Split replicas = scope.ReplicasOf({});
  const Split from_caller(replicas.count(), scope.partition_count, [&](int64_t device) {
    return (replicas.part(device) - caller + replicas.count()) % replicas.count();
  });
  Values operands = {builder_.Convert(builder_.Offset(from_caller, 1), ElementType::kS32)};
  Values results;
  std::vector<ir::Block> branches(2);  // All but the caller take the last.
  size_t count = 0;
  for (; count < ops.size() && results.empty() && SoleCaller(*ops[count], scope) == caller;
       ++count) {
    const Op& call = *ops[count];
    Values arguments;
    for (const Value* operand : call.operands) {
      operands.push_back(Get(operand, Replicated(operand)));
      arguments.push_back(branches[0].AddArgument(operand->shape));
      branches[1].AddArgument(operand->shape);
    }
    branches[0].results =
        ir::ResultsOf(*ir::Builder(branches[0]).Clone(call, std::move(arguments)));
    results = ir::ResultsOf(call);
  }
  for (const Value* result : results) {
    branches[1].results.push_back(
        ir::Builder(branches[1]).CreateOne(Opcode::kUndefined, {}, result->shape));
  }
  Op* choice = builder_.Create(Opcode::kCase, std::move(operands), ir::ShapesOf(results));
  choice->regions = std::move(branches);
  for (const Value* result : results) {
    Value* local = choice->result(result->index);
    if (result->shape.byte_size() > 0) local = builder_.BroadcastFromFirst(local, {from_caller});
    Set(result, local, Replicated(result));
  }
  return count;
}

}  // namespace tilerun::spmd
