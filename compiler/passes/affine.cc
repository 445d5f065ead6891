#include "compiler/passes/affine.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>
#include <vector>

#include "compiler/ir/dims.h"

namespace tilerun::passes {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

// Larger numbers and sizes are left alone, so that nothing here overflows.
constexpr int64_t kLimit = int64_t{1} << 29;
constexpr int kMaxVisits = 200;

bool IsIndexType(ElementType type) { return IsInteger(type) && BitWidth(type) >= 32; }

// One that is too large comes out as too large, or as negative in an unsigned type.
int64_t ElementOf(const Literal& literal, int64_t offset) {
  if (BitWidth(literal.shape().type) == 32) {
    int32_t element = 0;
    std::memcpy(&element, literal.data() + offset * sizeof(element), sizeof(element));
    return element;
  }
  int64_t element = 0;
  std::memcpy(&element, literal.data() + offset * sizeof(element), sizeof(element));
  return std::clamp(element, -2 * kLimit, 2 * kLimit);
}

// Of the part of a literal that starts at `first` and has these dimensions.
std::optional<Affine> Fit(const Literal& literal, int64_t first, const Dims& dims) {
  const Dims strides = RowMajorStrides(literal.shape().dims);
  Affine form = {ElementOf(literal, first), Dims(dims.size())};
  for (size_t d = 0; d < dims.size(); ++d) {
    if (dims[d] > 1) form.steps[d] = ElementOf(literal, first + strides[d]) - form.first;
  }
  for (int64_t i = 0, count = Product(dims); i < count; ++i) {
    int64_t offset = first;
    int64_t expected = form.first;
    for (int64_t d = std::ssize(dims), rest = i; d-- > 0; rest /= dims[d]) {
      offset += rest % dims[d] * strides[d];
      expected += rest % dims[d] * form.steps[d];
    }
    if (ElementOf(literal, offset) != expected) return std::nullopt;
  }
  return form;
}

class AffineFinder {
 public:
  explicit AffineFinder(const Captures& captures) : captures_(captures) {}

  std::optional<Affine> SliceOf(const Value* value, int64_t dimension, int64_t position) {
    value = Outermost(value);
    if (!Suits(value)) return std::nullopt;
    if (dimension >= value->shape.rank()) return Of(value);
    Dims dims = value->shape.dims;
    dims[dimension] = 1;
    if (const Op* constant = ir::ProducerIf(value, Opcode::kConstant)) {
      const int64_t first = position * RowMajorStrides(value->shape.dims)[dimension];
      return Checked(Fit(constant->literal(), first, dims), value->shape.WithDims(dims));
    }
    const Op* joined = ir::ProducerIf(value, Opcode::kConcatenate);
    if (joined != nullptr && joined->Int(Attr::kDimension) == dimension) {
      for (const Value* part : joined->operands) {
        if (position < part->shape.dims[dimension]) return SliceOf(part, dimension, position);
        position -= part->shape.dims[dimension];
      }
    }
    std::optional<Affine> form = Of(value);
    if (form) form->first += position * std::exchange(form->steps[dimension], 0);
    return form;
  }

 private:
  const Value* Outermost(const Value* value) const {
    for (auto found = captures_.find(value); found != captures_.end();
         found = captures_.find(value))
      value = found->second;
    return value;
  }

  bool Suits(const Value* value) {
    const int64_t count = value->shape.element_count();
    return ++visits_ <= kMaxVisits && value->producer != nullptr &&
           IsIndexType(value->shape.type) && count > 0 && count <= kLimit;
  }

  static std::optional<Affine> Checked(std::optional<Affine> form, const Shape& shape) {
    if (!form) return form;
    for (size_t d = 0; d < shape.dims.size(); ++d) {
      if (shape.dims[d] == 1) form->steps[d] = 0;
      if (std::abs(form->steps[d]) > kLimit) return std::nullopt;
    }
    const loops::Range range = form->RangeOver(shape.dims);
    return range.low >= (IsSigned(shape.type) ? -kLimit : 0) && range.high <= kLimit ? form
                                                                                     : std::nullopt;
  }

  std::optional<Affine> Of(const Value* value) {
    value = Outermost(value);
    return Suits(value) ? Checked(OfResult(*value->producer), value->shape) : std::nullopt;
  }

