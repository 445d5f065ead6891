// Calls, control flow, and ops that apply a computation to elements.

#include <utility>

#include "compiler/frontend/expand/captures.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/hlo/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::hlo {

using ir::Attr;
using ir::Block;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

// A combiner may work in wider types than the arrays, and then the results have its types.
// Converts one operand for each result, starting at each of `firsts`.
Values WidenedOperands(SourceOp& op, std::initializer_list<size_t> firsts) {
  Values operands = op.operands();
  for (size_t next : firsts) {
    for (const Shape& result : op.result_shapes()) {
      Require(next < operands.size(), "an operand is missing");
      operands[next] = op.builder().Convert(operands[next], result.type);
      ++next;
    }
  }
  return operands;
}

ir::Attributes WindowAttributes(const wire::Instruction::Window& window) {
  return {{Attr::kPadding, PaddingOf(window)},
          {Attr::kWindowDimensions, Column(window.dimensions(), &WindowDimension::size)},
          {Attr::kWindowStrides, Column(window.dimensions(), &WindowDimension::stride)}};
}

}  // namespace

std::vector<Block> ImportCallees(const SourceOp& op) {
  std::vector<Block> regions(op.instruction().callees.size());
  for (size_t i = 0; i < regions.size(); ++i) regions[i] = op.ImportCallee(i);
  return regions;
}

Values ConvertCall(SourceOp& op) { return op.InlineCallee(0, op.operands(), op.block()); }

// Each branch has an operand of its own. With a pred, the first branch is for true.
Values ConvertConditional(SourceOp& op) {
  Value* index = op.operand(0);
  if (index->shape.type == ElementType::kPred) {
    index = op.builder().Convert(op.builder().Unary(Opcode::kNot, index), ElementType::kS32);
  }
  std::vector<Block> branches(op.instruction().callees.size());
  // Every branch gets the operands of all.
  if (op.operands().size() * branches.size() > frontend::kMaxImportedOps) {
    OverLimit("it has too many branches and operands");
  }
  for (size_t i = 0; i < branches.size(); ++i) {
    branches[i].results = op.InlineCallee(i, op.leaves_of(i + 1), branches[i]);
  }
  Values operands = ir::Join({index}, frontend::PassCaptures(branches));
  return op.Create(Opcode::kCase, std::move(operands), {}, std::move(branches));
}

// HLO lists the body before the condition.
Values ConvertWhile(SourceOp& op) {
  std::vector<Block> regions = ImportCallees(op);
  std::ranges::reverse(regions);
  return op.Create(Opcode::kWhile, op.operands(), {}, std::move(regions));
}

Values ConvertMap(SourceOp& op) {
  return {frontend::Map(op.builder(), op.ImportCallee(0), op.operands(), op.result_shape())};
}

Values ConvertReduce(SourceOp& op) {
  return op.Create(Opcode::kReduce, WidenedOperands(op, {0, op.result_shapes().size()}),
                   {{Attr::kDimensions, ToDims(op.fields().dimensions())}}, ImportCallees(op));
}

Values ConvertReduceWindow(SourceOp& op) {
  const auto& window = op.fields().window().dimensions();
  ir::Attributes attributes = WindowAttributes(op.fields().window());
  attributes.Set(Attr::kBaseDilations, Column(window, &WindowDimension::base_dilation));
  attributes.Set(Attr::kWindowDilations, Column(window, &WindowDimension::window_dilation));
  return op.Create(Opcode::kReduceWindow, WidenedOperands(op, {0, op.result_shapes().size()}),
                   std::move(attributes), ImportCallees(op));
}

Values ConvertScatter(SourceOp& op) {
  const size_t count = op.result_shapes().size();
  Values operands = WidenedOperands(op, {0, count + 1});
  if (op.operand(0)->shape.element_count() == 0) {
    operands.resize(count);
    return operands;
  }
  const wire::Instruction::Indexing& numbers = op.fields().scatter();
  return op.Create(Opcode::kScatter, std::move(operands),
                   {{Attr::kUpdateWindowDims, ToDims(numbers.window_dims())},
                    {Attr::kInsertedWindowDims, ToDims(numbers.collapsed_dims())},
                    {Attr::kScatterDimsToOperandDims, ToDims(numbers.index_map())},
                    {Attr::kIndexVectorDim, numbers.index_vector_dim()},
                    {Attr::kInputBatchingDims, ToDims(numbers.operand_batching_dims())},
                    {Attr::kScatterIndicesBatchingDims, ToDims(numbers.indices_batching_dims())}},
                   ImportCallees(op));
}

Values ConvertSelectAndScatter(SourceOp& op) {
  for (const WindowDimension& dimension : op.fields().window().dimensions()) {
    if (dimension.base_dilation() != 1 || dimension.window_dilation() != 1) {
      Unsupported("dilated windows are not supported");
    }
  }
  return op.Create(Opcode::kSelectAndScatter, op.operands(), WindowAttributes(op.fields().window()),
                   ImportCallees(op));
}

Values ConvertSort(SourceOp& op) {
  return op.Create(Opcode::kSort, op.operands(),
                   {{Attr::kDimension, op.only_dimension()}, {Attr::kKeyCount, int64_t{0}}},
                   ImportCallees(op));
}

}  // namespace tilerun::hlo
