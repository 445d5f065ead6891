#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Block;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

bool WorksOnWholeArrays(const ir::Op& op) {
  if (op.results.size() != 1 || !op.shape().dims.empty()) return false;
  if (op.opcode == Opcode::kBitcastConvert) {
    return op.operands.size() == 1 && op.operand_shape(0).dims.empty();
  }
  return IsElementwise(op.opcode) || op.opcode == Opcode::kConstant;
}

// Applies a region of elementwise ops to whole arrays.
Value* MapAtOnce(ir::Builder& builder, const Block& region, const Values& inputs,
                 const Dims& dims) {
  absl::flat_hash_map<const Value*, Value*> arrays;
  for (const auto& argument : region.arguments) arrays[argument.get()] = inputs[argument->index];
  for (const auto& op : region.ops) {
    Values operands;
    for (const Value* operand : op->operands) operands.push_back(arrays.at(operand));
    arrays[op->result()] =
        op->opcode == Opcode::kConstant
            ? builder.Broadcast(builder.Constant(op->literal()), dims)
            : builder.CreateOne(op->opcode, operands, op->shape().WithDims(dims), op->attributes);
  }
  return arrays.at(region.results[0]);
}

// Applies any region, one element in each trip of a loop. The loop's operands are the position,
// the flat result, and the flat inputs.
Value* MapInLoop(ir::Builder& builder, const Block& region, const Values& inputs,
                 const Shape& result) {
  const Shape position_shape{ElementType::kS64, {}};
  const int64_t count = result.element_count();
  if (count == 0) return builder.Splat(result, 0);
  Values operands = {builder.IntegerSplat(position_shape, 0),
                     builder.Splat(result.WithDims({count}), 0)};
  for (Value* input : inputs) operands.push_back(builder.Reshape(input, {count}));
  ir::Op* loop =
      builder.Create(Opcode::kWhile, operands, ir::ShapesOf(std::span(operands).first(2)));
  loop->regions.resize(2);
  for (Block& block : loop->regions) {
    for (const Value* operand : operands) block.AddArgument(operand->shape);
  }

  Block& condition = loop->regions[0];
  ir::Builder test(condition, builder.location());
  condition.results = {test.Compare(ir::Direction::kLt, condition.argument(0),
                                    test.IntegerSplat(position_shape, count))};

  Block& body = loop->regions[1];
  ir::Builder step(body, builder.location());
  Value* position = body.argument(0);
  Values elements;
  for (size_t i = 2; i < operands.size(); ++i) {
    Value* element =
        step.CreateOne(Opcode::kDynamicSlice, {body.argument(i), position},
                       operands[i]->shape.WithDims({1}), {{Attr::kSliceSizes, Dims{1}}});
    elements.push_back(step.Reshape(element, {}));
  }
  Value* mapped = step.Reshape(step.Inline(region, elements)[0], {1});
  body.results = {step.Binary(Opcode::kAdd, position, step.IntegerSplat(position_shape, 1)),
                  step.DynamicUpdateSlice(body.argument(1), mapped, {position})};
  return builder.Reshape(loop->result(1), result.dims);
}

}  // namespace

Value* Map(ir::Builder& builder, const Block& region, const Values& inputs, const Shape& result) {
  Require(region.arguments.size() == inputs.size() && region.results.size() == 1,
          "the region must take one scalar for each array and return one");
  const bool at_once =
      std::ranges::all_of(region.ops, [](const auto& inner) { return WorksOnWholeArrays(*inner); });
  return at_once ? MapAtOnce(builder, region, inputs, result.dims)
                 : MapInLoop(builder, region, inputs, result);
}

}  // namespace tilerun::frontend
