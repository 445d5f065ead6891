// Ops that involve other devices.

#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/hlo/converters.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/sharding.h"

namespace tilerun::hlo {

using frontend::Numbering;
using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

Value* UnusedContext(SourceOp& op) { return op.builder().IntegerSplat({ElementType::kU32, {}}, 0); }

Numbering NumberingOf(const SourceOp& op) {
  if (op.fields().channel_id() <= 0) return Numbering::kReplicas;
  const Opcode opcode = op.instruction().info->opcode;
  if (opcode != Opcode::kAllGather && opcode != Opcode::kAllReduce &&
      opcode != Opcode::kReduceScatter) {
    return Numbering::kPartitions;
  }
  return op.fields().use_global_device_ids() ? Numbering::kDevices : Numbering::kWholeReplicas;
}

// Sets replica_groups and group_size, and returns the latter.
int64_t SetGroups(const SourceOp& op, ir::Attributes& attributes) {
  const wire::Instruction& fields = op.fields();
  if (fields.has_mesh_groups()) Unsupported("groups given by the axes of a mesh are not supported");
  Dims numbers;
  int64_t size = fields.iota_groups().group_size();
  if (fields.has_iota_groups()) {
    const auto& iota = fields.iota_groups();
    numbers =
        frontend::OrRefuse(Sharding::IotaOrder(ToDims(iota.sizes()), ToDims(iota.permutation())));
  }
  for (const auto& group :
       fields.has_listed_groups() ? fields.listed_groups().groups() : fields.replica_groups()) {
    if (!numbers.empty() && group.ids_size() != size) {
      Unsupported("groups of different sizes are not supported");
    }
    size = group.ids_size();
    numbers.insert(numbers.end(), group.ids().begin(), group.ids().end());
  }
  Require(numbers.empty() || (size > 0 && std::ssize(numbers) % size == 0),
          "the groups must have one size");
  return frontend::SetGroups(std::move(numbers), size, NumberingOf(op), op.devices(), attributes);
}

// Without a dimension, operand i goes to member i of the group, and result i comes from it.
Values ExchangeWholeArrays(SourceOp& op, ir::Attributes attributes) {
  ir::Builder& builder = op.builder();
  const Shape shape = op.operand(0)->shape;
  Values rows = op.operands();
  Require(Shape{shape.type, {std::ssize(rows), shape.element_count()}}.Validate().ok(),
          "the operands are too large");
  for (Value*& row : rows) {
    Require(row->shape == shape, "the operands must have one shape");
    row = builder.Reshape(row, {1, shape.element_count()});
  }
  Value* all = builder.Concatenate(rows, 0);
  all = builder.CreateOne(Opcode::kAllToAll, {all}, all->shape, std::move(attributes));
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    rows[i] = builder.Reshape(builder.SliceInDim(all, 0, i, i + 1), shape.dims);
  }
  return rows;
}

// The pairs come as text, such as "{{0,1},{1,2}}".
ir::Attributes ChannelAttributes(const SourceOp& op) {
  if (op.fields().is_host_transfer()) Unsupported("host transfers are not supported");
  const std::string text(op.FrontendAttribute("_xla_send_recv_source_target_pairs").value_or(""));
  Dims numbers;
  for (const auto word : absl::StrSplit(text, absl::ByAnyChar("{}, \""), absl::SkipEmpty())) {
    Require(absl::SimpleAtoi(word, &numbers.emplace_back()), "its pairs are not numbers");
  }
  Require(!numbers.empty(), "it needs the attribute _xla_send_recv_source_target_pairs");
  return {
      {Attr::kChannelId, op.fields().channel_id()},
      {Attr::kSourceTargetPairs, frontend::DevicePairs(numbers, NumberingOf(op), op.devices())}};
}

// A send or a recv returns its array, a context that we do not need, and a token.
const Values& StartedTransfer(const SourceOp& op) {
  Require(op.leaves_of(0).size() == 3, "its operand must be a send or a recv of one array");
  return op.leaves_of(0);
}

}  // namespace

Values ConvertCollective(SourceOp& op) {
  if (op.fields().has_dynamic_root()) {
    Unsupported("a root that is chosen at run time is not supported");
  }
  ir::Attributes attributes;
  if (SetGroups(op, attributes) == 1) return op.operands();
  const Opcode opcode = op.instruction().info->opcode;
  if (opcode == Opcode::kAllGather || opcode == Opcode::kReduceScatter) {
    attributes.Set(Attr::kDimension, op.only_dimension());
  }
  return op.Create(opcode, op.operands(), std::move(attributes), ImportCallees(op));
}

Values ConvertAllToAll(SourceOp& op) {
  ir::Attributes attributes;
  if (SetGroups(op, attributes) == 1) return op.operands();
  const bool splits = !op.fields().dimensions().empty();
  for (const Attr attr : {Attr::kSplitDimension, Attr::kConcatDimension}) {
    attributes.Set(attr, splits ? op.only_dimension() : 0);
  }
  return splits ? op.Create(Opcode::kAllToAll, op.operands(), std::move(attributes))
                : ExchangeWholeArrays(op, std::move(attributes));
}

Values ConvertRaggedAllToAll(SourceOp& op) {
  ir::Attributes attributes;
  SetGroups(op, attributes);
  return op.Create(Opcode::kRaggedAllToAll, op.operands(), std::move(attributes));
}

Values ConvertCollectivePermute(SourceOp& op) {
  if (!op.fields().dynamic_slice_sizes().empty()) Unsupported("its in-place form is not supported");
  Dims numbers;
  for (const wire::Instruction::Pair& pair : op.fields().source_target_pairs()) {
    numbers.insert(numbers.end(), {pair.source(), pair.target()});
  }
  const Dims pairs = frontend::DevicePairs(numbers, NumberingOf(op), op.devices());
  Values arrays = op.operands();
  for (Value*& x : arrays) x = frontend::Permute(op.builder(), x, pairs, op.devices());
  return arrays;
}

Values ConvertPartitionId(SourceOp& op) {
  return {frontend::PartitionId(op.builder(), op.devices())};
}

Values ConvertReplicaId(SourceOp& op) { return {frontend::ReplicaId(op.builder(), op.devices())}; }

Values ConvertSend(SourceOp& op) {
  ir::Attributes attributes = ChannelAttributes(op);
  Value* token = op.builder().CreateOne(Opcode::kSend, op.operands(), op.operand(1)->shape,
                                        std::move(attributes));
  return {op.operand(0), UnusedContext(op), token};
}

Values ConvertRecv(SourceOp& op) {
  ir::Attributes attributes = ChannelAttributes(op);
  const Shape shapes[] = {op.result_shape(), op.operand(0)->shape};
  const ir::Op* recv =
      op.builder().Create(Opcode::kRecv, op.operands(), shapes, std::move(attributes));
  return {recv->result(0), UnusedContext(op), recv->result(1)};
}

Values ConvertSendDone(SourceOp& op) { return {StartedTransfer(op)[2]}; }

Values ConvertRecvDone(SourceOp& op) { return {StartedTransfer(op)[0], StartedTransfer(op)[2]}; }

}  // namespace tilerun::hlo
