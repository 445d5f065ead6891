#include <algorithm>
#include <limits>
#include <map>

#include "base/arithmetic.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/blocks/op_layouts.h"
#include "targets/cpu/blocks/write_sweep.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Threshold;
using ir::Value;

// Each block reads all of the other operand, which fewer lines would not pay for.
constexpr Threshold<int64_t> kLeastLines(128, /*least=*/2);
// More would be work that is better done once, if anything else wants it too.
constexpr size_t kMostNodes = 48;

// The nodes of a dot, with the pointwise ops that make one of its operands.
class Gatherer {
 public:
  Gatherer(const Op& dot, int side, const Layout& layout) {
    const std::optional<Layouts> layouts = OperandLayouts(dot, layout);
    Node product = {.value = dot.result(), .layout = layout};
    for (int i = 0; layouts && i < 2; ++i)
      product.operands.push_back(Add(dot.operands[i], (*layouts)[i], i == side));
    sweep_.outputs = {{static_cast<int>(sweep_.nodes.size())}};
    sweep_.nodes.push_back(std::move(product));
  }

  const Sweep& sweep() const { return sweep_; }
  // Of what the operand is made from.
  int64_t read_bytes() const { return read_bytes_; }
  // Whether it takes more than FuseOperands can fold.
  bool computes() const { return computes_; }

 private:
  int Add(Value* value, const Layout& layout, bool is_made) {
    if (const auto known = ids_.find({value, layout}); known != ids_.end()) return known->second;
    const Op* op = value->producer;
    const bool is_source =
        op != nullptr &&
        ((op->opcode == Opcode::kConstant && value->shape.rank() == 0) ||
         (op->opcode == Opcode::kIota && layout[op->Int(ir::Attr::kIotaDimension)].size() <= 1));
    const bool is_cheap =
        is_made && op != nullptr && (is_source || IsPointwise(*op)) && ++made_count_ <= kMostNodes;
    const std::optional<Layouts> layouts = is_cheap ? OperandLayouts(*op, layout) : std::nullopt;
    Node node = {.value = value, .layout = layout, .is_read = !layouts};
    if (is_made && !layouts) read_bytes_ += value->shape.byte_size();
    for (size_t i = 0; layouts && i < layouts->size(); ++i) {
      computes_ = computes_ || (op->opcode != Opcode::kConvert && op->opcode != Opcode::kReshape &&
                                op->opcode != Opcode::kTranspose);
      // What is broadcast is small, so it is computed once, before the loop.
      Value* operand = op->operands[i];
      const bool is_small =
          op->opcode == Opcode::kBroadcastInDim && !ir::ProducerIf(operand, Opcode::kConstant);
      node.operands.push_back(Add(operand, (*layouts)[i], !is_small));
    }
    sweep_.nodes.push_back(std::move(node));
    return ids_[{value, layout}] = static_cast<int>(sweep_.nodes.size()) - 1;
  }

  Sweep sweep_;
  std::map<std::pair<const Value*, Layout>, int> ids_;
  size_t made_count_ = 0;
  int64_t read_bytes_ = 0;
  bool computes_ = false;
};

ir::Replacement InBlocks(const Op& dot, const CpuMachine& machine, ir::Builder& b) {
  if (dot.opcode != Opcode::kDotGeneral || !IsLibraryCall(dot) || IsComplex(dot.shape().type))
    return {};
  const int side =
      dot.operand_shape(0).element_count() > dot.operand_shape(1).element_count() ? 0 : 1;
  const Shape& operand = dot.operand_shape(side);
  const int64_t bytes = operand.byte_size();
  // With a result as large, the product itself is most of the time and of the memory.
  if (bytes < Threshold<int64_t>(4 * machine.l2_bytes) || bytes < dot.shape().byte_size() ||
      operand.element_count() > std::numeric_limits<int32_t>::max()) {
    return {};
  }

  // The batch and the operand's own dimensions are cut, as the rows of scores are.
  const ir::DotSide dims = ir::SideOf(dot, side);
  const int64_t batch = std::ssize(dims.batching);
  const int64_t free = std::ssize(dims.free);
  Layout layout = Unlabelled(dot.shape().dims);
  Scores cut;
  for (const int64_t d :
       ir::Join(ir::Sequence(batch),
                ir::Sequence(free, side == 0 ? batch : dot.shape().rank() - free))) {
    if (layout[d].empty()) continue;
    layout[d][0].label = cut.first_column++;
    cut.sizes.push_back(layout[d][0].size);
  }
  const Gatherer gathered(dot, side, layout);
  if (cut.sizes.empty() || !gathered.computes() || 2 * gathered.read_bytes() > bytes) return {};

  const int64_t line_bytes = bytes / Product(cut.sizes);
  const int64_t ideal =
      std::max<int64_t>(Threshold<int64_t>(machine.l2_bytes / 2) / line_bytes, kLeastLines);
  Dims sizes = cut.sizes;
  if (sizes.back() >= 2 * ideal) sizes.back() = RoundUp(ideal, kLeastLines);
  for (int64_t label = std::ssize(sizes) - 2, lines = sizes.back(); label >= 0;
       lines *= sizes[label--]) {
    sizes[label] = DivisorNear(sizes[label], ideal / lines, 1, ideal / lines, 1);
  }
  if (2 * Product(sizes) > Product(cut.sizes)) return {};
  return WriteSweep(cut, gathered.sweep(), sizes, b);
}

}  // namespace

void BlockOperands(ir::Block& main, const CpuMachine& machine) {
  ir::RewriteBlock(main, [&](Op& op, ir::Builder& b) {
    // The products of a loop over blocks are small already.
    if (ir::IsLoopOrCase(op.opcode) && op.attributes.Find(ir::Attr::kBlockCount) == nullptr) {
      for (ir::Block& region : op.regions) BlockOperands(region, machine);
    }
    return InBlocks(op, machine, b);
  });
}

}  // namespace tilerun::cpu
