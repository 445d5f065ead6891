#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/uses.h"
#include "compiler/loops/lower.h"
#include "compiler/loops/rows.h"
#include "compiler/memory/in_place.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/passes/redirect.h"

namespace tilerun::cpu {
namespace {

using ir::BaseOf;
using ir::Op;
using ir::Opcode;
using ir::Value;
using OwnedOp = std::unique_ptr<Op>;

// The most that one block of all the arrays may take. Inner arrays are on the stack.
constexpr ir::Threshold<int64_t> kMaxBlockBytes(640 << 10);
constexpr ir::Threshold<int64_t> kLeastBlockBytes(2 << 10);
constexpr ir::Threshold<int64_t> kLeastBlocks(8, /*least=*/2);  // For threads to share.
constexpr int64_t kMaxRows = int64_t{1} << 40;  // BlockCount looks at their divisors.
constexpr size_t kMaxStages = 16;
constexpr size_t kMaxSkippedOps = 32;

// Fusions that can take turns on blocks of rows.
class Band {
 public:
  explicit Band(const CpuMachine& machine)
      : least_shared_bytes_(2 * machine.l1_bytes),
        ideal_block_bytes_(static_cast<double>(machine.l2_bytes) * 3 / 16) {}

  bool empty() const { return stages_.empty(); }

  bool Feeds(const Op& op) const {
    return std::ranges::any_of(op.operands,
                               [&](const Value* x) { return produced_.contains(BaseOf(x)); });
  }

  // `rows` has a RowCount for each operand and result of the fusion, or none if it is no fusion.
  bool Accepts(const Op& op, const Dims& rows) const {
    if (rows.empty() || stages_.size() == kMaxStages) return false;
    const Totals next = TotalsWith(op, rows);
    const bool pays =
        empty() ? next.bytes >= least_shared_bytes_
                : Feeds(op) || next.shared_bytes - totals_.shared_bytes >= least_shared_bytes_;
    return pays && next.rows >= kLeastBlocks && next.rows <= kMaxRows &&
           next.bytes / next.rows <= kMaxBlockBytes;
  }

  void Add(OwnedOp op, const Dims& rows) {
    totals_ = TotalsWith(*op, rows);
    const ir::Values values = ir::Join(op->operands, ir::ResultsOf(*op));
    for (size_t i = 0; i < values.size(); ++i) {
      if (rows[i] >= kLeastBlocks) touched_.insert(BaseOf(values[i]));
    }
    for (const auto& result : op->results) produced_.insert(result.get());
    stages_.push_back(op.get());
    ops_.push_back(std::move(op));
  }

  // Of a stage's result. A later stage may read it, so it must keep its place among them.
  void AddReshape(OwnedOp op) { ops_.push_back(std::move(op)); }

  bool IsWorthFusing() const {
    return totals_.shared_bytes >= least_shared_bytes_ &&
           totals_.bytes / BlockCount() >= kLeastBlockBytes;
  }
  const std::vector<const Op*>& stages() const { return stages_; }
  std::vector<OwnedOp> TakeOps() { return std::move(ops_); }

  // The divisor of the rows nearest to the ideal, favouring blocks whose rows fill whole vectors.
  int64_t BlockCount() const {
    const double ideal = std::max(static_cast<double>(totals_.bytes) / ideal_block_bytes_,
                                  static_cast<double>(kLeastBlocks));
    int64_t best = totals_.rows;
    double least = std::numeric_limits<double>::infinity();
    for (int64_t divisor = 1; divisor * divisor <= totals_.rows; ++divisor) {
      if (totals_.rows % divisor != 0) continue;
      for (const int64_t count : {divisor, totals_.rows / divisor}) {
        const double penalty = std::abs(std::log2(static_cast<double>(count) / ideal)) +
                               (totals_.rows / count % 8 == 0 ? 0 : 1) +
                               (CutsInsideRows(count) ? 4 : 0);
        if (count == 1 || totals_.bytes / count > kMaxBlockBytes || penalty >= least) continue;
        least = penalty;
        best = count;
      }
    }
    return best;
  }

 private:
  struct Totals {
    int64_t rows = 0;
    int64_t bytes = 0;         // Of the arrays that are read or written by rows.
    int64_t shared_bytes = 0;  // Of those that a stage finds in the cache.
  };

  // Whether blocks would end in the middle of a stage's rows, whose loops could then use no lanes.
  bool CutsInsideRows(int64_t count) const {
    return std::ranges::any_of(stages_, [&](const Op* stage) {
      int64_t left = count;
      for (const int64_t extent : stage->results[0]->shape.dims) {
        if (left % extent != 0) return extent % left != 0;
        left /= extent;
      }
      return false;
    });
  }

  Totals TotalsWith(const Op& op, const Dims& rows) const {
    Totals next = totals_;
    const ir::Values values = ir::Join(op.operands, ir::ResultsOf(op));
    for (size_t i = 0; i < values.size(); ++i) {
      const Value* base = BaseOf(values[i]);
      if (i >= op.operands.size() || produced_.contains(base))
        next.rows = std::gcd(next.rows, rows[i]);
      if (rows[i] < kLeastBlocks) continue;
      (touched_.contains(base) ? next.shared_bytes : next.bytes) += base->shape.byte_size();
    }
    return next;
  }

