#include "targets/sim/plan/ladder.h"

#include <algorithm>
#include <bit>
#include <map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/arithmetic.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;

// Messages of one size, all sent at once, as pairs of devices.
using Round = std::vector<std::pair<int64_t, int64_t>>;

class Ladder {
 public:
  Ladder(int device_count, const Machine& machine)
      : chip_(machine.chip()), order_(machine.sim().order()), rungs_(CeilDiv(device_count, 2)) {}

  // A message crosses its rung first, and then climbs. The busiest link and the longest way count.
  double Cycles(const Round& round, double bytes) const {
    const config::Ladder& ladder = chip_.ladder();
    std::map<std::pair<int64_t, int64_t>, int> messages;
    double busiest = 0;
    int most_hops = 0;
    for (const auto& [source, target] : round) {
      const int64_t end = ChipOf(target);
      int hops = 0;
      for (int64_t at = ChipOf(source); at != end; ++hops) {
        const bool across = at % 2 != end % 2;
        const int64_t next = across ? at ^ 1 : at + (end > at ? 2 : -2);
        const double links = across ? ladder.links_across() : ladder.links_along();
        busiest = std::max(busiest, ++messages[{at, next}] / links);
        at = next;
      }
      most_hops = std::max(most_hops, hops);
    }
    if (most_hops == 0) return 0;
    const double nanoseconds = Real(ladder.link().latency_nanoseconds()) +
                               (most_hops - 1) * Real(ladder.hop_nanoseconds());
    const double seconds =
        nanoseconds / 1e9 + busiest * bytes / Real(ladder.link().bytes_per_second());
    return chip_.exchange().sync_cycles() + seconds * Real(chip_.clock_hz());
  }

 private:
  // Chips 2r and 2r + 1 make rung r.
  int64_t ChipOf(int64_t device) const {
    if (order_ == config::Sim::SNAKE) return device ^ (device / 2 % 2);
    if (order_ == config::Sim::HOOF)
      return device < rungs_ ? 2 * device : 4 * rungs_ - 2 * device - 1;
    return device;
  }

  const config::Chip& chip_;
  config::Sim::Order order_;
  int64_t rungs_;
};

// In every group, each member sends to the member that `peer` gives for its position.
Round InGroups(const Op& op, absl::FunctionRef<int64_t(int64_t)> peer) {
  const Dims& devices = op.Ints(Attr::kReplicaGroups);
  const int64_t size = op.Int(Attr::kGroupSize);
  Round round;
  for (int64_t i = 0; i < std::ssize(devices); ++i) {
    const int64_t target = devices[i - i % size + peer(i % size)];
    if (devices[i] >= 0 && target >= 0) round.emplace_back(devices[i], target);  // Not padding.
  }
  return round;
}

// An all-gather or a reduce-scatter of parts of that size: around a ring, or if that is quicker,
// between pairs that double their distance and their load. Both send the same bytes.
double SharingCycles(const Op& op, double part_bytes, const Ladder& ladder) {
  const int64_t size = op.Int(Attr::kGroupSize);
  const double ring =
      Real(size - 1) *
      ladder.Cycles(InGroups(op, [&](int64_t i) { return (i + 1) % size; }), part_bytes);
  if (!std::has_single_bit<uint64_t>(size)) return ring;
  double pairs = 0;
  for (int64_t distance = 1; distance < size; distance *= 2) {
    pairs += ladder.Cycles(InGroups(op, [&](int64_t i) { return i ^ distance; }),
                           part_bytes * Real(size / 2 / distance));
  }
  return std::min(ring, pairs);
}

CollectiveCost PairsCost(const Op& op, int64_t bytes, const Ladder& ladder) {
  const Dims& pairs = op.Ints(Attr::kSourceTargetPairs);
  Round round;
  for (size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i] != pairs[i + 1]) round.emplace_back(pairs[i], pairs[i + 1]);
  }
  return {Count(ladder.Cycles(round, Real(bytes))), round.empty() ? 0 : bytes};
}

}  // namespace

CollectiveCost CostOnLadder(const Op& op, int device_count, const Machine& machine) {
  if (op.opcode == Opcode::kRecv) return {};  // Its send pays.
  const Ladder ladder(device_count, machine);
  int64_t bytes = 0;
  for (const ir::Value* operand : op.operands) bytes = Plus(bytes, operand->shape.byte_size());
  if (op.opcode == Opcode::kRaggedAllToAll) bytes = op.operand_shape(0).byte_size();
  if (op.opcode == Opcode::kSend || op.opcode == Opcode::kCollectivePermute) {
    return PairsCost(op, bytes, ladder);
  }

  const int64_t size = op.Int(Attr::kGroupSize);
  if (size <= 1) return {};
  const int64_t part = op.opcode == Opcode::kAllGather ? bytes : CeilDiv(bytes, size);
  const int64_t sent = Times(part, size - 1);
  switch (op.opcode) {
    case Opcode::kAllGather:
    case Opcode::kReduceScatter:
      return {Count(SharingCycles(op, Real(part), ladder)), sent};
    case Opcode::kAllReduce:
      return {Count(2 * SharingCycles(op, Real(part), ladder)), Times(sent, 2)};
    case Opcode::kCollectiveBroadcast: {
      // Each member passes the bytes on to the next as they arrive.
      const Round chain = InGroups(op, [&](int64_t i) { return std::min(i + 1, size - 1); });
      return {Count(ladder.Cycles(chain, Real(bytes)) + Real(size - 2) * ladder.Cycles(chain, 0)),
              bytes};
    }
    default: {
      Round all_pairs;
      for (int64_t to = 0; to < size; ++to) {
        for (const auto& pair : InGroups(op, [&](int64_t) { return to; }))
          all_pairs.push_back(pair);
      }
      return {Count(ladder.Cycles(all_pairs, Real(part))), sent};
    }
  }
}

}  // namespace tilerun::tiles
