#include <algorithm>
#include <optional>

#include "base/packing.h"
#include "compiler/eval/narrow_floats.h"
#include "compiler/ir/bitcasts.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/passes/passes.h"
#include "targets/cpu/products/view.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using enum ElementType;

// Smaller weights stay in the cache, however they are read.
constexpr ir::Threshold<int64_t> kLeastElements(64 << 10, /*least=*/16);
constexpr ir::Threshold<int64_t> kLeastSide(64, /*least=*/2);
// Scales for smaller groups would be most of the work.
constexpr ir::Threshold<int64_t> kLeastGroup(16, /*least=*/2);
// For up to so many rows, the library reads f32 weights without packing them.
constexpr int64_t kMostRowsOfF32 = 6;
// For more, a plain product does as well with weights of whole bytes and no scales.
constexpr int64_t kMostStreamedRows = 16;
// Weights on the left need the result transposed, which for more rows would cost more than it
// saves.
constexpr int64_t kMostRowsIfOnLeft = 32;

// The value before `x` was widened, or null if it was not.
Value* NarrowerThan(const Value* x) {
  const Op* convert = ir::ProducerIf(x, Opcode::kConvert);
  return convert != nullptr && library::Widens(convert->operand_shape(0).type, x->shape.type)
             ? convert->operands[0]
             : nullptr;
}

Value* Narrowest(Value* x) {
  x = ir::BaseOf(x);
  while (Value* narrower = NarrowerThan(x)) x = ir::BaseOf(narrower);
  return x;
}

// How many binary digits a value of a type of at most 8 bits needs.
int Digits(ElementType type) {
  if (!IsFloat(type)) return BitWidth(type) - IsSigned(type);
  return type == kF8E8M0FNU ? 1 : eval::FormatOf(type).mantissa_bits + 1;
}

// Whether the product of narrow weights and their scales is what it would be in f32. In bf16 it is
// if the scales were stored as narrowly as block formats have them.
bool MultipliesAsF32(ElementType weights, const Value* scales) {
  constexpr int kBF16Digits = 8;
  if (scales->shape.type != kBF16) return scales->shape.type == kF32;
  if (const Op* broadcast = ir::ProducerIf(scales, Opcode::kBroadcastInDim))
    scales = broadcast->operands[0];
  const Op* convert = ir::ProducerIf(ir::BaseOf(scales), Opcode::kConvert);
  if (convert == nullptr || BitWidth(weights) > 8) return false;
  const ElementType stored = convert->operand_shape(0).type;
  return stored == kF8E8M0FNU ||
         (BitWidth(stored) <= 8 && Digits(weights) + Digits(stored) <= kBF16Digits);
}

// One operand of a product, seen as a dense matrix.
struct Weights {
  Value* stored = nullptr;
  int64_t depth = 0;
  int64_t columns = 0;
  bool is_transposed = false;  // The depth is the inner dimension.
  Op* scales = nullptr;        // The broadcast that `stored` is multiplied by, if any.
  Dims scale_dims;             // Its result's, with 1 for those within a group.
  Op* slice = nullptr;         // That takes `stored` from a stack, if any.
};

// Notes the scales, if `factor` is the same over groups along the depth.
bool TakeScales(const Value* factor, Weights& weights) {
  Op* broadcast = ir::ProducerIf(factor, Opcode::kBroadcastInDim);
  if (broadcast == nullptr) return false;
  Dims dims = factor->shape.dims;
  Dims varying(dims.size(), 1);
  const Dims& mapping = broadcast->Ints(Attr::kBroadcastDimensions);
  for (size_t i = 0; i < mapping.size(); ++i)
    varying[mapping[i]] = broadcast->operand_shape(0).dims[i];
  int64_t d = std::ssize(dims) - 1;
  int64_t inner = 1;
  while (!weights.is_transposed && inner < weights.columns) inner *= dims[d--];
  if (!weights.is_transposed && inner != weights.columns) return false;
  int64_t group = 1;
  for (; d >= 0 && varying[d] == 1 && weights.depth % (group * dims[d]) == 0; --d)
    group *= std::exchange(dims[d], 1);
  if (group < kLeastGroup) return false;
  weights.scales = broadcast;
  weights.scale_dims = dims;
  return true;
}

bool IsLayerOfStack(const Op& slice) {
  Dims dims = slice.operand_shape(0).dims;
  dims[0] = 1;
  return dims == slice.shape().dims && slice.operand_shape(1).type == kS32;
}

