#include <algorithm>
#include <ranges>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/uses.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// A pass over this much takes several times as long as a branch that was not foreseen.
constexpr ir::Threshold<int64_t> kLeastBytes(4 << 10);

// The carries that stay as they are if one scalar has a certain value.
struct Group {
  Value* flag;
  int changed_operand;  // Of their selects.
  std::vector<int> carries;
};

std::vector<Group> GroupsOf(const ir::Block& body) {
  const ir::Uses uses(body);
  std::vector<Group> groups;
  for (int carry = 0; carry < std::ssize(body.results); ++carry) {
    const Value* next = body.results[carry];
    const Op* select = ir::ProducerIf(next, Opcode::kSelect);
    if (select == nullptr || next->shape.byte_size() < kLeastBytes || uses.Count(next) > 1)
      continue;
    const Op* broadcast = ir::ProducerIf(select->operands[0], Opcode::kBroadcastInDim);
    const int changed = select->operands[2] == body.argument(carry) ? 1 : 2;
    if (broadcast == nullptr || broadcast->operand_shape(0).rank() > 0 ||
        select->operands[3 - changed] != body.argument(carry)) {
      continue;
    }
    auto group = std::ranges::find_if(groups, [&](const Group& each) {
      return each.flag == broadcast->operands[0] && each.changed_operand == changed;
    });
    if (group == groups.end()) group = groups.insert(group, {broadcast->operands[0], changed});
    group->carries.push_back(carry);
  }
  return groups;
}

// Whether the op would have to store what a kernel could otherwise read through it.
bool ReadsInAnotherOrder(const Op& op) {
  using enum ir::OpKind;
  const ir::OpKind kind = ir::KindOf(op.opcode);
  return (kind == kView || kind == kAssembly || kind == kLookup) && op.opcode != Opcode::kReshape &&
         op.shape().byte_size() >= kLeastBytes;
}

// The elementwise work for `values` alone moves to the branch that changes the carries.
void Branch(ir::Block& body, const Group& group) {
  ir::Values values;
  for (const int carry : group.carries)
    values.push_back(body.results[carry]->producer->operands[group.changed_operand]);
  const ir::Uses uses(body);
  absl::flat_hash_map<const Value*, int> uses_inside;
  for (const Value* value : values) ++uses_inside[value];
  std::vector<const Op*> moved;
  for (const auto& op : std::views::reverse(body.ops)) {
    if (op->results.size() != 1 || !uses_inside.contains(op->result())) continue;
    const bool is_copied = op->opcode == Opcode::kBroadcastInDim || op->opcode == Opcode::kIota ||
                           (op->opcode == Opcode::kConstant && op->shape().rank() == 0);
    if (!is_copied && ReadsInAnotherOrder(*op)) return;
    if (!is_copied &&
        (!ir::IsElementwise(op->opcode) || uses_inside[op->result()] < uses.Count(op->result()))) {
      continue;
    }
    moved.push_back(op.get());
    for (const Value* operand : op->operands) ++uses_inside[operand];
  }

  ir::Builder b(body, body.results[group.carries[0]]->producer->location);
  Value* changes = group.changed_operand == 1 ? group.flag : b.Unary(Opcode::kNot, group.flag);
  Op& choice =
      *b.Create(Opcode::kCase, {b.Convert(changes, ElementType::kS32)}, ir::ShapesOf(values));
  choice.regions.resize(2);
  ir::Block& keeping = choice.regions[0];
  ir::Block& changing = choice.regions[1];
  absl::flat_hash_map<const Value*, Value*> copies;
  const auto inside = [&](ir::Values outside) {
    for (Value*& value : outside) {
      if (!copies.contains(value)) {
        choice.operands.push_back(value);
        keeping.AddArgument(value->shape);
        copies[value] = changing.AddArgument(value->shape);
      }
      value = copies[value];
    }
    return outside;
  };
  for (const int carry : group.carries) {
    const int argument = inside({body.argument(carry)})[0]->index;
    keeping.results.push_back(keeping.argument(argument));
    body.results[carry] = choice.result(keeping.results.size() - 1);
  }
  for (const Op* op : std::views::reverse(moved)) {
    Value* copy = ir::Builder(changing).Clone(*op, inside(op->operands))->result();
    copies[op->result()] = copy;
  }
  changing.results = inside(values);
  ir::RemoveDeadOps(body);
}

}  // namespace

void BranchOnSelects(ir::Block& main) {
  ir::RewriteAll(main, [](Op& op, ir::Builder&) -> ir::Replacement {
    if (op.opcode != Opcode::kWhile) return {};
    for (const Group& group : GroupsOf(op.regions[1])) Branch(op.regions[1], group);
    return {};
  });
}

}  // namespace tilerun::passes
