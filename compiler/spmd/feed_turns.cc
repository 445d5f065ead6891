#include "compiler/spmd/feed_turns.h"

#include <algorithm>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/annotation.h"

namespace tilerun::spmd {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;

// Frameworks count their channels from 1.
constexpr int64_t kBatonChannel = std::numeric_limits<int32_t>::max();

bool UsesFeed(const Op& op) {
  return ir::FamilyOf(op) == ir::Family::kFeed && ir::HasSideEffect(op);
}

// The way of a baton round each group of devices that differ only along the manual axes.
class Relay {
 public:
  Relay(const ir::Module& module, const Split& manual) : manual_(manual) {
    if (manual.is_whole()) return;
    const int64_t count = module.partition_count;
    const Split others = Without(Split::ByDevice(count), manual);
    std::vector<Dims> groups(others.count() * module.replica_count);
    for (int64_t device = 0; device < count * module.replica_count; ++device) {
      groups[device / count * others.count() + others.part(device % count)].push_back(device);
    }
    for (const Dims& group : groups) {
      for (size_t i = 1; i < group.size(); ++i) {
        onwards_.insert(onwards_.end(), {group[i - 1], group[i]});
      }
      back_.insert(back_.end(), {group.back(), group.front()});
    }
  }

  const Split& manual() const { return manual_; }

  // Appends a round in which each device runs `use`, unless that is null.
  void AddRound(ir::Block& block, const ir::Location& location, std::unique_ptr<Op> use) const {
    // A receive may end as late as the next use of a feed or of its result, so the baton
    // that goes on is made of those that came.
    ir::Value* returned = use == nullptr ? LastBaton(block) : nullptr;
    ir::Builder builder(block, location);
    ir::Value* token = builder.CreateOne(Opcode::kAfterAll, {}, token_);
    ir::Value* baton = Receive(builder, token, onwards_);
    if (returned != nullptr) baton = builder.Binary(Opcode::kOr, baton, returned);
    if (use != nullptr) block.ops.push_back(std::move(use));
    builder.CreateOne(Opcode::kSend, {baton, token}, token_, Along(ir::Join(onwards_, back_)));
    Receive(builder, token, back_);
  }

 private:
  static ir::Attributes Along(const Dims& pairs) {
    return {{Attr::kChannelId, kBatonChannel}, {Attr::kSourceTargetPairs, pairs}};
  }

  static ir::Value* LastBaton(const ir::Block& block) {
    const auto found = std::find_if(block.ops.rbegin(), block.ops.rend(), [](const auto& op) {
      return op->opcode == Opcode::kRecv && op->Int(Attr::kChannelId) == kBatonChannel;
    });
    return found == block.ops.rend() ? nullptr : (*found)->result(0);
  }

  ir::Value* Receive(ir::Builder& builder, ir::Value* token, const Dims& pairs) const {
    const std::vector results = {baton_, token_};
    return builder.Create(Opcode::kRecv, {token}, results, Along(pairs))->result(0);
  }

  Shape baton_ = {ElementType::kU8, {}};
  Shape token_ = {ElementType::kToken, {}};
  Split manual_;
  Dims onwards_;  // Pairs of a source and a target.
  Dims back_;
};

absl::StatusOr<int64_t> AddRounds(const ir::Module& module, ir::Block& block, const Relay& relay);

// Returns the rounds that each branch of a case now has, and 0 for any other op.
absl::StatusOr<int64_t> AddRoundsInside(const ir::Module& module, Op& op, const Relay& relay) {
  if (op.opcode == Opcode::kManualComputation) {
    TILERUN_ASSIGN_OR_RETURN(std::vector<Split> splits,
                             ParseSplits(op.String(Attr::kManualAxes), module.partition_count));
    const Split axes = Without(Placement{std::move(splits)}.Used(), relay.manual());
    const Relay inner(module, Then(relay.manual(), axes));
    TILERUN_RETURN_IF_ERROR(AddRounds(module, op.regions[0], inner).status());
    return 0;
  }
  Dims rounds;
  for (ir::Block& region : op.regions) {
    TILERUN_ASSIGN_OR_RETURN(rounds.emplace_back(), AddRounds(module, region, relay));
  }
  if (op.opcode != Opcode::kCase) return 0;
  const int64_t most = std::ranges::max(rounds);
  for (size_t i = 0; i < rounds.size(); ++i) {
    for (int64_t round = rounds[i]; round < most; ++round) {
      relay.AddRound(op.regions[i], op.location, nullptr);
    }
  }
  return most;
}

// Returns how many rounds the block has outside its loops.
absl::StatusOr<int64_t> AddRounds(const ir::Module& module, ir::Block& block, const Relay& relay) {
  int64_t rounds = 0;
  for (const auto& op : block.ops) {
    if (!ir::HasSideEffect(*op)) continue;
    TILERUN_ASSIGN_OR_RETURN(const int64_t inside, AddRoundsInside(module, *op, relay));
    rounds += inside;
  }
  if (relay.manual().is_whole()) return rounds;
  for (auto& op : std::exchange(block.ops, {})) {
    if (UsesFeed(*op)) {
      const ir::Location location = op->location;
      relay.AddRound(block, location, std::move(op));
      ++rounds;
    } else {
      block.ops.push_back(std::move(op));
    }
  }
  return rounds;
}

}  // namespace

absl::Status TakeTurnsAtFeeds(ir::Module& module) {
  return AddRounds(module, module.main, Relay(module, {})).status();
}

}  // namespace tilerun::spmd
