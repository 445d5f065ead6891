#include <algorithm>
#include <array>
#include <numbers>

#include "base/arithmetic.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Opcode;
using ir::Value;
using ir::Values;
using enum ElementType;

namespace {

struct Drawn {
  Value* bits;     // u32 or u64.
  Values counter;  // Advanced past them: u64 scalars, low word first.
};

class Generator {
 public:
  explicit Generator(ir::Builder& builder) : builder_(builder) {}

  // `key` and `counter` are u64 scalars, and `shape` is of u32 or u64.
  Drawn Threefry(Value* key, Value* counter, const Shape& shape) {
    // A block gives two u32, which become neighbours along the first even or else longest
    // dimension.
    Dims blocks = shape.dims.empty() ? Dims{1} : shape.dims;
    auto paired = std::ranges::find_if(blocks, [](int64_t size) { return size % 2 == 0; });
    if (paired == blocks.end()) paired = std::ranges::max_element(blocks);
    if (shape.type == kU32) *paired = CeilDiv(*paired, 2);
    const int64_t count = Product(blocks);
    Value* counters = Add(builder_.Reshape(builder_.Iota({kU64, {count}}, 0), blocks), counter);
    const auto [low, high] = ThreefryBlock(Split(key), Split(counters));
    Value* bits = shape.type == kU32 ? Interleave({low, high}, paired - blocks.begin(), shape.dims)
                                     : builder_.Reshape(Merge(low, high), shape.dims);
    return {bits, {Add(counter, Like(counter, count))}};
  }

  // The same, with a counter of two words.
  Drawn Philox(Value* key, Value* low, Value* high, const Shape& shape) {
    const int64_t count = CeilDiv(shape.byte_size(), 16);
    const Values counters = Add128(low, high, builder_.Iota({kU64, {count}}, 0));
    const auto [c0, c1] = Split(counters[0]);
    const auto [c2, c3] = Split(counters[1]);
    Values words = PhiloxBlock(Split(key), {c0, c1, c2, c3});
    if (shape.type == kU64) words = {Merge(words[0], words[1]), Merge(words[2], words[3])};
    return {builder_.Reshape(Interleave(words, 0, {shape.element_count()}), shape.dims),
            Add128(low, high, Like(low, count))};
  }

 private:
  using Pair = std::array<Value*, 2>;

  Value* Like(const Value* x, int64_t constant) {
    return builder_.IntegerSplat({x->shape.type, {}}, constant);
  }

  // `y` may be a scalar.
  Value* Apply(Opcode opcode, Value* x, Value* y) {
    return builder_.Binary(opcode, x,
                           y->shape.dims.empty() ? builder_.Broadcast(y, x->shape.dims) : y);
  }
  Value* Add(Value* x, Value* y) { return Apply(Opcode::kAdd, x, y); }
  Value* Xor(Value* x, Value* y) { return Apply(Opcode::kXor, x, y); }
  Value* Left(Value* x, int bits) { return Apply(Opcode::kShiftLeft, x, Like(x, bits)); }
  Value* Right(Value* x, int bits) { return Apply(Opcode::kShiftRightLogical, x, Like(x, bits)); }

  Pair Split(Value* wide) {
    return {builder_.Convert(wide, kU32), builder_.Convert(Right(wide, 32), kU32)};
  }

  Value* Merge(Value* low, Value* high) {
    Value* shifted = Left(builder_.Convert(high, kU64), 32);
    return Apply(Opcode::kOr, builder_.Convert(low, kU64), shifted);
  }

  Values Add128(Value* low, Value* high, Value* addend) {
    Value* sum = Add(addend, low);
    Value* carry = builder_.Convert(builder_.Compare(ir::Direction::kLt, sum, addend), kU64);
    return {sum, Add(carry, high)};
  }

  // Takes elements from `parts` in turn along `dimension`, and drops those past `dims`.
  Value* Interleave(Values parts, int64_t dimension, const Dims& dims) {
    Dims merged = parts[0]->shape.dims;
    Dims split = merged;
    merged[dimension] *= std::ssize(parts);
    split.insert(split.begin() + dimension + 1, 1);
    for (Value*& part : parts) part = builder_.Reshape(part, split);
    Value* all = builder_.Reshape(builder_.Concatenate(parts, dimension + 1), merged);
    return builder_.Reshape(
        builder_.SliceInDim(all, dimension, 0, dims.empty() ? 1 : dims[dimension]), dims);
  }

  // Threefry-2x32 with 20 rounds.
  Pair ThreefryBlock(Pair key, Pair x) {
    constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
    Value* both = Xor(key[0], key[1]);
    const std::array keys = {key[0], key[1], Xor(both, Like(both, 0x1BD11BDA))};
    x = {Add(x[0], keys[0]), Add(x[1], keys[1])};
    for (int group = 1; group <= 5; ++group) {
      for (const int bits : kRotations[(group - 1) % 2]) {
        x[0] = Add(x[0], x[1]);
        Value* raised = Left(x[1], bits);
        x[1] = Xor(Apply(Opcode::kOr, raised, Right(x[1], 32 - bits)), x[0]);
      }
      x = {Add(x[0], keys[group % 3]), Add(x[1], Add(keys[(group + 1) % 3], Like(both, group)))};
    }
    return x;
  }

