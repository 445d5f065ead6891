#include "compiler/memory/assign_buffers.h"

#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/queries.h"
#include "compiler/memory/in_place.h"

namespace tilerun::memory {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;
using Ids = std::vector<BufferId>;

// How many donated buffers a result tries before it takes a new one.
constexpr size_t kMaxDonorsTried = 16;

// What the blocks of a program share.
struct Context {
  StepChooser& chooser;
  std::vector<Buffer> buffers;
  Ids merged_into;  // By buffer; itself until it is moved into another.

  BufferId NewBuffer(const Shape& shape, Storage storage = Storage::kTemporary) {
    buffers.push_back({.size = shape.byte_size(), .type = shape.type, .storage = storage});
    return merged_into.emplace_back(static_cast<BufferId>(merged_into.size()));
  }

  BufferId Resolve(BufferId id) const {
    while (merged_into[id] != id) id = merged_into[id];
    return id;
  }
};

// Plans one block. Times are positions in it.
class BlockPlanner {
 public:
  // The block may overwrite the buffers in `writable`.
  BlockPlanner(Context& context, const ir::Block& block, const Ids& arguments,
               const absl::flat_hash_set<BufferId>& writable, const Op* loop)
      : context_(context), block_(block), loop_(loop), end_(static_cast<int>(block.ops.size())) {
    for (int time = 0; time < end_; ++time) {
      if (block.ops[time]->opcode == Opcode::kReshape) continue;
      for (const Value* operand : block.ops[time]->operands) last_uses_[BaseOf(operand)] = time;
    }
    for (const Value* result : block.results) last_uses_[BaseOf(result)] = end_;
    for (const auto& argument : block.arguments) {
      const BufferId id = arguments[argument->index];
      lives_[id].writable = writable.contains(id);
      Hold(argument.get(), id);
    }
    for (time_ = 0; time_ < end_; ++time_) PlanOp(*block.ops[time_]);
  }

  // For a region: leaves each result in its destination.
  Steps FinishInto(const Ids& destinations) {
    std::vector<std::pair<BufferId, BufferId>> copies;
    absl::flat_hash_set<BufferId> overwritten;
    for (size_t i = 0; i < destinations.size(); ++i) {
      const BufferId source = BufferOf(block_.results[i]);
      if (source == destinations[i] || TryToMove(source, destinations[i])) continue;
      copies.emplace_back(source, destinations[i]);
      overwritten.insert(destinations[i]);
    }
    // Carries may swap places.
    for (auto& [source, destination] : copies) {
      if (!overwritten.contains(source)) continue;
      const Buffer& buffer = context_.buffers[source];
      const BufferId spare =
          context_.NewBuffer({buffer.type, {buffer.size / std::max(ByteWidth(buffer.type), 1)}});
      Copy(std::exchange(source, spare), spare);
    }
    for (const auto& [source, destination] : copies) Copy(source, destination);
    return std::move(steps_);
  }

  // For main, whose parameters are the first buffers: finds each result a buffer to hand over.
  Steps FinishProgram(std::span<const ir::Donation> donations, Ids& results) {
    absl::flat_hash_map<int, BufferId> promised;  // By result.
    absl::flat_hash_map<int64_t, Ids> donors;     // By size.
    for (BufferId id = 0; id < std::ssize(donations); ++id) {
      if (!donations[id].donated || lives_[id].last_use == end_) continue;
      if (donations[id].result) {
        promised[*donations[id].result] = id;
      } else {
        donors[context_.buffers[id].size].push_back(id);
      }
    }
    absl::flat_hash_map<BufferId, BufferId> homes;
    for (int i = 0; i < std::ssize(block_.results); ++i) {
      const BufferId source = BufferOf(block_.results[i]);
      Buffer& buffer = context_.buffers[source];
      const auto [home, is_new] = homes.try_emplace(source, source);
      if (is_new && buffer.storage == Storage::kTemporary) {
        const auto parameter = promised.find(i);
        if (parameter != promised.end() &&
            context_.buffers[parameter->second].size == buffer.size) {
          home->second = parameter->second;
          if (!TryToMove(source, home->second)) Copy(source, home->second);
        } else if (!TryDonors(source, donors[buffer.size])) {
          buffer.storage = Storage::kResult;
        }
      }
      results.push_back(context_.Resolve(home->second));
    }
    return std::move(steps_);
  }

 private:
  // A buffer's part in this block.
  struct Life {
    int born = -1;  // -1 for an argument or a constant.
    int last_use = -1;
    bool writable = false;
    int first_step = -1;  // The kernel that writes it first, unless a copy does.
  };

  BufferId BufferOf(const Value* value) const { return buffers_.at(BaseOf(value)); }

  void Hold(const Value* value, BufferId id) {
    buffers_[value] = id;
    const auto used = last_uses_.find(value);
    Life& life = lives_[id];
    life.last_use = std::max({life.last_use, time_, used == last_uses_.end() ? -1 : used->second});
  }

  BufferId NewLocal(const Value* value) {
    const BufferId id = context_.NewBuffer(value->shape);
    lives_[id] = {.born = time_, .writable = true};
    return id;
  }

  void Copy(BufferId from, BufferId to) {
    if (context_.buffers[to].size > 0) steps_.push_back({.inputs = {from}, .outputs = {to}});
  }

