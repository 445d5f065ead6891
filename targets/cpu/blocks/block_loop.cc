#include "targets/cpu/blocks/block_loop.h"

#include <utility>

#include "compiler/ir/dims.h"
#include "compiler/passes/passes.h"

namespace tilerun::cpu {

using ir::Builder;
using ir::Opcode;
using ir::Value;
using ir::Values;

Value* Number(Builder& b, int64_t value) { return b.IntegerSplat({ElementType::kS32, {}}, value); }

Value* Apply(Builder& b, Opcode opcode, Value* x, int64_t y) {
  return b.Binary(opcode, x, Number(b, y));
}

ir::Op& CreateControl(Builder b, Opcode opcode, Values operands, std::span<const Shape> results) {
  b.set_location(nullptr);
  return *b.Create(opcode, std::move(operands), results);
}

ir::Block& AddRegion(ir::Op& op, std::span<Value* const> passed) {
  ir::Block& region = op.regions.emplace_back();
  for (const Value* value : passed) region.AddArgument(value->shape);
  return region;
}

Values WriteBlockLoop(int64_t trips, int64_t tasks, const Values& carries, const Values& reads,
                      TripWriter write_trip, Builder& outer) {
  const Values carried = ir::Join({Number(outer, 0)}, carries);
  const Values passed = ir::Join(carried, reads);
  ir::Op& loop = CreateControl(outer, Opcode::kWhile, passed, ir::ShapesOf(carried));
  loop.attributes = {{ir::Attr::kBlockCount, tasks}, {ir::Attr::kTripCount, trips}};
  ir::Block& condition = AddRegion(loop, passed);
  Builder test(condition);
  condition.results = {
      test.Compare(ir::Direction::kLt, condition.argument(0), Number(test, trips))};

  ir::Block& body = AddRegion(loop, passed);
  Builder b(body, outer.location());
  const Values arguments = ir::ArgumentsOf(body);
  const auto first_read = arguments.begin() + std::ssize(carried);
  const Values next = write_trip(arguments[0], {arguments.begin() + 1, first_read},
                                 {first_read, arguments.end()}, b);
  body.results = ir::Join({Apply(b, Opcode::kAdd, arguments[0], 1)}, next);
  passes::Simplify(body);
  passes::MergeDuplicates(body);
  const Values results = ir::ResultsOf(loop);
  return {results.begin() + 1, results.end()};
}

}  // namespace tilerun::cpu
