#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

// Arithmetic on the op's first operand, and on vectors with one element for each of its features.
class BatchNorm {
 public:
  BatchNorm(ir::Builder& builder, const Values& operands, const BatchNormOptions& options)
      : builder_(builder),
        operands_(operands),
        epsilon_(options.epsilon),
        shape_(operand(0)->shape),
        feature_(options.feature_index),
        others_(ir::OtherDims(shape_.rank(), {&feature_, 1})) {
    Require(feature_ >= 0 && feature_ < shape_.rank(), "a dimension is out of range");
  }

  Value* operand(size_t index) const {
    Require(index < operands_.size(), "an operand is missing");
    return operands_[index];
  }

  Value* Multiply(Value* x, Value* y) { return builder_.Binary(Opcode::kMultiply, x, y); }

  // Applies `opcode` to an array and a vector.
  Value* ByFeature(Opcode opcode, Value* array, Value* vector) {
    return builder_.Binary(opcode, array, builder_.Broadcast(vector, shape_.dims, {feature_}));
  }

  Value* Sum(Value* array) {
    Require(array->shape == shape_, "the arrays differ in shape");
    return builder_
        .Reduce({array}, {builder_.Splat({shape_.type, {}}, 0)}, others_,
                ir::BinaryRegion(Opcode::kAdd, shape_.type))
        ->result();
  }

  Value* Average(Value* sum) {
    const auto count = static_cast<double>(Product(ir::Pick(shape_.dims, others_)));
    return builder_.Binary(Opcode::kDivide, sum, builder_.Splat(sum->shape, count));
  }

  Value* InverseDeviation(Value* variance) {
    Value* epsilon = builder_.Convert(builder_.Constant(epsilon_), shape_.type);
    epsilon = builder_.Broadcast(epsilon, variance->shape.dims);
    return builder_.Unary(Opcode::kRsqrt, builder_.Binary(Opcode::kAdd, variance, epsilon));
  }

  // With the scale and the offset that are the op's second and third operands.
  Value* Normalize(Value* centered, Value* variance) {
    Value* factor = Multiply(operand(1), InverseDeviation(variance));
    return ByFeature(Opcode::kAdd, ByFeature(Opcode::kMultiply, centered, factor), operand(2));
  }

 private:
  ir::Builder& builder_;
  const Values& operands_;
  const Literal& epsilon_;
  const Shape& shape_;
  int64_t feature_;
  Dims others_;
};

}  // namespace

Values BatchNormInference(ir::Builder& builder, const Values& operands,
                          const BatchNormOptions& options) {
  BatchNorm norm(builder, operands, options);
  return {norm.Normalize(norm.ByFeature(Opcode::kSubtract, norm.operand(0), norm.operand(3)),
                         norm.operand(4))};
}

Values BatchNormTraining(ir::Builder& builder, const Values& operands,
                         const BatchNormOptions& options) {
  BatchNorm norm(builder, operands, options);
  Value* mean = norm.Average(norm.Sum(norm.operand(0)));
  Value* centered = norm.ByFeature(Opcode::kSubtract, norm.operand(0), mean);
  Value* variance = norm.Average(norm.Sum(norm.Multiply(centered, centered)));
  return {norm.Normalize(centered, variance), mean, variance};
}

Values BatchNormGrad(ir::Builder& builder, const Values& operands,
                     const BatchNormOptions& options) {
  BatchNorm norm(builder, operands, options);
  Value* gradient = norm.operand(4);
  Value* inverse_deviation = norm.InverseDeviation(norm.operand(3));
  Value* centered = norm.ByFeature(Opcode::kSubtract, norm.operand(0), norm.operand(2));
  Value* normalized = norm.ByFeature(Opcode::kMultiply, centered, inverse_deviation);
  Value* offset_gradient = norm.Sum(gradient);
  Value* scale_gradient = norm.Sum(norm.Multiply(gradient, normalized));
  // Take out of the gradient what normalising cancels: its mean, and its part along `normalized`.
  Value* along = norm.ByFeature(Opcode::kMultiply, normalized, norm.Average(scale_gradient));
  Value* rest = norm.ByFeature(Opcode::kSubtract, gradient, norm.Average(offset_gradient));
  rest = builder.Binary(Opcode::kSubtract, rest, along);
  return {
      norm.ByFeature(Opcode::kMultiply, rest, norm.Multiply(norm.operand(1), inverse_deviation)),
      scale_gradient, offset_gradient};
}

}  // namespace tilerun::frontend
