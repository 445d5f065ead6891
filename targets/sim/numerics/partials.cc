// The matrix unit sums a few products in f32 in one pass, and keeps the running total in the type
// of the partials between passes.

#include <algorithm>
#include <functional>

#include "base/arithmetic.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/rewrite.h"
#include "targets/sim/numerics/rewrites.h"

namespace tilerun::numerics {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;
using enum ElementType;

Value* Index(Builder& b, int64_t value) { return b.IntegerSplat({kS64, {}}, value); }

Value* Times(Builder& b, Value* index, int64_t factor) {
  return b.Binary(Opcode::kMultiply, index, Index(b, factor));
}

// A part of an array: all of it, except along the dimensions that are narrowed.
class Window {
 public:
  Window(Builder& b, Value* array)
      : b_(b), array_(array), sizes_(array->shape.dims), starts_(sizes_.size(), Index(b, 0)) {}

  Window& Narrow(int64_t dimension, Value* start, int64_t size) {
    starts_[dimension] = start;
    sizes_[dimension] = size;
    return *this;
  }

  Value* Read() const {
    return b_.CreateOne(Opcode::kDynamicSlice, ir::Join({array_}, starts_),
                        array_->shape.WithDims(sizes_), {{Attr::kSliceSizes, sizes_}});
  }

