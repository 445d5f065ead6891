// OpShardings, as annotations for compiler/spmd. With one partition they mean nothing.
#pragma once

#include <span>
#include <string>

#include "compiler/frontend/hlo/source_op.h"

namespace tilerun::hlo {

// Constrains the results of any instruction that has a sharding.
void ApplySharding(SourceOp& op, ir::Values& results);

// Gives a custom call its sharding, if that is maximal or manual.
void SetDevicesOfCall(const SourceOp& op, ir::Attributes& attributes);

// The custom calls that mark the borders of a manual region.
ir::Values ConvertFullToShard(SourceOp& op);
ir::Values ConvertShardToFull(SourceOp& op);

void ReadSignatureShardings(const Computation& entry, const frontend::Devices& devices,
                            ir::Module& module);

// Joins serialized OpShardings into one.
std::string WriteTupleSharding(std::span<const std::string> members);

}  // namespace tilerun::hlo