  void PlanOp(const Op& op) {
    if (op.opcode == Opcode::kReshape) return;
    if (op.opcode == Opcode::kConstant) {
      Hold(op.result(), context_.NewBuffer(op.shape(), Storage::kConstant));
      context_.buffers.back().constant = &op;
      return;
    }
    if (NeedsNoStep(op)) {
      for (const auto& result : op.results) Hold(result.get(), NewLocal(result.get()));
      return;
    }

    Step step = context_.chooser.Choose(op, loop_);
    for (const Value* operand : op.operands) step.inputs.push_back(BufferOf(operand));
    AssignOutputs(op, step);
    if (op.opcode == Opcode::kWhile) PlanWhile(op, step);
    if (op.opcode == Opcode::kCase) PlanCase(op, step);
    steps_.push_back(std::move(step));
  }

  // An update takes over its operand's buffer if it is the last to read that, and else gets a copy.
  void AssignOutputs(const Op& op, Step& step) {
    absl::flat_hash_map<BufferId, int> times_passed;
    for (const BufferId id : step.inputs) ++times_passed[id];
    // An all-reduce takes over what was computed for it, but needs no copy of anything else.
    const bool needs_contents = op.opcode != Opcode::kCase && op.opcode != Opcode::kAllReduce;
    Ids fresh;
    for (const auto& result : op.results) {
      std::optional<int> updated = UpdatedOperand(op, result->index);
      if (op.opcode == Opcode::kAllReduce && lives_[step.inputs[result->index]].born >= 0) {
        updated = result->index;
      }
      const BufferId old = updated ? step.inputs[*updated] : -1;
      // Taking a buffer spends its count, so that no two results take the same.
      const bool in_place = updated && lives_[old].writable && lives_[old].last_use == time_ &&
                            std::exchange(times_passed[old], 0) == 1;
      const BufferId id = step.outputs.emplace_back(in_place ? old : NewLocal(result.get()));
      if (!in_place && updated && needs_contents) {
        Copy(old, id);
        step.inputs[*updated] = id;
      } else if (!in_place) {
        fresh.push_back(id);
      }
    }
    for (const auto& result : op.results) Hold(result.get(), step.outputs[result->index]);
    for (const BufferId id : fresh) lives_[id].first_step = static_cast<int>(steps_.size());
  }

  void PlanWhile(const Op& op, Step& step) {
    const Ids goes_on = {context_.NewBuffer({ElementType::kPred, {}})};
    const Ids arguments = std::exchange(step.inputs, goes_on);
    step.regions.push_back(
        BlockPlanner(context_, op.regions[0], arguments, {}, &op).FinishInto(goes_on));
    step.regions.push_back(BlockPlanner(context_, op.regions[1], arguments,
                                        {step.outputs.begin(), step.outputs.end()}, &op)
                               .FinishInto(step.outputs));
  }

  void PlanCase(const Op& op, Step& step) {
    const Ids arguments(step.inputs.begin() + 1, step.inputs.end());
    step.inputs.resize(1);
    for (const ir::Block& branch : op.regions) {
      step.regions.push_back(BlockPlanner(context_, branch, arguments,
                                          {step.outputs.begin(), step.outputs.end()}, loop_)
                                 .FinishInto(step.outputs));
    }
  }

  // Has a buffer of this block be `destination` from its birth, if that is free by then.
  bool TryToMove(BufferId source, BufferId destination) {
    const Life& life = lives_.at(source);
    if (life.born < 0 || context_.merged_into[source] != source) return false;
    if (const auto tenant = lives_.find(destination); tenant != lives_.end()) {
      const int last_use = tenant->second.last_use;
      if (last_use > life.born) return false;
      if (last_use == life.born &&
          (life.first_step < 0 || !CanOverwrite(steps_[life.first_step], destination, source))) {
        return false;
      }
    }
    context_.merged_into[source] = destination;
    return true;
  }

  bool TryDonors(BufferId source, Ids& donors) {
    for (size_t i = 0; i < std::min(donors.size(), kMaxDonorsTried); ++i) {
      if (!TryToMove(source, donors[i])) continue;
      donors.erase(donors.begin() + static_cast<ptrdiff_t>(i));
      return true;
    }
    return false;
  }

  Context& context_;
  const ir::Block& block_;
  const Op* loop_;  // The innermost around the block, or null.
  int end_;
  int time_ = -1;
  Steps steps_;
  absl::flat_hash_map<const Value*, int> last_uses_;     // By base.
  absl::flat_hash_map<const Value*, BufferId> buffers_;  // By base.
  absl::flat_hash_map<BufferId, Life> lives_;
};

}  // namespace

Plan AssignBuffers(const ir::Block& main, std::span<const ir::Donation> donations,
                   StepChooser& chooser) {
  Context context = {chooser};
  Ids parameters;
  absl::flat_hash_set<BufferId> donated;
  for (const auto& argument : main.arguments) {
    parameters.push_back(context.NewBuffer(argument->shape, Storage::kParameter));
    if (donations[argument->index].donated) donated.insert(parameters.back());
  }
  Plan plan;
  plan.steps = BlockPlanner(context, main, parameters, donated, nullptr)
                   .FinishProgram(donations, plan.results);
  for (Step& outer : plan.steps) {
    Walk(outer, [&](Step& step) {
      for (BufferId& id : step.inputs) id = context.Resolve(id);
      for (BufferId& id : step.outputs) id = context.Resolve(id);
    });
  }
  plan.buffers = std::move(context.buffers);
  return plan;
}

}  // namespace tilerun::memory