  // Smaller arrays stay in the cache from one kernel to the next anyway.
  ir::Threshold<int64_t> least_shared_bytes_;
  ir::Threshold<double> ideal_block_bytes_;
  Totals totals_;
  std::vector<OwnedOp> ops_;  // The stages and the reshapes, in order.
  std::vector<const Op*> stages_;
  absl::flat_hash_set<const Value*> produced_;
  absl::flat_hash_set<const Value*> touched_;  // Read or written by rows.
};

class RowFuser {
 public:
  RowFuser(ir::Block& block, const CpuMachine& machine)
      : block_(block), machine_(machine), uses_(block, ir::Uses::Reshapes::kTransparent) {
    for (OwnedOp& op : std::exchange(block.ops, {})) pending_.push_back(std::move(op));
  }

  void Run() {
    while (!pending_.empty()) FormBand();
    Redirect(block_, moved_);
  }

 private:
  // Ops that do not join the band go before it if they can, and are otherwise looked at again.
  void FormBand() {
    Band band(machine_);
    std::vector<OwnedOp> later;
    absl::flat_hash_set<const Op*> is_later;
    for (size_t skipped = 0; !pending_.empty() && skipped < kMaxSkippedOps;) {
      const Op& next = *pending_.front();
      const bool is_fence = ir::HasSideEffect(next) || next.opcode == Opcode::kOptimizationBarrier;
      if (!band.empty() && is_fence) break;
      OwnedOp op = std::move(pending_.front());
      pending_.pop_front();
      if (op->opcode == Opcode::kReshape && band.Feeds(*op)) {
        band.AddReshape(std::move(op));
        continue;
      }
      const bool waits = std::ranges::any_of(
          op->operands, [&](const Value* x) { return is_later.contains(BaseOf(x)->producer); });
      const Dims& rows = RowCounts(*op);
      if (!waits && band.Accepts(*op, rows)) {
        band.Add(std::move(op), rows);
        continue;
      }
      if (!band.empty()) ++skipped;
      if (waits || band.Feeds(*op) || Band(machine_).Accepts(*op, rows)) {
        is_later.insert(op.get());
        later.push_back(std::move(op));
      } else {
        block_.ops.push_back(std::move(op));
      }
    }
    Emit(band);
    pending_.insert(pending_.begin(), std::move_iterator(later.begin()),
                    std::move_iterator(later.end()));
  }

  // Empty for an op that cannot be in a band.
  const Dims& RowCounts(const Op& op) {
    const auto [entry, added] = rows_.try_emplace(&op);
    if (added && op.opcode == Opcode::kFusion && !memory::UpdatedOperand(op, 0) &&
        op.attributes.Find(ir::Attr::kBlockCount) == nullptr && !op.operands.empty()) {
      const loops::Kernel lowered = loops::Lower(op.regions[0]);
      for (int buffer = 0; buffer < std::ssize(lowered.buffers); ++buffer) {
        entry->second.push_back(loops::RowCount(lowered, buffer));
      }
    }
    return entry->second;
  }

  void Emit(Band& band) {
    const bool fuses = band.IsWorthFusing();
    if (fuses) AddFusionOf(band);
    for (OwnedOp& op : band.TakeOps()) {
      (fuses && op->opcode == Opcode::kFusion ? retired_ : block_.ops).push_back(std::move(op));
    }
  }

  void AddFusionOf(const Band& band) {
    Op& fusion =
        *ir::Builder(block_, band.stages().back()->location)
             .Create(Opcode::kFusion, {}, {}, {{ir::Attr::kBlockCount, band.BlockCount()}});
    ir::Block& region = fusion.regions.emplace_back();
    ir::Builder b(region);
    absl::flat_hash_map<const Value*, Value*> inside;
    absl::flat_hash_map<const Value*, int> inner_uses;
    for (const Op* stage : band.stages()) {
      ir::Values operands;
      for (Value* operand : stage->operands) {
        Value* base = BaseOf(operand);
        ++inner_uses[base];
        if (!inside.contains(base)) {
          fusion.operands.push_back(base);
          inside[base] = region.AddArgument(base->shape);
        }
        operands.push_back(b.Reshape(inside[base], operand->shape.dims));
      }
      const Op* copy = b.Clone(*stage, std::move(operands));
      for (const auto& result : stage->results) inside[result.get()] = copy->result(result->index);
    }
    for (const Op* stage : band.stages()) {
      for (const auto& result : stage->results) {
        if (inner_uses[result.get()] == uses_.Count(result.get())) continue;
        region.results.push_back(inside[result.get()]);
        moved_[result.get()] = fusion.AddResult(result->shape);
      }
    }
  }

  ir::Block& block_;
  const CpuMachine& machine_;
  ir::Uses uses_;
  std::deque<OwnedOp> pending_;
  absl::flat_hash_map<const Op*, Dims> rows_;
  Redirections moved_;
  std::vector<OwnedOp> retired_;  // Stages whose results `moved_` still names.
};

}  // namespace

void FuseRows(ir::Block& main, const CpuMachine& machine) {
  ir::ForEachArrayBlock(main, [&](ir::Block& block) { RowFuser(block, machine).Run(); });
}

}  // namespace tilerun::cpu
