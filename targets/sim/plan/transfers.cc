#include "targets/sim/plan/transfers.h"

#include <span>

#include "compiler/ir/builtins.h"
#include "config/chips.h"
#include "targets/sim/plan/ladder.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {
namespace {

using ir::Op;

int64_t Bytes(std::span<ir::Value* const> values) {
  int64_t bytes = 0;
  for (const ir::Value* value : values) bytes = Plus(bytes, value->shape.byte_size());
  return bytes;
}

void Wait(Home home, int64_t bytes, const config::Chip& chip, proto::Cycles& cycles) {
  if (home == Home::kRemote) {
    cycles.set_remote(
        Plus(cycles.remote(), config::TransferCycles(chip, chip.remote_link(), bytes)));
  } else {
    cycles.set_host(Plus(cycles.host(), config::TransferCycles(chip, chip.host_link(), bytes)));
  }
}

void ChargeDequeue(const Op& op, const Machine& machine, Step& step, proto::TileStep& record) {
  step.overlap = Overlap::kInbound;
  if (!machine.sim().merge_infeed_copies() || op.results.size() == 1) {
    for (const auto& leaf : op.results)
      ChargeInbound(Home::kHost, leaf->shape.byte_size(), machine, record);
    return;
  }
  // The element lands in one buffer, and its leaves are copied out.
  const int64_t bytes = Bytes(ir::ResultsOf(op));
  ChargeInbound(Home::kHost, bytes, machine, record);
  const Spread spread = machine.SpreadOf(bytes);
  step.tiles = spread.tiles;
  step.work.scratch = Real(spread.tile_bytes);
  step.work.accesses += 2 * machine.Vectors(step.work.scratch, ElementType::kU8);
}

void ChargeCollective(const Op& op, int device_count, const Machine& machine, Step& step,
                      proto::TileStep& record) {
  const CollectiveCost cost = CostOnLadder(op, device_count, machine);
  record.mutable_cycles()->set_collective(cost.cycles);
  record.mutable_traffic()->set_to_chips(cost.sent_bytes);
  if (op.regions.empty() || cost.sent_bytes == 0) return;
  // What arrives waits in a buffer to be added.
  const double tile_bytes = Real(machine.SpreadOf(Bytes(op.operands)).tile_bytes);
  step.work.scratch = tile_bytes / Real(op.Int(ir::Attr::kGroupSize));
  step.work.accesses += 3 * machine.Vectors(tile_bytes, ElementType::kU8);
}

}  // namespace

bool IsDeviceMemory(std::string_view memory_kind) {
  return memory_kind.empty() || memory_kind == "device";
}

Home HomeOf(std::string_view memory_kind, const Shape& shape, const Machine& machine) {
  if (IsDeviceMemory(memory_kind) || shape.byte_size() == 0) return Home::kTiles;
  const bool remote = memory_kind == "pinned_host" && machine.chip().remote_bytes() > 0 &&
                      shape.byte_size() >= machine.sim().min_remote_bytes();
  return remote ? Home::kRemote : Home::kHost;
}

void ChargeInbound(Home home, int64_t bytes, const Machine& machine, proto::TileStep& record) {
  Wait(home, bytes, machine.chip(), *record.mutable_cycles());
  proto::Traffic& traffic = *record.mutable_traffic();
  if (home == Home::kRemote) {
    traffic.set_from_remote(Plus(traffic.from_remote(), bytes));
  } else {
    traffic.set_from_host(Plus(traffic.from_host(), bytes));
  }
}

void ChargeOutbound(Home home, int64_t bytes, const Machine& machine, proto::TileStep& record) {
  Wait(home, bytes, machine.chip(), *record.mutable_cycles());
  proto::Traffic& traffic = *record.mutable_traffic();
  if (home == Home::kRemote) {
    traffic.set_to_remote(Plus(traffic.to_remote(), bytes));
  } else {
    traffic.set_to_host(Plus(traffic.to_host(), bytes));
  }
}

bool IsTransfer(const Op& op) {
  const ir::Builtin builtin = ir::BuiltinOf(op);
  const ir::Family family = ir::FamilyOf(builtin);
  return ir::IsCollective(op.opcode) || family == ir::Family::kFeed ||
         (family == ir::Family::kHostCall && builtin != ir::Builtin::kInspectSharding);
}

void ChargeTransfer(const Op& op, int device_count, const Machine& machine, Step& step,
                    proto::TileStep& record) {
  using enum ir::Builtin;
  const ir::Builtin builtin = ir::BuiltinOf(op);
  if (ir::IsCollective(op.opcode)) return ChargeCollective(op, device_count, machine, step, record);
  if (builtin == kDequeue) return ChargeDequeue(op, machine, step, record);
  if (builtin == kFeedHandle || builtin == kSendDone || builtin == kRecvStart) return;

  if (builtin == kEnqueue) step.overlap = Overlap::kOutbound;
  std::span<ir::Value* const> sent = op.operands;
  const bool takes_handle = ir::FamilyOf(builtin) == ir::Family::kFeed && !sent.empty();
  if (takes_handle) sent = sent.subspan(1);
  const int64_t received = Bytes(ir::ResultsOf(op));
  if (received > 0) ChargeInbound(Home::kHost, received, machine, record);
  if (received == 0 || Bytes(sent) > 0) ChargeOutbound(Home::kHost, Bytes(sent), machine, record);
}

}  // namespace tilerun::tiles