  std::optional<Affine> OfResult(const Op& op) {
    const Dims& dims = op.shape().dims;
    switch (op.opcode) {
      case Opcode::kConstant:
        return Fit(op.literal(), 0, dims);
      case Opcode::kIota: {
        Affine form = {0, Dims(dims.size())};
        form.steps[op.Int(Attr::kIotaDimension)] = 1;
        return form;
      }
      case Opcode::kConvert:
        return Of(op.operands[0]);
      case Opcode::kAdd:
        return Sum(op, 1);
      case Opcode::kSubtract:
        return Sum(op, -1);
      case Opcode::kMultiply:
        return Multiple(op);
      case Opcode::kSelect: {
        const std::optional<bool> condition = Decide(op.operands[0]);
        return condition ? Of(op.operands[*condition ? 1 : 2]) : std::nullopt;
      }
      case Opcode::kBroadcastInDim:
      case Opcode::kReshape:
      case Opcode::kReverse:
      case Opcode::kSlice: {
        const std::optional<Affine> form = Of(op.operands[0]);
        return form ? Viewed(op, *form) : std::nullopt;
      }
      default:
        return std::nullopt;
    }
  }

  std::optional<Affine> Sum(const Op& op, int64_t sign) {
    std::optional<Affine> x = Of(op.operands[0]);
    const std::optional<Affine> y = x ? Of(op.operands[1]) : std::nullopt;
    if (!x || !y) return std::nullopt;
    x->first += sign * y->first;
    for (size_t d = 0; d < x->steps.size(); ++d) x->steps[d] += sign * y->steps[d];
    return x;
  }

  std::optional<Affine> Multiple(const Op& op) {
    std::optional<Affine> x = Of(op.operands[0]);
    std::optional<Affine> y = x ? Of(op.operands[1]) : std::nullopt;
    if (!x || !y) return std::nullopt;
    const Dims flat(x->steps.size());
    if (x->steps == flat) std::swap(*x, *y);
    if (y->steps != flat) return std::nullopt;
    x->first *= y->first;
    for (int64_t& step : x->steps) step *= y->first;
    return x;
  }

  // JAX tests each index for being negative.
  std::optional<bool> Decide(const Value* condition) {
    const Op* compare = ir::ProducerIf(Outermost(condition), Opcode::kCompare);
    if (compare == nullptr || static_cast<ir::Direction>(
                                  compare->Int(Attr::kComparisonDirection)) != ir::Direction::kLt) {
      return std::nullopt;
    }
    const std::optional<Affine> difference = Sum(*compare, -1);
    if (!difference) return std::nullopt;
    const loops::Range range = difference->RangeOver(condition->shape.dims);
    return range.high < 0 || range.low >= 0 ? std::optional(range.high < 0) : std::nullopt;
  }

  static std::optional<Affine> Viewed(const Op& op, Affine form) {
    const Dims& from = op.operand_shape(0).dims;
    const Dims& to = op.shape().dims;
    Dims steps(to.size());
    size_t next = 0;  // Of a reshape's result.
    for (size_t d = 0; d < from.size(); ++d) {
      const int64_t step = form.steps[d];
      if (op.opcode == Opcode::kBroadcastInDim) {
        steps[op.Ints(Attr::kBroadcastDimensions)[d]] = step;
      } else if (op.opcode == Opcode::kSlice) {
        form.first += step * op.Ints(Attr::kStartIndices)[d];
        if (to[d] > 1) steps[d] = step * op.Ints(Attr::kStrides)[d];
      } else if (op.opcode == Opcode::kReverse) {
        const bool is_reversed = ir::Contains(op.Ints(Attr::kDimensions), static_cast<int64_t>(d));
        if (is_reversed) form.first += step * (from[d] - 1);
        steps[d] = is_reversed ? -step : step;
      } else {
        // A reshape may split a dimension, and not join two.
        for (int64_t rest = from[d]; rest > 1; ++next) {
          if (rest % to[next] != 0) return std::nullopt;
          rest /= to[next];
          steps[next] = step * rest;
        }
      }
    }
    return Affine{form.first, steps};
  }

  const Captures& captures_;
  int visits_ = 0;
};

}  // namespace

loops::Range Affine::RangeOver(const Dims& dims) const {
  loops::Range range = {first, first};
  for (size_t d = 0; d < dims.size(); ++d) range.AddScaled({0, dims[d] - 1}, steps[d]);
  return range;
}

std::optional<Affine> AffineSliceOf(const Value* value, int64_t dimension, int64_t position,
                                    const Captures& captures) {
  return AffineFinder(captures).SliceOf(value, dimension, position);
}

}  // namespace tilerun::passes
