#include <algorithm>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/uses.h"
#include "compiler/loops/lower.h"
#include "compiler/loops/rows.h"
#include "compiler/memory/in_place.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/products/fused_product.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::BaseOf;
using ir::Op;
using ir::Opcode;
using ir::Value;

// Fewer neighbours would leave lanes of the epilogue empty.
constexpr ir::Threshold<int64_t> kLeastGrain(16, /*least=*/2);
// A grain that is no part of a panel makes the product's blocks at least that wide.
constexpr int64_t kPanel = 64;
constexpr int64_t kMostGrain = 1024;
// Threads can then share only the rows, and each packs all of the other operand.
constexpr ir::Threshold<int64_t> kLeastWholeRows(96);

// The op that the library runs for a product, or null if it is none or has an epilogue.
const Op* UnfinishedCore(const Op& op) {
  if (library::EpilogueOf(op) != nullptr) return nullptr;
  return IsLibraryCall(op) ? &op : library::CoreOf(op);
}

// How many elements of a product's result a kernel should take at a time, or 0 if it cannot.
int64_t GrainFor(const Op& core, const Op& fusion, int operand) {
  const int64_t run = library::ResultRunOf(core);
  if (run < kLeastGrain) return 0;
  const int64_t count = core.shape().element_count();
  const loops::Kernel kernel = loops::Lower(fusion.regions[0]);
  const auto loads_sums = [&](loops::NodeId id) {
    return kernel.nodes[id].kind == loops::NodeKind::kLoad && kernel.nodes[id].immediate == operand;
  };
  if (std::ranges::none_of(kernel.live, loads_sums)) return 0;
  const int64_t least = count / loops::RowCount(kernel, operand);
  const int64_t part = std::gcd(run, kPanel);
  if (run > kPanel && part >= kLeastGrain && part % least == 0) return part;
  const bool has_rows = run <= 2 * kPanel || count / run >= kLeastWholeRows;
  return run <= kMostGrain && has_rows && run % least == 0 ? run : 0;
}

// Makes `fusion` one of a product, with what it was as the epilogue.
void Absorb(const Op& product, int operand, int64_t parts, Op& fusion) {
  ir::Block region;
  ir::Builder b(region, fusion.location);
  const Dims sums_dims = fusion.operand_shape(operand).dims;
  // The product's first operand takes the place of its result, and the others go last.
  ir::Values operands = fusion.operands;
  operands[operand] = product.operands[0];
  operands.insert(operands.end(), product.operands.begin() + 1, product.operands.end());
  for (const Value* x : operands) region.AddArgument(x->shape);
  ir::Values inner = ir::ArgumentsOf(region);
  const ir::Values factors = ir::Join<Value*>(
      {inner[operand]}, {inner.begin() + std::ssize(fusion.operands), inner.end()});
  Value* sums = product.opcode == Opcode::kFusion ? b.Inline(product.regions[0], factors)[0]
                                                  : b.Clone(product, factors)->result();
  inner.resize(fusion.operands.size());
  inner[operand] = b.Reshape(sums, sums_dims);
  region.results = ir::ResultsOf(*b.Clone(fusion, inner));
  fusion.regions[0] = std::move(region);
  fusion.operands = std::move(operands);
  fusion.attributes.Set(Attr::kBlockCount, parts);
  fusion.location = product.location;
}

void FuseIn(ir::Block& block, int64_t least_bytes) {
  const ir::Uses uses(block, ir::Uses::Reshapes::kTransparent);
  absl::flat_hash_map<const Op*, int> positions;
  absl::flat_hash_map<const Value*, int> overwritten_at;
  // A product then waits for its epilogue, and must not make an update copy one of its operands.
  const auto may_wait = [&](const Op& product) {
    return std::ranges::none_of(product.operands,
                                [&](const Value* x) { return overwritten_at.contains(BaseOf(x)); });
  };
  for (const auto& op : block.ops) {
    positions.emplace(op.get(), positions.size());
    for (const auto& result : op->results) {
      if (const std::optional<int> updated = memory::UpdatedOperand(*op, result->index)) {
        overwritten_at.try_emplace(BaseOf(op->operands[*updated]), positions.size());
      }
    }
    if (op->opcode != Opcode::kFusion || op->attributes.Find(Attr::kBlockCount) != nullptr)
      continue;
    // Of several products, the last has waited least.
    std::optional<int> last;
    const auto product_at = [&](int i) { return BaseOf(op->operands[i])->producer; };
    for (int i = 0; i < std::ssize(op->operands); ++i) {
      if (product_at(i) == nullptr || op->operand_shape(i).byte_size() < least_bytes ||
          UnfinishedCore(*product_at(i)) == nullptr ||
          uses.SoleUser(BaseOf(op->operands[i])) != op.get()) {
        continue;
      }
      if (!last || positions[product_at(i)] > positions[product_at(*last)]) last = i;
    }
    if (!last || overwritten_at.contains(BaseOf(op->operands[*last])) ||
        !may_wait(*product_at(*last)))
      continue;
    const Op& product = *product_at(*last);
    const int64_t grain = GrainFor(*UnfinishedCore(product), *op, *last);
    if (grain > 0) Absorb(product, *last, product.shape().element_count() / grain, *op);
  }
}

}  // namespace

void FuseEpilogues(ir::Block& main, const CpuMachine& machine) {
  // Smaller sums are still in the cache for a kernel of its own, whose loops are quicker for being
  // free.
  const ir::Threshold<int64_t> least_bytes(2 * machine.l2_bytes);
  ir::ForEachArrayBlock(main, [&](ir::Block& block) { FuseIn(block, least_bytes); });
}

}  // namespace tilerun::cpu
