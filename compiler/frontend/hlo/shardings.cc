#include "compiler/frontend/hlo/shardings.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/frontend/expand/expansions.h"

namespace tilerun::hlo {
namespace {

using frontend::OrRefuse;
using spmd::Annotation;

constexpr int kTuple = 2;
constexpr int kUnknown = 5;

// What an instruction says about one of its arrays.
struct LeafSharding {
  std::optional<Sharding> sharding;
  std::optional<int64_t> group;  // Of arrays that are split alike.
};

wire::Sharding Parse(const std::string& bytes) {
  wire::Sharding sharding;
  Require(sharding.ParseFromString(bytes), "its sharding is not an OpSharding");
  return sharding;
}

LeafSharding ReadLeaf(const std::string& bytes) {
  const wire::Sharding given = Parse(bytes);
  LeafSharding leaf;
  if (given.type() != kUnknown) leaf.sharding = OrRefuse(Sharding::FromProto(bytes));
  if (given.is_in_group()) leaf.group = given.group();
  return leaf;
}

// One for each array, or none. A tuple's sharding is flat, however its shape nests.
std::vector<LeafSharding> ShardingsOf(const Instruction& instruction) {
  const size_t count = instruction.type.leaves.size();
  if (!instruction.fields.has_sharding() || count == 0) return {};
  const std::string& bytes = instruction.fields.sharding();
  const wire::Sharding whole = Parse(bytes);
  if (whole.type() != kTuple) return {count, ReadLeaf(bytes)};
  Require(std::cmp_equal(whole.members_size(), count), "it needs a sharding for each array");
  std::vector<LeafSharding> leaves;
  for (const std::string& member : whole.members()) leaves.push_back(ReadLeaf(member));
  return leaves;
}

// `outer` is the instruction whose array is whole.
ir::Values CreateBorder(SourceOp& op, const Instruction& outer, bool enters) {
  const int64_t count = op.devices().partition_count;
  if (count == 1) return op.operands();
  const std::vector<LeafSharding> leaves = ShardingsOf(outer);
  const std::optional<Sharding> sharding = leaves.size() == 1 ? leaves[0].sharding : std::nullopt;
  if (!sharding) Invalid("the whole array needs a sharding");
  const Annotation annotation = OrRefuse(Annotation::Of(*sharding, outer.type.leaves[0], count));
  return {frontend::CreateBorder(op.builder(), op.operand(0), op.result_shape(), annotation, enters,
                                 count)};
}

void AppendAnnotations(const Instruction& instruction, int64_t partition_count,
                       std::vector<std::string>& texts) {
  const std::vector<Shape>& shapes = instruction.type.leaves;
  std::vector<LeafSharding> leaves = ShardingsOf(instruction);
  leaves.resize(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    const std::optional<Sharding>& sharding = leaves[i].sharding;
    texts.push_back(sharding ? OrRefuse(Annotation::Of(*sharding, shapes[i], partition_count))
                                   .ToString(partition_count)
                             : "");
  }
}

// torch_xla marks an updated weight, but not the tuple that returns it. Left to the partitioner,
// such a result would be split only where that is even.
void KeepMarksOfFreeResults(const Instruction& root, int64_t partition_count,
                            std::vector<std::string>& results) {
  if (root.fields.opcode() == "call") {  // It wraps a program that has thousands of parameters.
    KeepMarksOfFreeResults(*root.callees.at(0)->root, partition_count, results);
  }
  if (root.fields.opcode() != "tuple") return;
  std::vector<std::string> marks;
  for (const Instruction* operand : root.operands) {
    if (frontend::UnspecifiedDims(operand->backend_config).empty()) {
      AppendAnnotations(*operand, partition_count, marks);
    } else {
      marks.resize(marks.size() + operand->type.leaves.size());
    }
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].empty()) results[i] = std::move(marks[i]);
  }
}

}  // namespace

void ApplySharding(SourceOp& op, ir::Values& results) {
  const int64_t count = op.devices().partition_count;
  for (size_t i = 0; const auto& [sharding, group] : ShardingsOf(op.instruction())) {
    ir::Value*& x = results[i++];
    if (group) frontend::AddToGroup(op.builder(), x, *group);
    if (!sharding) continue;
    Annotation annotation = OrRefuse(Annotation::Of(*sharding, x->shape, count));
    annotation.open_dims = frontend::UnspecifiedDims(op.instruction().backend_config);
    x = frontend::Constrain(op.builder(), x, annotation, count);
  }
}

void SetDevicesOfCall(const SourceOp& op, ir::Attributes& attributes) {
  if (op.devices().partition_count == 1 || !op.fields().has_sharding()) return;
  const std::string& bytes = op.fields().sharding();
  const wire::Sharding whole = Parse(bytes);
  const std::optional<Sharding> first =
      ReadLeaf(whole.members().empty() ? bytes : whole.members(0)).sharding;
  if (first &&
      (first->kind() == Sharding::Kind::kMaximal || first->kind() == Sharding::Kind::kManual)) {
    attributes.Set(ir::Attr::kSharding, first->ToString());
  }
}

ir::Values ConvertFullToShard(SourceOp& op) {
  return CreateBorder(op, op.producer(0), /*enters=*/true);
}

ir::Values ConvertShardToFull(SourceOp& op) {
  return CreateBorder(op, op.instruction(), /*enters=*/false);
}

void ReadSignatureShardings(const Computation& entry, const frontend::Devices& devices,
                            ir::Module& module) {
  for (const Instruction* parameter : entry.parameters) {
    AppendAnnotations(*parameter, devices.partition_count, module.parameter_shardings);
  }
  AppendAnnotations(*entry.root, devices.partition_count, module.result_shardings);
  frontend::ReplicateUnlessFree(devices.may_choose_parameter_sharding, module.parameter_shardings);
  frontend::ReplicateUnlessFree(devices.may_choose_result_sharding, module.result_shardings);
  KeepMarksOfFreeResults(*entry.root, devices.partition_count, module.result_shardings);
}

std::string WriteTupleSharding(std::span<const std::string> members) {
  wire::Sharding tuple;
  tuple.set_type(kTuple);
  for (const std::string& member : members) tuple.add_members(member);
  return tuple.SerializeAsString();
}

}  // namespace tilerun::hlo
