#include "compiler/frontend/expand/captures.h"

#include <iterator>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/frontend/expand/refusal.h"
#include "compiler/ir/builder.h"

namespace tilerun::frontend {
namespace {

using Substitution = absl::flat_hash_map<const ir::Value*, ir::Value*>;

// The outside values that `region` uses, in the order of their first uses.
ir::Values CapturesOf(const ir::Block& region) {
  absl::flat_hash_set<const ir::Value*> seen;
  ir::Values captures;
  const auto use = [&](const ir::Values& values) {
    for (ir::Value* value : values) {
      if (seen.insert(value).second) captures.push_back(value);
    }
  };
  for (const auto& argument : region.arguments) seen.insert(argument.get());
  for (const auto& op : region.ops) {
    use(op->operands);
    for (const auto& result : op->results) seen.insert(result.get());
  }
  use(region.results);
  return captures;
}

ir::Values Substituted(ir::Values values, const Substitution& substitution) {
  for (ir::Value*& value : values) {
    if (const auto found = substitution.find(value); found != substitution.end())
      value = found->second;
  }
  return values;
}

// Copies the ops that compute `value` to the end of `block`. The chain may be long, so this does
// not recurse.
void CopyProducers(ir::Value* value, ir::Block& block, Substitution& copies) {
  ir::Values pending = {value};
  while (!pending.empty()) {
    if (copies.contains(pending.back())) {
      pending.pop_back();
      continue;
    }
    const ir::Op* producer = pending.back()->producer;
    if (producer == nullptr || ir::HasSideEffect(*producer)) {
      Unsupported("its region uses an outside value that is not a constant");
    }
    const size_t waiting = pending.size();
    for (ir::Value* operand : producer->operands) {
      if (!copies.contains(operand)) pending.push_back(operand);
    }
    if (pending.size() > waiting) continue;
    const ir::Op* copy =
        ir::Builder(block).Clone(*producer, Substituted(producer->operands, copies));
    for (const auto& result : producer->results) copies[result.get()] = copy->result(result->index);
  }
}

// Makes `region` use `substitution`, and its own copies of the other `captures`.
void Close(ir::Block& region, const ir::Values& captures, Substitution substitution) {
  if (captures.empty()) return;
  std::vector<std::unique_ptr<ir::Op>> own_ops = std::exchange(region.ops, {});
  for (ir::Value* capture : captures) CopyProducers(capture, region, substitution);
  for (std::unique_ptr<ir::Op>& op : own_ops) {
    op->operands = Substituted(std::move(op->operands), substitution);
    region.ops.push_back(std::move(op));
  }
  region.results = Substituted(std::move(region.results), substitution);
}

bool IsSplatConstant(const ir::Value* value) {
  const ir::Op* broadcast = ir::ProducerIf(value, ir::Opcode::kBroadcastInDim);
  if (broadcast != nullptr && broadcast->operands.size() == 1) value = broadcast->operands[0];
  return value->shape.dims.empty() && ir::ProducerIf(value, ir::Opcode::kConstant) != nullptr;
}

}  // namespace

ir::Values PassCaptures(std::span<ir::Block> regions) {
  std::vector<ir::Values> captures;
  absl::flat_hash_set<const ir::Value*> seen;
  ir::Values passed;
  for (const ir::Block& region : regions) {
    for (ir::Value* value : captures.emplace_back(CapturesOf(region))) {
      if (!IsSplatConstant(value) && seen.insert(value).second) passed.push_back(value);
    }
  }
  for (size_t i = 0; i < regions.size(); ++i) {
    Substitution arguments;
    for (const ir::Value* value : passed) arguments[value] = regions[i].AddArgument(value->shape);
    Close(regions[i], captures[i], std::move(arguments));
  }
  return passed;
}

ir::Block CopyCaptures(ir::Block region) {
  Close(region, CapturesOf(region), {});
  return region;
}

}  // namespace tilerun::frontend