  // Philox-4x32 with 10 rounds.
  Values PhiloxBlock(Pair key, Values x) {
    const auto multiply = [&](Value* word, int64_t factor) {
      Value* wide = builder_.Convert(word, kU64);
      return Split(Apply(Opcode::kMultiply, wide, Like(wide, factor)));
    };
    for (int round = 0; round < 10; ++round) {
      if (round > 0)
        key = {Add(key[0], Like(key[0], 0x9E3779B9)), Add(key[1], Like(key[1], 0xBB67AE85))};
      const auto [low0, high0] = multiply(x[0], 0xD2511F53);
      const auto [low2, high2] = multiply(x[2], 0xCD9E8D57);
      x = {Xor(Xor(high2, x[1]), key[0]), low2, Xor(Xor(high0, x[3]), key[1]), low0};
    }
    return x;
  }

  ir::Builder& builder_;
};

ElementType UnsignedOfWidth(int bits) {
  for (const ElementType type : {kU2, kU4, kU8, kU16, kU32, kU64}) {
    if (BitWidth(type) == bits) return type;
  }
  Unsupported("random bits of this width are not supported");
}

// Fresh u64 bits on each run. The op has no state of its own, so a kernel hands out the keys.
Value* FreshBits(ir::Builder& builder, const Dims& dims) {
  const Shape scalar{kU64, {}};
  Value* key = builder.CreateOne(Opcode::kCustomCall, {}, scalar,
                                 ir::CallAttributes(ir::Builtin::kRandomKey));
  Value* zero = builder.IntegerSplat(scalar, 0);
  return Generator(builder).Philox(key, zero, zero, {kU64, dims}).bits;
}

// Uniform in [0, 1), as f64.
Value* FreshFractions(ir::Builder& builder, const Dims& dims) {
  Value* bits = FreshBits(builder, dims);
  bits =
      builder.Binary(Opcode::kShiftRightLogical, bits, builder.IntegerSplat(bits->shape, 64 - 53));
  Value* whole = builder.Convert(bits, kF64);
  return builder.Binary(Opcode::kMultiply, whole, builder.Splat(whole->shape, 0x1p-53));
}

// By the Box-Muller transform, as f64.
Value* FreshNormals(ir::Builder& builder, const Dims& dims) {
  const auto times = [&](Value* x, double factor) {
    return builder.Binary(Opcode::kMultiply, x, builder.Splat(x->shape, factor));
  };
  Value* logarithm = builder.Unary(Opcode::kLogPlusOne, times(FreshFractions(builder, dims), -1));
  Value* radius = builder.Unary(Opcode::kSqrt, times(logarithm, -2));
  Value* angle = times(FreshFractions(builder, dims), 2 * std::numbers::pi);
  return builder.Binary(Opcode::kMultiply, radius, builder.Unary(Opcode::kCosine, angle));
}

}  // namespace

Values RandomBits(ir::Builder& builder, int64_t algorithm, Value* state,
                  const std::vector<Shape>& results) {
  constexpr int64_t kThreefry = 1;  // The default is Philox.
  Require(results.size() == 2 && (IsInteger(results[1].type) || IsFloat(results[1].type)),
          "the results must be the state and an array of integers or floats");
  if (state->shape != Shape{kU64, {2}} && state->shape != Shape{kU64, {3}}) {
    Unsupported("the state must be u64[2] or u64[3], not " + state->shape.ToString());
  }
  Values words;
  for (int64_t i = 0; i < state->shape.dims[0]; ++i) {
    words.push_back(builder.Reshape(builder.SliceInDim(state, 0, i, i + 1), {}));
  }
  const int width = BitWidth(results[1].type);
  const Shape drawn_shape = results[1].WithType(width > 32 ? kU64 : kU32);
  Generator generator(builder);
  // In a state of two words, the key is also the high word of Philox's counter.
  const Drawn drawn =
      algorithm == kThreefry
          ? generator.Threefry(words[0], words[1], drawn_shape)
          : generator.Philox(words[0], words[1], words[2 % words.size()], drawn_shape);
  std::copy_n(drawn.counter.begin(), std::min(drawn.counter.size(), words.size() - 1),
              words.begin() + 1);
  for (Value*& word : words) word = builder.Reshape(word, {1});
  return {builder.Concatenate(words, 0),
          builder.Bitcast(builder.Convert(drawn.bits, UnsignedOfWidth(width)), results[1].type)};
}

Value* RandomSample(ir::Builder& builder, int64_t distribution, Value* first, Value* second,
                    const Shape& shape) {
  constexpr int64_t kNormal = 2;
  const bool is_normal = distribution == kNormal;
  Require(IsFloat(shape.type) || (!is_normal && !IsComplex(shape.type)),
          "the distribution is not defined on this element type");
  const ElementType wide = IsFloat(shape.type) ? kF64 : kU64;
  const auto parameter = [&](Value* scalar, ElementType type) {
    return builder.Broadcast(builder.Convert(scalar, type), shape.dims);
  };
  Value* a = parameter(first, wide);
  Value* b = parameter(second, wide);
  Value* spread = is_normal ? b : builder.Binary(Opcode::kSubtract, b, a);
  Value* offset =
      wide == kU64
          ? builder.Binary(Opcode::kRemainder, FreshBits(builder, shape.dims), spread)
          : builder.Binary(Opcode::kMultiply, spread,
                           (is_normal ? FreshNormals : FreshFractions)(builder, shape.dims));
  Value* sample = builder.Convert(builder.Binary(Opcode::kAdd, a, offset), shape.type);
  if (is_normal) return sample;
  // Rounding may reach the upper bound, which the range leaves out.
  Value* is_inside = builder.Compare(ir::Direction::kLt, sample, parameter(second, shape.type));
  return builder.Select(is_inside, sample, parameter(first, shape.type));
}

}  // namespace tilerun::frontend
