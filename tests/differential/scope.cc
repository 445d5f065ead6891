#include "tests/differential/scope.h"

#include <algorithm>
#include <cmath>

#include "compiler/eval/convert.h"

namespace tilerun::test {

using enum ElementType;
using enum ir::Opcode;
using ir::Value;

double ExactLimit(ElementType type) {
  if (type == kBF16) return 0x1p8;
  if (type == kF16) return 0x1p11;
  // f64 stops here too, because it may be converted to f32.
  return IsFloat(type) && BitWidth(type) <= 8 ? 0 : 0x1p24;
}

int64_t Volume(const Dims& dims) {
  int64_t volume = 1;
  for (const int64_t size : dims) volume *= std::max<int64_t>(size, 1);
  return volume;
}

Scope::Scope(Random& random, ir::Block& block, std::vector<Literal>& arguments,
             int64_t max_elements)
    : random(random),
      b(block),
      block_(block),
      arguments_(&arguments),
      max_elements_(max_elements),
      usual_type_(random.OneOf({kF32, kF32, kF32, kF32, kS32, kS32, kF64, kBF16, kF16, kU8, kS4,
                                kS64, kC64, kC64, kC128})),
      favours_narrow_types_(random.Percent(12)) {}

Scope::Scope(const Scope& outer, ir::Block& block)
    : random(outer.random),
      b(block),
      block_(block),
      depth_(outer.depth_ + 1),
      max_elements_(outer.max_elements_),
      usual_type_(outer.usual_type_),
      favours_narrow_types_(outer.favours_narrow_types_) {}

double Scope::Bound(const Value* value) const {
  if (value->shape.type == kPred) return 1;
  const auto found = bounds_.find(value);
  return found == bounds_.end() ? kUnbounded : found->second;
}

Value* Scope::Keep(Value* value, double bound) {
  const ElementType type = value->shape.type;
  if (IsInexact(type) && ExactLimit(type) > 0 && bound <= ExactLimit(type)) {
    bounds_[value] = std::max(bound, 1.0);
  }
  if (Volume(value->shape.dims) <= 2 * max_elements_) values_.push_back(value);
  return value;
}

std::vector<ElementType> NarrowTypes() {
  std::vector<ElementType> types;
  for (int number = 0; number < kElementTypeCount; ++number) {
    const auto type = static_cast<ElementType>(number);
    if (IsFloat(type) ? BitWidth(type) <= 8 : IsInteger(type) && BitWidth(type) < 8)
      types.push_back(type);
  }
  return types;
}

ElementType Scope::AnyType() {
  if (favours_narrow_types_ && random.Percent(70)) return random.OneOf(NarrowTypes());
  if (random.Percent(6)) return static_cast<ElementType>(random.Below(static_cast<int>(kToken)));
  return random.Percent(8) ? kPred : NumberType();
}

ElementType Scope::IntegerType() {
  return random.OneOf({kS32, kS32, kS32, kS32, kU32, kS64, kU64, kS16, kU16, kS8, kU8, kU4});
}

ElementType Scope::NumberType() {
  if (random.Percent(60)) return usual_type_;
  return random.Percent(50) ? IntegerType() : random.OneOf({kF32, kF32, kF64, kF16, kBF16, kC64});
}

Dims Scope::AnyDims(int64_t rank, int64_t max_elements) {
  Dims dims(rank);
  int64_t room = std::max<int64_t>(max_elements, 1);
  int64_t left = rank;
  for (const int64_t d : random.Permutation(rank)) {
    const auto share = static_cast<int64_t>(std::pow(room, 1.0 / static_cast<double>(left--)));
    dims[d] = random.Between((share + 1) / 2, std::max<int64_t>(share, 1));
    if (random.Percent(40)) dims[d] = random.OneOf({1, 1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 32, 33, 64});
    dims[d] = std::min(dims[d], room);
    room /= dims[d];
    if (random.Below(150) == 0) dims[d] = 0;
  }
  return dims;
}

Value* Scope::Any() {
  if (values_.empty() || random.Percent(4)) {
    return NewData(
        {AnyType(), AnyDims(random.OneOf({0, 1, 1, 2, 2, 2, 3, 3, 4, 5}), max_elements_)});
  }
  Value* value = random.Percent(55) ? values_.back() : random.OneOf(values_);
  // Empty arrays and scalars would otherwise take over, since most ops keep them so.
  return value->shape.element_count() <= 1 && random.Percent(50) ? Any() : value;
}

Value* Scope::AnyArray() {
  Value* x = Any();
  return x->shape.rank() > 0 ? x : Like({x->shape.type, AnyDims(2, max_elements_)});
}

Value* Scope::Like(const Shape& shape) {
  ir::Values same_dims;
  for (Value* value : values_) {
    if (value->shape.dims == shape.dims) same_dims.push_back(value);
  }
  if (!same_dims.empty() && random.Percent(60)) return Convert(random.OneOf(same_dims), shape.type);
  if (values_.empty() || random.Percent(depth_ == 0 ? 50 : 20)) return NewData(shape);
  return Convert(Resize(random.OneOf(values_), shape.dims), shape.type);
}

// Reshapes, or slices and pads into some of the dimensions and broadcasts along the others.
Value* Scope::Resize(Value* x, const Dims& dims) {
  const double bound = Bound(x);
  if (x->shape.element_count() == Product(dims)) return Keep(b.Reshape(x, dims), bound);
  const int64_t rank = std::min(x->shape.rank(), std::ssize(dims));
  const Dims mapping = random.Subset(std::ssize(dims), rank);
  const Dims sizes = ir::Pick(dims, mapping);
  Dims starts(x->shape.rank(), 0);
  Dims limits = starts;
  Dims kept = sizes;
  Dims padding = sizes;
  for (int64_t d = 0; d < x->shape.rank(); ++d) {
    const int64_t size = std::min(d < rank ? sizes[d] : 1, x->shape.dims[d]);
    if (size == 0) return NewData(x->shape.WithDims(dims));
    starts[d] = random.Between(0, x->shape.dims[d] - size);
    limits[d] = starts[d] + size;
    if (d >= rank) continue;
    kept[d] = size;
    padding[d] = size == 1 ? 0 : sizes[d] - size;
  }
  x = b.Reshape(b.Slice(x, starts, limits), kept);
  x = b.Pad(x, b.Splat({x->shape.type}, 1), Dims(rank, 0), padding);
  return Keep(b.Broadcast(x, dims, mapping), bound);
}

Literal Scope::RandomLiteral(const Shape& shape, bool is_small) {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const bool is_inexact = IsInexact(shape.type);
  const int64_t count = shape.element_count() * (IsComplex(shape.type) ? 2 : 1);
  const int special_percent = random.OneOf({0, 2, 30});
  std::vector<double> floats(is_inexact ? count : 0);
  std::vector<int64_t> integers(is_inexact ? 0 : count);
  for (double& x : floats) {
    x = is_small ? static_cast<double>(random.Between(-4, 4))
                 : std::ldexp(random.Between(-100'000, 100'000),
                              static_cast<int>(random.Between(-17, -11)));
    if (!is_small && random.Percent(special_percent)) {
      x = random.OneOf({0.0, -0.0, 0.5, -2.5, 3e9, -0x1p31, 0x1p63, kUnbounded, -kUnbounded, kNan});
    }
  }
  const uint64_t top_bit = uint64_t{1} << ((BitWidth(shape.type) - 1) % 64);
  for (int64_t& x : integers) {
    x = is_small ? random.Between(-4, 9) : static_cast<int64_t>(random.Bits());
    if (random.Percent(special_percent)) {
      x = static_cast<int64_t>(random.OneOf<uint64_t>({0, 1, ~uint64_t{0}, top_bit, top_bit - 1}));
    }
    if (shape.type == kPred) x &= 1;
  }
  Literal literal(shape);
  const auto bytes =
      is_inexact ? std::as_bytes(std::span(floats)) : std::as_bytes(std::span(integers));
  eval::Convert(is_inexact ? kF64 : kS64, bytes.data(), RealType(shape.type),
                literal.mutable_data(), count);
  return literal;
}

Value* Scope::NewData(const Shape& shape) {
  if (random.Percent(10)) return Keep(b.Splat(shape, random.OneOf({0, 1, 1, 2, -1, 3})), 3);
  if (shape.rank() > 0 && shape.type != kPred && random.Percent(10)) {
    const int64_t dimension = random.Below(shape.rank());
    return Keep(b.Iota(shape, dimension), static_cast<double>(shape.dims[dimension]));
  }
  const bool is_small = random.Percent(65);
  Literal literal = RandomLiteral(shape, is_small);
  const double bound = is_small ? 4 : kUnbounded;
  if (arguments_ == nullptr || random.Percent(10)) return Keep(b.Constant(literal), bound);
  arguments_->push_back(std::move(literal));
  return Keep(block_.AddArgument(shape), bound);
}

Value* Scope::Convert(Value* x, ElementType type) {
  if (x->shape.type == type) return x;
  if (IsInteger(x->shape.type) && BitWidth(x->shape.type) >= 8 && IsInexact(type) &&
      random.Percent(70)) {
    return Keep(b.Convert(b.Binary(kRemainder, x, b.Splat(x->shape, 7)), type), 6);
  }
  return Keep(b.Convert(x, type), Bound(x));
}

Value* Scope::Within(double bound, Value* x) {
  if (!IsInexact(x->shape.type) || Bound(x) <= bound) return x;
  bound = std::floor(std::min(bound, kSmallBound));
  if (IsComplex(x->shape.type)) {
    Value* re = Within(bound, b.Unary(kReal, x));
    return Keep(b.Binary(kComplex, re, Within(bound, b.Unary(kImag, x))), bound);
  }
  if (Bound(x) != kUnbounded && random.Percent(50)) {
    Value* raised = b.Binary(kMaximum, x, b.Splat(x->shape, -bound));
    return Keep(b.Binary(kMinimum, raised, b.Splat(x->shape, bound)), bound);
  }
  Value* whole = b.Convert(x, kS32);
  whole = b.Binary(kRemainder, whole, b.Splat(whole->shape, bound + 1));
  return Keep(b.Convert(whole, x->shape.type), bound);
}

Value* Scope::Canonical(Value* x) {
  if (!IsFloat(x->shape.type)) return x;
  Value* zero = b.Splat(x->shape, 0);
  Value* nan = b.Splat(x->shape, std::numeric_limits<double>::quiet_NaN());
  Value* without_negative_zero = b.Select(b.Compare(ir::Direction::kEq, x, zero), zero, x);
  return b.Select(b.Compare(ir::Direction::kNe, x, x), nan, without_negative_zero);
}

Value* Scope::Indices(const Shape& shape, int64_t limit) {
  if (trip != nullptr && shape.rank() == 0 && random.Percent(50))
    return b.Convert(trip, shape.type);
  Value* x = Like(shape);
  if (random.Percent(10)) return x;
  if (random.Percent(70)) x = b.Binary(kShiftRightLogical, x, b.Splat(shape, 1));
  return b.Binary(kRemainder, x, b.IntegerSplat(shape, limit + random.Between(1, 2)));
}

}  // namespace tilerun::test
