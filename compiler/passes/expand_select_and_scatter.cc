#include "compiler/passes/expand_select_and_scatter.h"

#include <algorithm>
#include <limits>

#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/passes/passes.h"

namespace tilerun::passes {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Direction;
using ir::Op;
using ir::Opcode;
using ir::Value;

// Combines (value, position) pairs. Padding has position -1, and never wins.
ir::Block WinnerRegion(const ir::Block& select, ElementType type, ElementType position_type) {
  ir::Block region;
  Builder b(region);
  Value* first = region.AddArgument({type, {}});
  Value* first_position = region.AddArgument({position_type, {}});
  Value* second = region.AddArgument({type, {}});
  Value* second_position = region.AddArgument({position_type, {}});
  Value* zero = b.IntegerSplat({position_type, {}}, 0);
  Value* preferred = b.Inline(select, ir::Values{first, second})[0];
  Value* first_wins =
      b.Binary(Opcode::kAnd, preferred, b.Compare(Direction::kGe, first_position, zero));
  Value* keep = b.Binary(Opcode::kOr, first_wins, b.Compare(Direction::kLt, second_position, zero));
  region.results = {b.Select(keep, first, second), b.Select(keep, first_position, second_position)};
  return region;
}

// Gives each element of the operand the value of the one window that it may be in.
Value* RepeatOverWindows(const Op& op, Builder& b, Value* per_window, Value* fill) {
  const Dims& strides = op.Ints(Attr::kWindowStrides);
  Dims split;
  Dims mapping;
  Dims joined;
  Dims low;
  Dims high;
  for (size_t d = 0; d < strides.size(); ++d) {
    mapping.push_back(std::ssize(split));
    split.push_back(per_window->shape.dims[d]);
    if (strides[d] > 1) split.push_back(strides[d]);
    joined.push_back(per_window->shape.dims[d] * strides[d]);
    low.push_back(-op.Ints(Attr::kPadding)[2 * d]);
    high.push_back(op.shape().dims[d] - joined[d] - low[d]);
  }
  return b.Pad(b.Reshape(b.Broadcast(per_window, split, mapping), joined), fill, low, high);
}

}  // namespace

bool CanExpandSelectAndScatter(const Shape& result) {
  return result.element_count() > 0 && 2 * result.rank() <= kMaxRank;
}

Value* ExpandSelectAndScatter(const Op& op, Value* is_candidate, Builder& b) {
  const Shape& shape = op.shape();
  Value* source = op.operands[1];
  Value* init = op.operands[2];
  const int64_t count = shape.element_count();

  const ElementType position_type =
      count <= std::numeric_limits<int32_t>::max() ? ElementType::kS32 : ElementType::kS64;
  const ElementType type = op.operand_shape(0).type;
  // Windows never span these leading dimensions, so positions count within one batch.
  int64_t lead = 0;
  while (lead < shape.rank() && op.Ints(Attr::kWindowDimensions)[lead] == 1 &&
         op.Ints(Attr::kWindowStrides)[lead] == 1 && op.Ints(Attr::kPadding)[2 * lead] == 0 &&
         op.Ints(Attr::kPadding)[2 * lead + 1] == 0) {
    ++lead;
  }
  const Dims batching = ir::Sequence(lead);
  Dims flat_dims = ir::Pick(shape.dims, batching);
  flat_dims.push_back(count / Product(flat_dims));
  Value* positions = b.Reshape(b.Iota({position_type, flat_dims}, lead), shape.dims);
  Value* nowhere = b.IntegerSplat({position_type, {}}, -1);
  Value* candidates = is_candidate == nullptr
                          ? positions
                          : b.Select(is_candidate, positions, b.Broadcast(nowhere, shape.dims));
  ir::Attributes window = op.attributes;
  window.Set(Attr::kBaseDilations, Dims(shape.rank(), 1));
  window.Set(Attr::kWindowDilations, Dims(shape.rank(), 1));
  Op* best =
      b.Create(Opcode::kReduceWindow, {op.operands[0], candidates, init, nowhere},
               {{source->shape.WithType(type), source->shape.WithType(position_type)}}, window);
  best->regions.push_back(WinnerRegion(op.regions[0], type, position_type));
  Value* winners = best->result(1);

  const std::optional<Opcode> combine = ir::SoleBinaryOp(op.regions[1]);
  const bool overlapping = !std::ranges::equal(op.Ints(Attr::kWindowDimensions),
                                               op.Ints(Attr::kWindowStrides), std::less_equal());
  if (!overlapping && combine == Opcode::kAdd) {
    Value* won = b.Compare(Direction::kEq, RepeatOverWindows(op, b, winners, nowhere), positions);
    Value* untouched = b.Broadcast(init, shape.dims);
    Value* sum = b.Binary(Opcode::kAdd, untouched, RepeatOverWindows(op, b, source, init));
    return b.Select(won, sum, untouched);
  }
  Value* flat = b.CreateOne(Opcode::kScatter, {b.Broadcast(init, flat_dims), winners, source},
                            shape.WithDims(flat_dims),
                            {{Attr::kUpdateWindowDims, Dims{}},
                             {Attr::kInsertedWindowDims, Dims{lead}},
                             {Attr::kInputBatchingDims, batching},
                             {Attr::kScatterIndicesBatchingDims, batching},
                             {Attr::kScatterDimsToOperandDims, Dims{lead}},
                             {Attr::kIndexVectorDim, shape.rank()}});
  flat->producer->regions.push_back(ir::CloneBlock(op.regions[1]));
  return b.Reshape(flat, shape.dims);
}

void ExpandSelectAndScatter(ir::Block& main) {
  ir::RewriteAll(main, [](Op& op, Builder& b) -> ir::Replacement {
    if (op.opcode != Opcode::kSelectAndScatter || !CanExpandSelectAndScatter(op.shape()) ||
        op.operand_shape(1).element_count() == 0) {
      return {};
    }
    return ir::ReplaceWith(ExpandSelectAndScatter(op, /*is_candidate=*/nullptr, b));
  });
}

}  // namespace tilerun::passes
