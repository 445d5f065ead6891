// What a custom call says about how it may be split. All functions here throw a Refusal.
#pragma once

#include <cstdint>
#include <optional>

#include "compiler/frontend/mlir/importer.h"
#include "compiler/ir/ffi_call.pb.h"
#include "compiler/ir/sharding_rule.pb.h"

namespace tilerun::frontend {

// How many leading dimensions of all its arrays the call treats as a batch, if it says.
std::optional<int64_t> BatchRank(const SourceOp& op);

// Its sdy.sharding_rule, checked against its shapes.
std::optional<proto::ShardingRule> WrittenRule(const SourceOp& op);

// For the transposed arrays of `call`. Only factors along which the handler's results on shards are
// shards of its results stay free. Nothing if the call gives no rule, or there is one partition.
std::optional<proto::ShardingRule> RuleOfHandler(const SourceOp& op, const proto::FfiCall& call);

}  // namespace tilerun::frontend
