#include <algorithm>
#include <string>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

constexpr std::string_view kPlacementTargets[] = {"LayoutConstraint",
                                                  "MoveToDevice",
                                                  "MoveToHost",
                                                  "Pin",
                                                  "Sharding",
                                                  "Unpin",
                                                  "annotate_device_placement",
                                                  "xla.sdy.FuncResultSharding",
                                                  "xla.sdy.GlobalToLocalShape",
                                                  "xla.sdy.LocalToGlobalShape"};

constexpr std::string_view kPallasTargets[] = {"__gpu$xla.gpu.triton", "mosaic_gpu",
                                               "mosaic_gpu_v2",        "tpu_custom_call",
                                               "triton_kernel_call",   "triton_kernel_call_ffi"};

bool IsOneOf(std::string_view target, std::span<const std::string_view> targets) {
  return std::ranges::find(targets, target) != targets.end();
}

// The direction of a comparator that only compares its first two arguments.
std::optional<ir::Direction> PlainDirection(const ir::Block& comparator) {
  if (comparator.results.size() != 1 || comparator.arguments.size() < 2) return std::nullopt;
  const ir::Op* compare = ProducerIf(comparator.results[0], Opcode::kCompare);
  if (compare == nullptr ||
      compare->operands != Values{comparator.argument(0), comparator.argument(1)}) {
    return std::nullopt;
  }
  const auto* direction =
      std::get_if<int64_t>(compare->attributes.Find(Attr::kComparisonDirection));
  return direction == nullptr ? std::nullopt
                              : std::optional(static_cast<ir::Direction>(*direction));
}

bool IsPositionAlong(const Value* value, int64_t dimension) {
  const ir::Op* iota = ProducerIf(value, Opcode::kIota);
  return iota != nullptr && value->shape.type == ElementType::kS32 &&
         iota->attributes == ir::Attributes{{Attr::kIotaDimension, dimension}};
}

// The k largest of `x` along `dimension`, with their positions.
Values TopKAlong(ir::Builder& builder, Value* x, int64_t dimension, int64_t k) {
  const Dims order = ir::Join(ir::OtherDims(x->shape.rank(), {&dimension, 1}), {dimension});
  x = builder.Transpose(x, order);
  Shape shape = x->shape;
  shape.dims.back() = k;
  const Shape shapes[] = {shape, shape.WithType(ElementType::kS32)};
  Values results = ResultsOf(*builder.Create(Opcode::kTopK, {x}, shapes, {{Attr::kK, k}}));
  for (Value*& result : results) result = builder.Transpose(result, ir::InversePermutation(order));
  return results;
}

}  // namespace

bool OnlyPlacesItsOperands(std::string_view target) { return IsOneOf(target, kPlacementTargets); }

void RefuseForeignTarget(const std::string& target, bool calls_computation) {
  if (IsOneOf(target, kPallasTargets)) {
    Unsupported("compiled Pallas kernels (" + target + ") are not supported; pass interpret=True");
  }
  if (target == "CustomSPMDPartitioning") {
    Unsupported("a program with custom_partitioning must be lowered for this platform alone");
  }
  if (calls_computation) {
    Unsupported("the target " + target + " calls a computation, which is not supported");
  }
}

Values ApproxTopK(ir::Builder& builder, const Values& operands, int64_t dimension, int64_t k,
                  ir::Block comparator) {
  Value* x = operands[0];
  const Values arrays(operands.begin(), operands.begin() + std::ssize(operands) / 2);

  // Not every narrower float can be negated.
  if (arrays.size() == 2 && IsFloat(x->shape.type) && BitWidth(x->shape.type) >= 16 &&
      IsPositionAlong(arrays[1], dimension)) {
    const std::optional<ir::Direction> direction = PlainDirection(comparator);
    if (direction == ir::Direction::kGt) return TopKAlong(builder, x, dimension, k);
    if (direction == ir::Direction::kLt) {
      const Values top = TopKAlong(builder, builder.Unary(Opcode::kNegate, x), dimension, k);
      return {builder.Unary(Opcode::kNegate, top[0]), top[1]};
    }
  }
  ir::Op* sort = builder.Create(Opcode::kSort, arrays, ir::ShapesOf(arrays),
                                {{Attr::kDimension, dimension}, {Attr::kKeyCount, int64_t{0}}});
  sort->regions.push_back(std::move(comparator));
  Values results = ResultsOf(*sort);
  for (Value*& result : results) {
    Require(result->shape.dims == x->shape.dims, "the arrays differ in dimensions");
    result = builder.SliceInDim(result, dimension, 0, k);
  }
  return results;
}

}  // namespace tilerun::frontend