std::optional<Weights> WeightsOf(const Op& dot, int operand) {
  ir::DotSide side = ir::SideOf(dot, operand);
  Value* x = dot.operands[operand];
  Weights weights = {.depth = Product(ir::Pick(x->shape.dims, side.summed)),
                     .columns = Product(ir::Pick(x->shape.dims, side.free))};
  if (std::min(weights.depth, weights.columns) < kLeastSide ||
      x->shape.element_count() < kLeastElements)
    return {};
  for (;;) {
    if (const Op* transpose = ir::ProducerIf(x, Opcode::kTranspose)) {
      for (Dims* dims : {&side.summed, &side.free})
        *dims = ir::Pick(transpose->Ints(Attr::kPermutation), *dims);
      x = transpose->operands[0];
    } else if (Value* narrower = NarrowerThan(x)) {
      x = narrower;
    } else {
      break;
    }
  }
  weights.is_transposed = std::ranges::is_sorted(ir::Join(side.free, side.summed));
  if (!weights.is_transposed && !std::ranges::is_sorted(ir::Join(side.summed, side.free)))
    return {};

  weights.stored = Narrowest(x);
  const Op* multiply = ir::ProducerIf(weights.stored, Opcode::kMultiply);
  for (int i = 0; multiply != nullptr && weights.scales == nullptr && i < 2; ++i) {
    Value* narrow = Narrowest(multiply->operands[i]);
    const Value* factor = multiply->operands[1 - i];
    if (narrow->shape.type != kF32 && MultipliesAsF32(narrow->shape.type, factor) &&
        TakeScales(factor, weights)) {
      weights.stored = narrow;
    }
  }
  Op* slice = ir::ProducerIf(weights.stored, Opcode::kDynamicSlice);
  if (slice != nullptr && IsLayerOfStack(*slice)) weights.slice = slice;
  return weights;
}

// If not, generated code may make them where it reads them.
bool IsStored(const Weights& weights) {
  const Op* producer = weights.stored->producer;
  if (producer == nullptr || producer->opcode == Opcode::kConstant || weights.slice != nullptr)
    return true;
  // PackEdges takes bytes that a program unpacks itself as they are.
  return ir::SplitsElements(*producer) && IsPacked(producer->shape().type) &&
         producer->operand_shape(0).type == kU8;
}

Value* Multiply(const Op& dot, int operand, const Weights& weights, ir::Builder& b) {
  const ir::DotSide side = ir::SideOf(dot, 1 - operand);
  Value* x = b.Transpose(dot.operands[1 - operand], ir::Join(side.free, side.summed));
  const int64_t rows = x->shape.element_count() / weights.depth;
  const auto in_order = [&](int64_t depth) {
    return weights.is_transposed ? Dims{weights.columns, depth} : Dims{depth, weights.columns};
  };
  Value* stack = weights.slice != nullptr ? weights.slice->operands[0] : weights.stored;
  const int64_t layers = stack->shape.element_count() / weights.stored->shape.element_count();
  ir::Values operands = {
      b.Reshape(x, {rows, weights.depth}),
      b.Reshape(stack, ir::Join({layers}, in_order(weights.depth))),
      weights.slice != nullptr ? weights.slice->operands[1] : b.IntegerSplat({kS32, {}}, 0)};
  if (weights.scales != nullptr) {
    Value* source = b.Convert(weights.scales->operands[0], kF32);
    const Dims& mapping = weights.scales->Ints(Attr::kBroadcastDimensions);
    // A broadcast that adds no element would be a copy.
    if (source->shape.element_count() != Product(weights.scale_dims) ||
        !std::ranges::is_sorted(mapping)) {
      source = b.Broadcast(source, weights.scale_dims, mapping);
    }
    operands.push_back(b.Reshape(source, in_order(Product(weights.scale_dims) / weights.columns)));
  }
  Value* product = b.CreateOne(
      Opcode::kCustomCall, operands, {kF32, {rows, weights.columns}},
      ir::CallAttributes(ir::Builtin::kWeightsProduct, weights.is_transposed ? "transposed" : ""));
  if (operand == 0 && rows > 1) product = b.Transpose(product, {1, 0});
  return b.Reshape(product, dot.shape().dims);
}

}  // namespace

void StreamWeights(ir::Block& main, const CpuMachine& machine) {
  ir::RewriteArrayOps(main, [&](Op& op, ir::Builder& b) -> ir::Replacement {
    if (op.opcode != Opcode::kDotGeneral || op.shape().type != kF32 ||
        op.shape().element_count() == 0 || !op.Ints(Attr::kLhsBatchingDimensions).empty()) {
      return {};
    }
    const int larger =
        op.operand_shape(0).element_count() > op.operand_shape(1).element_count() ? 0 : 1;
    const std::optional<Weights> weights = WeightsOf(op, larger);
    if (!weights) return {};
    const int64_t rows = op.shape().element_count() / weights->columns;
    const ElementType type = weights->stored->shape.type;
    const bool needs_copy =
        weights->scales != nullptr || BitWidth(type) < 8 ||
        (rows <= kMostStreamedRows && (type != kF32 || weights->slice != nullptr));
    // Generated code does as well on f32 from the cache, and fuses what follows.
    const bool is_thin =
        rows <= kMostRowsOfF32 && !weights->is_transposed &&
        weights->stored->shape.byte_size() > ir::Threshold<int64_t>(machine.l2_bytes);
    const bool pays =
        IsStored(*weights) && (needs_copy || is_thin) && (larger == 1 || rows <= kMostRowsIfOnLeft);
    return pays ? ir::ReplaceWith(Multiply(op, larger, *weights, b)) : ir::Replacement();
  });
}

}  // namespace tilerun::cpu
