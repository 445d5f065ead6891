#include "driver/runtime/program_effects.h"

#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/numbers.h"
#include "compiler/ir/builtins.h"

namespace tilerun::runtime {
namespace {

using ir::Opcode;

// For each value, those that it may be a copy of.
using Sources = absl::flat_hash_map<const ir::Value*, std::vector<const ir::Value*>>;

template <typename Copies>
void AddCopies(const Copies& copies, const ir::Values& originals, size_t first, Sources& sources) {
  for (size_t i = 0; i < copies.size() && first + i < originals.size(); ++i) {
    sources[copies[i].get()].push_back(originals[first + i]);
  }
}

void AddSources(const ir::Op& op, Sources& sources) {
  if (op.opcode == Opcode::kWhile) {
    const ir::Block& body = op.regions[1];
    for (const ir::Values* carried : {&op.operands, &body.results}) {
      AddCopies(op.results, *carried, 0, sources);
      for (const ir::Block& region : op.regions) AddCopies(region.arguments, *carried, 0, sources);
    }
  } else if (op.opcode == Opcode::kCase || op.opcode == Opcode::kFusion) {
    for (const ir::Block& region : op.regions) {
      AddCopies(region.arguments, op.operands, op.opcode == Opcode::kCase ? 1 : 0, sources);
      AddCopies(op.results, region.results, 0, sources);
    }
  } else if (op.opcode == Opcode::kOptimizationBarrier || op.opcode == Opcode::kReshape) {
    AddCopies(op.results, op.operands, 0, sources);
  }
}

void FindFeeds(const ir::Block& main, std::vector<const ir::Value*> handles,
               ProgramEffects& effects) {
  Sources sources;
  ir::Walk(main, [&](const ir::Op& op) { AddSources(op, sources); });
  absl::flat_hash_set<const ir::Value*> visited;
  while (!handles.empty()) {
    const ir::Value* handle = handles.back();
    handles.pop_back();
    if (!visited.insert(handle).second) continue;
    if (const auto found = sources.find(handle); found != sources.end()) {
      handles.insert(handles.end(), found->second.begin(), found->second.end());
    } else if (size_t channel = 0;
               handle->producer != nullptr &&
               ir::BuiltinOf(*handle->producer) == ir::Builtin::kFeedHandle &&
               absl::SimpleAtoi(handle->producer->String(ir::Attr::kBackendConfig), &channel)) {
      effects.feed_channels.push_back(channel);
    } else if (handle->producer != nullptr) {
      effects.computes_feed_handle = true;
    }
  }
  for (const auto& parameter : main.arguments) {
    if (!visited.contains(parameter.get())) continue;
    if (parameter->shape.type == ElementType::kS32 && parameter->shape.element_count() == 1) {
      effects.feed_parameters.push_back(parameter->index);
    } else {
      effects.computes_feed_handle = true;
    }
  }
}

}  // namespace

ProgramEffects ProgramEffects::Of(const ir::Block& main) {
  ProgramEffects effects;
  std::vector<const ir::Value*> handles;
  ir::Walk(main, [&](const ir::Op& op) {
    if (op.opcode != Opcode::kCustomCall || !ir::HasSideEffect(op)) return;
    effects.any = true;
    const ir::Builtin builtin = ir::BuiltinOf(op);
    const bool uses_feed = ir::FamilyOf(builtin) == ir::Family::kFeed;
    if (uses_feed && !op.operands.empty()) handles.push_back(op.operands[0]);
    effects.uses_feeds |= uses_feed;
    effects.asks_has_next |= builtin == ir::Builtin::kHasNext;
    effects.lasting |=
        !uses_feed || builtin == ir::Builtin::kUpdate || builtin == ir::Builtin::kNotify;
  });
  if (!handles.empty()) FindFeeds(main, std::move(handles), effects);
  return effects;
}

}  // namespace tilerun::runtime