 private:
  Builder& b_;
  Value* array_;
  Dims sizes_;
  Values starts_;
};

Value* PadToMultiple(Builder& b, Value* x, int64_t dimension, int64_t multiple) {
  const Dims none(x->shape.rank(), 0);
  Dims high = none;
  high[dimension] = RoundUp(x->shape.dims[dimension], multiple) - x->shape.dims[dimension];
  return b.Pad(x, b.Splat({x->shape.type, {}}, 0), none, high);
}

// Gives the f32 terms that the pass with this number adds.
using Pass = std::function<Value*(Builder&, Value* number, Value* lhs, Value* rhs)>;

Value* SumOfPasses(Builder& b, const Shape& shape, int64_t count, Value* lhs, Value* rhs,
                   const Pass& pass) {
  const Values operands = {Index(b, 0), b.Splat(shape, 0), lhs, rhs};
  Op* loop = b.Create(Opcode::kWhile, operands, {{operands[0]->shape, shape}});
  // The simulator knows loops by their locations, and this is none of those that it planned.
  loop->location = nullptr;
  loop->regions.resize(2);
  for (ir::Block& region : loop->regions) {
    for (const Value* operand : operands) region.AddArgument(operand->shape);
  }
  ir::Block& condition = loop->regions[0];
  Builder test(condition, b.location());
  condition.results = {test.Compare(ir::Direction::kLt, condition.argument(0), Index(test, count))};

  ir::Block& body = loop->regions[1];
  Builder step(body, b.location());
  Value* terms = pass(step, body.argument(0), body.argument(2), body.argument(3));
  Value* sum = step.Binary(Opcode::kAdd, step.Convert(body.argument(1), kF32), terms);
  body.results = {step.Binary(Opcode::kAdd, body.argument(0), Index(step, 1)),
                  step.Convert(sum, kF16)};
  return loop->result(1);
}

// Orders the dimensions as batch, free and summed, and makes one of the summed ones.
Value* WithSumLast(Builder& b, const Op& dot, int operand) {
  Value* x = dot.operands[operand];
  const ir::DotSide side = ir::SideOf(dot, operand);
  const Dims kept = ir::Join(side.batching, side.free);
  const Dims dims = ir::Join(ir::Pick(x->shape.dims, kept), {ir::SizesOf(dot).inner});
  return b.Reshape(b.Transpose(x, ir::Join(kept, side.summed)), dims);
}

ir::Replacement SplitDot(const Op& op, Builder& b, int64_t length) {
  Value* lhs = WithSumLast(b, op, 0);
  Value* rhs = WithSumLast(b, op, 1);
  const int64_t count = CeilDiv(lhs->shape.dims.back(), length);
  if (count == 1) return {};
  const int64_t lhs_last = lhs->shape.rank() - 1;
  const int64_t rhs_last = rhs->shape.rank() - 1;
  const Dims batch = ir::Sequence(std::ssize(op.Ints(Attr::kLhsBatchingDimensions)));
  const Pass pass = [&](Builder& in, Value* number, Value* left, Value* right) {
    Value* start = Times(in, number, length);
    return in.CreateOne(Opcode::kDotGeneral,
                        {Window(in, left).Narrow(lhs_last, start, length).Read(),
                         Window(in, right).Narrow(rhs_last, start, length).Read()},
                        op.shape().WithType(kF32),
                        {{Attr::kLhsBatchingDimensions, batch},
                         {Attr::kRhsBatchingDimensions, batch},
                         {Attr::kLhsContractingDimensions, Dims{lhs_last}},
                         {Attr::kRhsContractingDimensions, Dims{rhs_last}}});
  };
  lhs = PadToMultiple(b, lhs, lhs_last, length);
  rhs = PadToMultiple(b, rhs, rhs_last, length);
  return ir::ReplaceWith(SumOfPasses(b, op.shape(), count, lhs, rhs, pass));
}

// The input with its padding and dilation written out, and its features split into the group and
// the feature within it.
Value* ExplicitInput(const Op& op, Builder& b) {
  Value* x = op.operands[0];
  Dims low(x->shape.rank(), 0);
  Dims high = low;
  Dims interior = low;
  const Dims& spatial = op.Ints(Attr::kInputSpatialDimensions);
  for (size_t i = 0; i < spatial.size(); ++i) {
    low[spatial[i]] = op.Ints(Attr::kPadding)[2 * i];
    high[spatial[i]] = op.Ints(Attr::kPadding)[2 * i + 1];
    interior[spatial[i]] = op.Ints(Attr::kLhsDilation)[i] - 1;
  }
  x = b.Pad(x, b.Splat({kF16, {}}, 0), low, high, interior);

  const int64_t feature = op.Int(Attr::kInputFeatureDimension);
  Dims split = x->shape.dims;
  split[feature] /= op.Int(Attr::kFeatureGroupCount);
  split.insert(split.begin() + feature, op.Int(Attr::kFeatureGroupCount));
  return b.Reshape(x, split);
}

// A pass takes one position of the kernel, and a few input features there.
ir::Replacement SplitConvolution(const Op& op, Builder& b, int64_t length) {
  const int64_t feature = op.Int(Attr::kInputFeatureDimension);
  const int64_t kernel_feature = op.Int(Attr::kKernelInputFeatureDimension);
  const Dims& kernel_spatial = op.Ints(Attr::kKernelSpatialDimensions);
  const Dims& kernel_dims = op.operand_shape(1).dims;
  const Dims taps = ir::Pick(kernel_dims, kernel_spatial);
  length = std::min(length, kernel_dims[kernel_feature]);
  const int64_t parts = CeilDiv(kernel_dims[kernel_feature], length);
  if (parts * Product(taps) == 1) return {};

  ir::Attributes attributes = op.attributes;
  attributes.Set(Attr::kPadding, Dims(2 * taps.size(), 0));
  attributes.Set(Attr::kLhsDilation, Dims(taps.size(), 1));
  const Pass pass = [&](Builder& in, Value* number, Value* input, Value* kernel) {
    const auto take_digit = [&](int64_t base) {
      Value* digit = in.Binary(Opcode::kRemainder, number, Index(in, base));
      number = in.Binary(Opcode::kDivide, number, Index(in, base));
      return digit;
    };
    Window lhs(in, input);
    Window rhs(in, kernel);
    Value* first_feature = Times(in, take_digit(parts), length);
    lhs.Narrow(feature + 1, first_feature, length);
    rhs.Narrow(kernel_feature, first_feature, length);
    for (int64_t i = std::ssize(taps) - 1; i >= 0; --i) {
      Value* tap = take_digit(taps[i]);
      const int64_t along = op.Ints(Attr::kInputSpatialDimensions)[i];
      const int64_t outputs = op.shape().dims[op.Ints(Attr::kOutputSpatialDimensions)[i]];
      lhs.Narrow(along + (along > feature), Times(in, tap, op.Ints(Attr::kRhsDilation)[i]),
                 (outputs - 1) * op.Ints(Attr::kWindowStrides)[i] + 1);
      rhs.Narrow(kernel_spatial[i], tap, 1);
    }
    Value* split = lhs.Read();
    Dims merged = split->shape.dims;
    merged[feature] *= length;
    merged.erase(merged.begin() + feature + 1);
    return in.CreateOne(Opcode::kConvolution, {in.Reshape(split, merged), rhs.Read()},
                        op.shape().WithType(kF32), attributes);
  };
  Value* input = PadToMultiple(b, ExplicitInput(op, b), feature + 1, length);
  Value* kernel = PadToMultiple(b, op.operands[1], kernel_feature, length);
  return ir::ReplaceWith(SumOfPasses(b, op.shape(), parts * Product(taps), input, kernel, pass));
}

}  // namespace

void RoundPartials(ir::Block& main, int64_t pass_length) {
  ir::RewriteArrayOps(main, [&](Op& op, Builder& b) -> ir::Replacement {
    if (op.opcode != Opcode::kDotGeneral && op.opcode != Opcode::kConvolution) return {};
    const auto has_f16_elements = [](const Value* value) {
      return value->shape.type == kF16 && value->shape.element_count() > 0;
    };
    if (!std::ranges::all_of(ir::Join(op.operands, {op.result()}), has_f16_elements)) return {};
    return (op.opcode == Opcode::kDotGeneral ? SplitDot : SplitConvolution)(op, b, pass_length);
  });
}

}  // namespace tilerun::numerics
