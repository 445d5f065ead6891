// The rewrites behind numerics.h, in the order in which they run.
#pragma once

#include <cstdint>

#include "compiler/ir/ir.h"
#include "config/options.pb.h"

namespace tilerun::numerics {

// Follows each op that could raise one of the chosen exceptions with a call of tilerun.trap.
void InsertTraps(ir::Block& main, const config::FloatingPoint& traps);

// Makes each f16 product a loop that adds `pass_length` terms at a time to an f16 sum.
void RoundPartials(ir::Block& main, int64_t pass_length);

// Gives the largest f16 in place of an overflow. Run UnifyContractionTypes first.
void SaturateF16(ir::Block& block);

// Rounds the f16 and bf16 results of elementwise ops at random. The devices of one program round
// equal values alike.
void RoundStochastically(ir::Block& main, int64_t device_count);

}  // namespace tilerun::numerics
