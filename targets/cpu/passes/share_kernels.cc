#include <algorithm>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/serialize.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;

constexpr size_t kLeastSharers = 3;

// Integer constants are left in, since they shape the code: shifts, divisors, offsets.
bool IsFloatConstant(const Op& op) {
  return op.opcode == Opcode::kConstant && IsFloat(op.shape().type);
}

std::string WithoutFloatConstants(const ir::Block& region) {
  proto::Block form = ir::ToProto(region);
  for (int i = 0; i < form.ops_size(); ++i) {
    if (IsFloatConstant(*region.ops[i])) form.mutable_ops(i)->clear_attributes();
  }
  return form.SerializeAsString();
}

// Whether each op of the fusions, which have one form, is a constant that differs among them.
std::vector<bool> DifferingConstants(const std::vector<const Op*>& fusions) {
  std::vector<bool> differs;
  for (const auto& op : fusions[0]->regions[0].ops) {
    differs.push_back(IsFloatConstant(*op) && std::ranges::any_of(fusions, [&](const Op* other) {
                        return other->regions[0].ops[differs.size()]->literal() != op->literal();
                      }));
  }
  return differs;
}

}  // namespace

void ShareKernels(ir::Block& main) {
  absl::flat_hash_map<std::string, std::vector<const Op*>> by_form;
  for (const auto& op : main.ops) {
    // A fusion that computes from constants alone may be a fill, which needs no kernel.
    if (op->opcode != Opcode::kFusion || op->operands.empty()) continue;
    by_form[WithoutFloatConstants(op->regions[0])].push_back(op.get());
  }
  absl::flat_hash_map<const Op*, std::vector<bool>> passed_in;
  for (const auto& [form, fusions] : by_form) {
    if (fusions.size() < kLeastSharers) continue;
    const std::vector<bool> differs = DifferingConstants(fusions);
    for (const Op* fusion : fusions) passed_in[fusion] = differs;
  }

  ir::RewriteBlock(main, [&](Op& fusion, ir::Builder& outside) -> ir::Replacement {
    const auto found = passed_in.find(&fusion);
    if (found == passed_in.end()) return {};
    size_t position = 0;
    ir::RewriteBlock(fusion.regions[0], [&](Op& op, ir::Builder&) -> ir::Replacement {
      if (!found->second[position++]) return {};
      fusion.operands.push_back(outside.Constant(op.literal()));
      return ir::ReplaceWith(fusion.regions[0].AddArgument(op.shape()));
    });
    return {};
  });
}

}  // namespace tilerun::cpu
