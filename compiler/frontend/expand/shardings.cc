#include <string>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/text_reader.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using spmd::Annotation;
using spmd::Placement;
using spmd::Split;

namespace {

// A manual computation on one array.
Value* CreateManual(ir::Builder& builder, Value* x, const Shape& result, const Split& axes,
                    const Annotation& in, const Annotation& out, ir::Block body, int64_t count) {
  Value* y = builder.CreateOne(Opcode::kManualComputation, {x}, result,
                               {{Attr::kInShardings, in.ToString(count)},
                                {Attr::kOutShardings, out.ToString(count)},
                                {Attr::kManualAxes, spmd::SplitsToText({axes}, count)}});
  y->producer->regions.push_back(std::move(body));
  return y;
}

}  // namespace

Dims UnspecifiedDims(std::string_view backend_config) {
  spmd::TextReader reader(backend_config);
  if (!reader.Take("unspecified_dims=") || reader.Take("[]")) return {};
  return OrRefuse(reader.NumbersBetween("[", "]"));
}

// Leaves out what says nothing, so that combiners and constants stay plain. Between the calls that
// mark a manual region, all is replicated along the other axes.
Value* Constrain(ir::Builder& builder, Value* x, const Annotation& annotation,
                 int64_t partition_count) {
  const bool is_open = std::ssize(annotation.open_dims) == x->shape.rank();
  if (!annotation.manual.is_whole() || x->shape.type == ElementType::kToken ||
      (is_open && annotation.placement.Used().is_whole() && annotation.replicated.is_whole())) {
    return x;
  }
  return builder.CreateOne(Opcode::kShardingConstraint, {x}, x->shape,
                           {{Attr::kSharding, annotation.ToString(partition_count)}});
}

void AddToGroup(ir::Builder& builder, Value* x, int64_t group) {
  if (x->shape.rank() > 0)
    builder.Create(Opcode::kShardingGroup, {x}, {}, {{Attr::kGroupId, group}});
}

// HLO marks only the borders of a manual region. Each becomes a manual computation that does
// nothing, and calls the shards on its inner side replicated.
Value* CreateBorder(ir::Builder& builder, Value* x, const Shape& result,
                    const Annotation& outer_side, bool enters, int64_t partition_count) {
  Require(
      result.rank() == x->shape.rank() && std::ssize(outer_side.placement.dims) == result.rank(),
      "the ranks differ");
  const Annotation plain = {Placement::Replicated(result.rank())};
  const auto cross = [&](ir::Builder& at, Value* value) {
    ir::Block nothing;
    nothing.results = {nothing.AddArgument(enters ? result : x->shape)};
    return CreateManual(at, value, result, outer_side.placement.Used(), enters ? outer_side : plain,
                        enters ? plain : outer_side, std::move(nothing), partition_count);
  };
  if (outer_side.manual.is_whole()) return cross(builder, x);
  ir::Block nested;
  ir::Builder inside(nested, builder.location());
  nested.results = {cross(inside, nested.AddArgument(x->shape))};
  return CreateManual(builder, x, result, outer_side.manual, plain, plain, std::move(nested),
                      partition_count);
}

}  // namespace tilerun::frontend
