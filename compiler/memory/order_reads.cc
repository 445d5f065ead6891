#include <algorithm>
#include <set>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/queries.h"
#include "compiler/memory/in_place.h"
#include "compiler/memory/order.h"

namespace tilerun::memory {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// Keeps the order of the source, except that an op which would overwrite an array waits for the
// array's other readers, as long as anything else can run.
class Scheduler {
 public:
  Scheduler(ir::Block& block, bool is_loop_body) : block_(block), tasks_(block.ops.size()) {
    absl::flat_hash_map<const Op*, int> positions;
    int last_effect = -1;
    for (int position = 0; position < std::ssize(tasks_); ++position) {
      const Op& op = *block.ops[position];
      positions[&op] = position;
      for (const Value* operand : op.operands) {
        if (operand->producer != nullptr) Order(positions.at(operand->producer), position);
        const Value* base = ir::BaseOf(operand);
        if (op.opcode != Opcode::kReshape) ++arrays_[base].pending_reads;
        ++own_reads_[{position, base}];
      }
      if (ir::HasSideEffect(op)) {
        if (last_effect >= 0) Order(last_effect, position);
        last_effect = position;
      }
      for (const auto& result : op.results) {
        if (const std::optional<int> operand = UpdatedOperand(op, result->index)) {
          tasks_[position].overwrites.push_back(ir::BaseOf(op.operands[*operand]));
        }
      }
    }
    for (size_t i = 0; is_loop_body && i < block.results.size(); ++i) {
      if (const Op* next = ir::BaseOf(block.results[i])->producer) {
        tasks_[positions.at(next)].overwrites.push_back(block.argument(i));
      }
    }
  }

  void Run() {
    for (int position = 0; position < std::ssize(tasks_); ++position) {
      if (tasks_[position].pending == 0) ready_.insert(position);
    }
    std::vector<int> order;
    while (!ready_.empty() || !waiting_.empty()) {
      const bool forced = ready_.empty();
      std::set<int>& queue = forced ? waiting_ : ready_;
      const int position = queue.extract(queue.begin()).value();
      if (!forced && Defer(position)) continue;
      order.push_back(position);
      Finish(position);
    }
    std::vector<std::unique_ptr<Op>> before = std::exchange(block_.ops, {});
    for (const int position : order) block_.ops.push_back(std::move(before[position]));
  }

 private:
  struct Task {
    int pending = 0;
    std::vector<int> followers;
    std::vector<const Value*> overwrites;
    size_t cleared = 0;  // How many of the first of those no other op has yet to read.
  };
  struct Array {
    int pending_reads = 0;
    std::vector<int> waiters;
  };

  void Order(int first, int second) {
    tasks_[first].followers.push_back(second);
    ++tasks_[second].pending;
  }

  bool Defer(int position) {
    for (Task& task = tasks_[position]; task.cleared < task.overwrites.size(); ++task.cleared) {
      const Value* value = task.overwrites[task.cleared];
      Array& array = arrays_[value];
      if (array.pending_reads > own_reads_[{position, value}]) {
        array.waiters.push_back(position);
        waiting_.insert(position);
        return true;
      }
    }
    return false;
  }

  void Finish(int position) {
    for (const int follower : tasks_[position].followers) {
      if (--tasks_[follower].pending == 0) ready_.insert(follower);
    }
    const Op& op = *block_.ops[position];
    if (op.opcode == Opcode::kReshape) return;
    for (const Value* operand : op.operands) {
      Array& array = arrays_[ir::BaseOf(operand)];
      // Waiters are looked at again only near the end, so that many of them cost linear time.
      if (--array.pending_reads > kFewReads) continue;
      for (const int waiter : std::exchange(array.waiters, {})) {
        if (waiting_.erase(waiter) > 0) ready_.insert(waiter);
      }
    }
  }

  static constexpr int kFewReads = 4;

  ir::Block& block_;
  std::vector<Task> tasks_;  // By position in the source.
  absl::flat_hash_map<const Value*, Array> arrays_;
  absl::flat_hash_map<std::pair<int, const Value*>, int> own_reads_;  // By position and array.
  std::set<int> ready_;
  std::set<int> waiting_;
};

}  // namespace

void OrderReadsBeforeUpdates(ir::Block& main) {
  Scheduler(main, /*is_loop_body=*/false).Run();
  ir::Walk(main, [](Op& op) {
    if (op.opcode == Opcode::kWhile) Scheduler(op.regions[1], /*is_loop_body=*/true).Run();
    if (op.opcode != Opcode::kCase) return;
    for (ir::Block& branch : op.regions) Scheduler(branch, /*is_loop_body=*/false).Run();
  });
}

}  // namespace tilerun::memory
