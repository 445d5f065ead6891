// Ops that involve other devices. StableHLO has four ways to number those; the IR has one.

#include <algorithm>
#include <utility>

#include "compiler/frontend/expand/captures.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/frontend/mlir/mesh_groups.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

Numbering NumberingOf(const SourceOp& op) {
  const std::optional<Attribute> is_global = op.Find("use_global_device_ids");
  return frontend::NumberingOf(op.Get("channel_id").AsInt(),
                               is_global ? std::optional(is_global->AsInt() != 0) : std::nullopt);
}

int64_t ReadGroups(SourceOp& op, const Attribute& groups, Numbering numbering,
                   ir::Attributes& attributes) {
  const Devices& devices = op.devices();
  GroupTable table;
  if (groups.kind() == Attribute::Kind::kTensor) {
    table.numbers = groups.AsInts();
    if (!table.numbers.empty()) {
      const Shape shape = groups.AsTensor().shape;
      Require(shape.rank() == 2, "replica_groups must have two dimensions");
      table.row_size = shape.dims[1];
    }
  } else if (devices.count() > 1) {
    table = MeshGroups(groups, op.sdy(), NumberCount(numbering, devices));
  }
  return SetGroups(std::move(table.numbers), table.row_size, numbering, devices, attributes);
}

ir::Attributes GroupsOf(SourceOp& op) {
  ir::Attributes attributes;
  ReadGroups(op, op.Get("replica_groups"), NumberingOf(op), attributes);
  return attributes;
}

bool IsAlone(const ir::Attributes& groups) {
  return std::get<int64_t>(*groups.Find(Attr::kGroupSize)) == 1;
}

// The operands that have a result, in its type: a reduction may widen them.
Values WidenedOperands(SourceOp& op) {
  Values operands;
  for (const Shape& shape : op.result_shapes()) {
    operands.push_back(op.builder().Convert(op.operand(operands.size()), shape.type));
  }
  return operands;
}

// This device's place in its group, as an s32.
Value* PlaceInGroup(ir::Builder& builder, const ir::Attributes& groups) {
  const Dims& members = std::get<Dims>(*groups.Find(Attr::kReplicaGroups));
  const int64_t size = std::get<int64_t>(*groups.Find(Attr::kGroupSize));
  if (ir::Contains(members, -1)) Unsupported("the groups must be of one size");
  std::vector<int32_t> places(members.size());
  for (int64_t i = 0; i < std::ssize(members); ++i) {
    At(places, members[i]) = static_cast<int32_t>(i % size);
  }
  const Shape shape{ElementType::kS32, {std::ssize(places)}};
  Value* table = builder.Constant(Literal::FromBytes(shape, std::as_bytes(std::span(places))));
  Value* id = builder.CreateOne(Opcode::kDeviceId, {}, {ElementType::kU32, {}});
  return builder.Reshape(builder.CreateOne(Opcode::kDynamicSlice, {table, id}, shape.WithDims({1}),
                                           {{Attr::kSliceSizes, Dims{1}}}),
                         {});
}

// For each result, whether this device is the root of its group.
Values FindRoots(SourceOp& op, const ir::Attributes& groups) {
  ir::Builder& builder = op.builder();
  const int64_t count = std::ssize(op.result_shapes());
  const Shape shape{ElementType::kS32, {count}};
  Value* roots =
      op.Get("has_dynamic_root").AsInt() != 0 ? op.operand(count) : builder.IntegerSplat(shape, 0);
  Require(roots->shape == shape, "it needs one i32 root for each operand");
  Value* place = PlaceInGroup(builder, groups);
  Values is_root;
  for (int64_t i = 0; i < count; ++i) {
    Value* root = builder.Reshape(builder.SliceInDim(roots, 0, i, i + 1), {});
    is_root.push_back(builder.Compare(ir::Direction::kEq, place, root));
  }
  return is_root;
}

