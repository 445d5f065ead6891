// Calls, control flow, and ops that apply a region to elements.

#include <utility>

#include "compiler/frontend/expand/captures.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Block;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

std::vector<Block> ImportRegions(SourceOp& op) {
  std::vector<Block> regions;
  regions.reserve(op.region_count());
  for (size_t i = 0; i < op.region_count(); ++i) regions.push_back(op.ImportRegion(i));
  return regions;
}

std::vector<Block> ImportScalarRegions(SourceOp& op) {
  std::vector<Block> regions = ImportRegions(op);
  for (Block& region : regions) region = CopyCaptures(std::move(region));
  return regions;
}

Values CreateWithCaptures(SourceOp& op, Opcode opcode, Values operands) {
  std::vector<Block> regions = ImportRegions(op);
  operands = ir::Join(std::move(operands), PassCaptures(regions));
  return CreateLike(op, opcode, std::move(operands), {}, std::move(regions));
}

// A combiner may work in wider types than the arrays, and then the results have its types.
// Converts one operand for each result, starting at `first`.
void WidenToResults(SourceOp& op, Values& operands, size_t first) {
  for (const Shape& result : op.result_shapes()) {
    Value* widened = op.builder().Convert(op.operand(first), result.type);
    operands[first++] = widened;
  }
}

// `region`, for arguments that were widened to `type`.
Block NarrowArguments(const Block& region, ElementType type) {
  Block wrapper;
  ir::Builder builder(wrapper);
  Values narrowed;
  for (const auto& argument : region.arguments) {
    narrowed.push_back(builder.Convert(wrapper.AddArgument({type, {}}), argument->shape.type));
  }
  wrapper.results = builder.Inline(region, narrowed);
  return wrapper;
}

}  // namespace

Values ConvertCall(SourceOp& op) { return op.InlineFunction(op.Get("callee").AsString()); }

Values ConvertComposite(SourceOp& op) {
  if (op.Get("name").AsString() == "chlo.top_k") return CreateTopK(op);
  if (auto results = CreateMathFunction(op, op.Get("name").AsString(), "chlo.")) return *results;
  return op.InlineFunction(op.Get("decomposition").AsString());
}

Values ConvertInlineRegion(SourceOp& op) { return op.InlineRegion(); }

Values ConvertCase(SourceOp& op) { return CreateWithCaptures(op, Opcode::kCase, op.operands()); }

Values ConvertIf(SourceOp& op) {
  Value* is_false = op.builder().Unary(Opcode::kNot, op.operand(0));
  return CreateWithCaptures(op, Opcode::kCase, {op.builder().Convert(is_false, ElementType::kS32)});
}

Values ConvertWhile(SourceOp& op) { return CreateWithCaptures(op, Opcode::kWhile, op.operands()); }

Values ConvertMap(SourceOp& op) {
  return {Map(op.builder(), CopyCaptures(op.ImportRegion(0)), op.operands(), op.result_shape())};
}

Values ConvertReduction(SourceOp& op) {
  Values operands = op.operands();
  WidenToResults(op, operands, 0);
  WidenToResults(op, operands, operands.size() / 2);
  return CreateLike(op, op.info().opcode.value(), std::move(operands), op.CommonAttributes(),
                    ImportScalarRegions(op));
}

Values ConvertScatter(SourceOp& op) {
  Values operands = op.operands();
  const size_t count = operands.size() / 2;
  WidenToResults(op, operands, 0);
  if (op.operand(0)->shape.element_count() == 0) {
    operands.resize(count);
    return operands;
  }
  WidenToResults(op, operands, count + 1);
  ir::Attributes attributes = op.CommonAttributes();
  // Version 1 has no batching dimensions.
  for (const Attr attr : {Attr::kInputBatchingDims, Attr::kScatterIndicesBatchingDims}) {
    if (attributes.Find(attr) == nullptr) attributes.Set(attr, Dims());
  }
  return CreateLike(op, Opcode::kScatter, std::move(operands), std::move(attributes),
                    ImportScalarRegions(op));
}

Values ConvertSelectAndScatter(SourceOp& op) {
  const ElementType type = op.result_shape().type;
  std::vector<Block> regions = ImportScalarRegions(op);
  if (op.operand(0)->shape.type != type && !regions.empty()) {
    regions[0] = NarrowArguments(regions[0], type);
  }
  Values operands = op.operands();
  for (Value*& operand : operands) operand = op.builder().Convert(operand, type);
  return CreateLike(op, Opcode::kSelectAndScatter, std::move(operands), op.CommonAttributes(),
                    std::move(regions));
}

Values ConvertSort(SourceOp& op) {
  int64_t dimension = op.Get("dimension").AsInt();
  if (dimension < 0) dimension += op.operand(0)->shape.rank();
  return CreateLike(op, Opcode::kSort, op.operands(),
                    {{Attr::kDimension, dimension}, {Attr::kKeyCount, int64_t{0}}},
                    ImportScalarRegions(op));
}

}  // namespace tilerun::frontend
