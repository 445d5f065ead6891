#pragma once

#include <cstdint>
#include <span>

#include "absl/functional/function_ref.h"
#include "compiler/ir/builder.h"

namespace tilerun::cpu {

// Returns the carries after a trip, whose number is a scalar of s32.
using TripWriter = absl::FunctionRef<ir::Values(ir::Value* trip, ir::Values carries,
                                                const ir::Values& reads, ir::Builder& b)>;

// Writes a loop over blocks, and returns its carries. It is a while with a block_count, whose first
// carry counts the trips. They fall into `tasks` equal runs, which must update different parts of
// the other carries, since threads share them out.
ir::Values WriteBlockLoop(int64_t trips, int64_t tasks, const ir::Values& carries,
                          const ir::Values& reads, TripWriter write_trip, ir::Builder& outer);

// A loop or a case, with no location: a model of a device knows the program's own by theirs.
ir::Op& CreateControl(ir::Builder b, ir::Opcode opcode, ir::Values operands,
                      std::span<const Shape> results);

// With an argument like each of `passed`.
ir::Block& AddRegion(ir::Op& op, std::span<ir::Value* const> passed);

// These two are on scalars of s32.
ir::Value* Number(ir::Builder& b, int64_t value);
ir::Value* Apply(ir::Builder& b, ir::Opcode opcode, ir::Value* x, int64_t y);

}  // namespace tilerun::cpu