// The others add no bits, so NaNs and signs of zero arrive as they are.
Value* BroadcastFromRoot(ir::Builder& builder, Value* x, Value* is_root,
                         const ir::Attributes& groups) {
  using enum ElementType;
  const ElementType type = x->shape.type;
  const auto broadcast = [&](Value* part) {
    return BroadcastFromRoot(builder, part, is_root, groups);
  };
  if (IsComplex(type)) {
    Value* real = broadcast(builder.Unary(Opcode::kReal, x));
    return builder.Binary(Opcode::kComplex, real, broadcast(builder.Unary(Opcode::kImag, x)));
  }
  if (IsFloat(type)) {
    for (const ElementType bits : {kU8, kU16, kU32, kU64}) {
      if (BitWidth(bits) != BitWidth(type)) continue;
      return builder.Bitcast(broadcast(builder.Bitcast(x, bits)), type);
    }
    return builder.Convert(broadcast(builder.Convert(x, kF16)), type);
  }
  Value* own = builder.Select(is_root, x, builder.Splat(x->shape, 0));
  Value* result = builder.CreateOne(Opcode::kAllReduce, {own}, x->shape, groups);
  result->producer->regions.push_back(ir::BinaryRegion(Opcode::kOr, type));
  return result;
}

Dims PairsOf(const SourceOp& op) {
  return DevicePairs(op.Get("source_target_pairs").AsInts(), NumberingOf(op), op.devices());
}

}  // namespace

Values ConvertCollective(SourceOp& op) {
  const Opcode opcode = op.info().opcode.value();
  Values operands = WidenedOperands(op);
  ir::Attributes attributes = GroupsOf(op);
  if (IsAlone(attributes)) return operands;
  for (const auto& [name, attr] : {std::pair("all_gather_dim", Attr::kDimension),
                                   {"scatter_dimension", Attr::kDimension},
                                   {"split_dimension", Attr::kSplitDimension},
                                   {"concat_dimension", Attr::kConcatDimension}}) {
    if (const std::optional<Attribute> found = op.Find(name)) attributes.Set(attr, found->AsInt());
  }
  std::vector<ir::Block> regions;
  if (op.region_count() > 0) regions.push_back(CopyCaptures(op.ImportRegion(0)));
  return CreateLike(op, opcode, std::move(operands), std::move(attributes), std::move(regions));
}

Values ConvertCollectiveBroadcast(SourceOp& op) {
  if (op.Get("has_dynamic_root").AsInt() == 0) return ConvertCollective(op);
  Values results = WidenedOperands(op);
  const ir::Attributes groups = GroupsOf(op);
  if (IsAlone(groups)) return results;
  const Values is_root = FindRoots(op, groups);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = BroadcastFromRoot(op.builder(), results[i], is_root[i], groups);
  }
  return results;
}

// All but the root get zeros.
Values ConvertCollectiveReduce(SourceOp& op) {
  Values operands = WidenedOperands(op);
  const ir::Attributes groups = GroupsOf(op);
  if (IsAlone(groups)) return operands;
  const Values is_root = FindRoots(op, groups);
  std::vector<ir::Block> regions;
  regions.push_back(CopyCaptures(op.ImportRegion(0)));
  Values results =
      CreateLike(op, Opcode::kAllReduce, std::move(operands), groups, std::move(regions));
  ir::Builder& builder = op.builder();
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = builder.Select(is_root[i], results[i], builder.Splat(results[i]->shape, 0));
  }
  return results;
}

Values ConvertCollectivePermute(SourceOp& op) {
  return {Permute(op.builder(), op.operand(0), PairsOf(op), op.devices())};
}

Values ConvertPartitionId(SourceOp& op) { return {PartitionId(op.builder(), op.devices())}; }

Values ConvertReplicaId(SourceOp& op) { return {ReplicaId(op.builder(), op.devices())}; }

Values ConvertRaggedAllToAll(SourceOp& op, const Attribute& config) {
  const std::optional<Attribute> groups = config.Find("replica_groups");
  if (!groups) Invalid("ragged_all_to_all needs replica_groups");
  ir::Attributes attributes;
  ReadGroups(op, *groups, config.Find("channel_id") ? Numbering::kPartitions : Numbering::kReplicas,
             attributes);
  return CreateLike(op, Opcode::kRaggedAllToAll, op.operands(), std::move(attributes));
}

Values ConvertSendOrRecv(SourceOp& op) {
  if (op.Get("is_host_transfer").AsInt() != 0) Unsupported("host transfers are not supported");
  return CreateLike(
      op, op.info().opcode.value(), op.operands(),
      {{Attr::kChannelId, op.Get("channel_id").AsInt()}, {Attr::kSourceTargetPairs, PairsOf(op)}});
}

}  // namespace tilerun::frontend
