// Charges the steps that move bytes on or off the chip.
#pragma once

#include <cstdint>
#include <string_view>

#include "compiler/ir/ir.h"
#include "targets/sim/plan/machine.h"
#include "targets/sim/plan/steps.h"

namespace tilerun::tiles {

bool IsDeviceMemory(std::string_view memory_kind);

// Where an argument or a result of that memory kind lives.
Home HomeOf(std::string_view memory_kind, const Shape& shape, const Machine& machine);

// One transfer each, between the tiles and `home`.
void ChargeInbound(Home home, int64_t bytes, const Machine& machine, proto::TileStep& record);
void ChargeOutbound(Home home, int64_t bytes, const Machine& machine, proto::TileStep& record);

// Whether the op is a collective, uses a feed, or calls the host.
bool IsTransfer(const ir::Op& op);

void ChargeTransfer(const ir::Op& op, int device_count, const Machine& machine, Step& step,
                    proto::TileStep& record);

}  // namespace tilerun::tiles
