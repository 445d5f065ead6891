#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/restore_order.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/blocks/write_sweep.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/passes/redirect.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Threshold;

// Smaller scores cost less to keep for a gradient than to compute again.
constexpr Threshold<int64_t> kLeastRepeatedBytes(8 << 20);
// Each block packs all the columns, so it wants many rows. It takes fewer only if that keeps it in
// a cache.
constexpr Threshold<int64_t> kIdealRows(96, /*least=*/3);
constexpr Threshold<int64_t> kLeastRows(24, /*least=*/3);
constexpr Threshold<int64_t> kMostBlockBytes(4 << 20);
// Twice that of write_sweep.cc, so that a block with half its columns hidden still has enough.
constexpr Threshold<int64_t> kLeastProducts(256 << 10);

// By label. Rows are cut to fit the cache, and small matrices are taken several at a time.
Dims BlockSizes(const Scores& scores, const CpuMachine& machine) {
  const int64_t row_bytes = scores.columns() * scores.element_bytes;
  const int64_t fitting = Threshold<int64_t>(machine.l2_bytes / 4) / row_bytes;
  const int64_t cached = kMostBlockBytes / row_bytes;
  const int64_t wanted = cached >= kLeastRows ? std::min<int64_t>(cached, kIdealRows) : kIdealRows;
  const int64_t ideal =
      std::max({fitting, wanted, kLeastProducts / scores.columns() / scores.depth});
  Dims sizes = scores.sizes;
  int64_t& last = sizes[scores.first_column - 1];
  if (2 * last > 3 * ideal)
    last = DivisorNear(last, ideal, CeilDiv(2 * ideal, 3), 3 * ideal / 2, ideal);
  for (int64_t label = scores.first_column - 2, rows = last; label >= 0; rows *= sizes[label--]) {
    const int64_t more = (label >= scores.first_row ? ideal : fitting / 4) / rows;
    sizes[label] = DivisorNear(sizes[label], more, 1, more, 1);
  }
  return sizes;
}

void BlockScoresOf(const Op& dot, ir::Block& block, const CpuMachine& machine) {
  const auto [scores, sweeps] = FindSweeps(block, dot);
  const bool pays_to_repeat =
      dot.shape().byte_size() >= kLeastRepeatedBytes && scores.columns() >= 2 * scores.depth;
  if (sweeps.empty() || (sweeps.size() > 1 && !pays_to_repeat)) return;
  const Dims sizes = BlockSizes(scores, machine);
  if (2 * Product(sizes) > Product(scores.sizes)) return;
  Redirections outputs;
  ir::Builder b(block, dot.location);
  for (const Sweep& sweep : sweeps) {
    const ir::Values wholes = WriteSweep(scores, sweep, sizes, b);
    for (size_t i = 0; i < wholes.size(); ++i)
      outputs[sweep.nodes[sweep.outputs[i].node].value] = wholes[i];
  }
  Redirect(block, outputs);
  ir::RestoreOrder(block);
}

}  // namespace

void BlockScores(ir::Block& main, const CpuMachine& machine) {
  const Threshold<int64_t> least_bytes(machine.l2_bytes / 2);
  const auto fits_s32 = [](int64_t size) { return size <= std::numeric_limits<int32_t>::max(); };
  ir::ForEachArrayBlock(main, [&](ir::Block& block) {
    std::vector<const Op*> dots;
    for (const auto& op : block.ops) {
      if (MakesScores(*op) && op->shape().byte_size() >= least_bytes &&
          std::ranges::all_of(op->operands, fits_s32,
                              [](const ir::Value* x) { return x->shape.element_count(); })) {
        dots.push_back(op.get());
      }
    }
    for (const Op* dot : dots) BlockScoresOf(*dot, block, machine);
  });
}

}  // namespace tilerun::cpu
