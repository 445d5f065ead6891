#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "targets/cpu/passes/fusion_groups.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/passes/redirect.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// Its operands are still the values of the unfused block.
std::unique_ptr<Op> MakeFusion(const FusionGroup& group) {
  const Op& root = *group.ops[0];
  auto fusion = std::make_unique<Op>();
  fusion->opcode = Opcode::kFusion;
  fusion->location = root.location;
  ir::Block& region = fusion->regions.emplace_back();
  const auto pass_in = [&](Value* value) {
    fusion->operands.push_back(value);
    return region.AddArgument(value->shape);
  };

  absl::flat_hash_map<const Value*, Value*> inside;
  for (const Op* op : std::views::reverse(group.ops)) {
    // An array that the root updates has an argument of its own, whatever else reads it.
    const size_t updated = ir::UpdatedArrayCount(*op);
    ir::Values operands;
    for (Value* operand : op->operands) {
      if (operands.size() >= updated && !inside.contains(operand))
        inside[operand] = pass_in(operand);
      operands.push_back(operands.size() < updated ? pass_in(operand) : inside.at(operand));
    }
    const Op* copy = ir::Builder(region).Clone(*op, std::move(operands));
    for (const auto& result : op->results) inside[result.get()] = copy->result(result->index);
  }
  for (const Value* result : group.results) {
    region.results.push_back(inside.at(result));
    fusion->AddResult(result->shape);
  }
  return fusion;
}

void FuseIn(ir::Block& block, const CpuMachine& machine) {
  absl::flat_hash_map<const Op*, std::unique_ptr<Op>> fusions;  // By root.
  Redirections stored;
  for (const FusionGroup& group : ChooseFusionGroups(block, machine)) {
    const Op& fusion = *(fusions[group.ops[0]] = MakeFusion(group));
    for (const auto& result : fusion.results) stored[group.results[result->index]] = result.get();
  }
  // Fusions trade places with their roots. The other fused ops are left with no user.
  for (std::unique_ptr<Op>& op : block.ops) {
    if (const auto fusion = fusions.find(op.get()); fusion != fusions.end())
      op.swap(fusion->second);
  }
  Redirect(block, stored);
  ir::RemoveDeadOps(block);
}

}  // namespace

void Fuse(ir::Block& main, const CpuMachine& machine) {
  ir::ForEachArrayBlock(main, [&](ir::Block& block) { FuseIn(block, machine); });
}

}  // namespace tilerun::cpu
