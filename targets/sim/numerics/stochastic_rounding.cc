// An op works in f32. Random bits are then added below the last bit that its own type keeps, and
// the sum is cut off there, so it rounds up with a chance equal to the fraction that is lost.

#include <algorithm>
#include <string>

#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/rewrite.h"
#include "targets/sim/numerics/carries.h"
#include "targets/sim/numerics/exceptions.h"
#include "targets/sim/numerics/rewrites.h"

namespace tilerun::numerics {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using enum ElementType;

bool IsHalf(ElementType type) { return type == kF16 || type == kBF16; }

Value* WithConstant(Builder& b, Opcode opcode, Value* x, int64_t constant) {
  return b.Binary(opcode, x, b.IntegerSplat(x->shape, constant));
}

// MurmurHash3's finalizer: each bit of a u32 changes about half of the result's.
Value* Mix(Builder& b, Value* x) {
  const auto fold = [&](Value* y, int bits) {
    return b.Binary(Opcode::kXor, y, WithConstant(b, Opcode::kShiftRightLogical, y, bits));
  };
  x = WithConstant(b, Opcode::kMultiply, fold(x, 16), 0x85EBCA6B);
  x = WithConstant(b, Opcode::kMultiply, fold(x, 13), 0xC2B2AE35);
  return fold(x, 16);
}

// Each run takes one key from its device. On many devices all take that of the first.
Value* KeyOfRun(Builder& b, int64_t device_count) {
  const Shape shape{kU64, {}};
  Value* key =
      b.CreateOne(Opcode::kCustomCall, {}, shape, ir::CallAttributes(ir::Builtin::kRoundingKey));
  if (device_count == 1) return key;
  return b.CreateOne(
      Opcode::kCollectiveBroadcast, {key}, shape,
      {{Attr::kGroupSize, device_count}, {Attr::kReplicaGroups, ir::Sequence(device_count)}});
}

// The nth of the unrelated keys that follow from one, as SplitMix64 makes them.
Value* DeriveKey(Builder& b, Value* key, uint64_t n) {
  const auto step = [&](Value* x, int bits, uint64_t factor) {
    x = b.Binary(Opcode::kXor, x, WithConstant(b, Opcode::kShiftRightLogical, x, bits));
    return WithConstant(b, Opcode::kMultiply, x, static_cast<int64_t>(factor));
  };
  key = WithConstant(b, Opcode::kAdd, key, static_cast<int64_t>((n + 1) * 0x9E3779B97F4A7C15));
  return step(step(step(key, 30, 0xBF58476D1CE4E5B9), 27, 0x94D049BB133111EB), 31, 1);
}

// A u32 for each element of an f32 array. It follows from the key, the index and the element, so
// copies on several devices stay equal, while shards that differ get unrelated bits.
Value* RandomBits(Builder& b, Value* key, Value* x) {
  const Dims& dims = x->shape.dims;
  const auto word = [&](int shift) {
    return b.Broadcast(b.Convert(WithConstant(b, Opcode::kShiftRightLogical, key, shift), kU32),
                       dims);
  };
  Value* index = b.Reshape(b.Iota({kU32, {Product(dims)}}, 0), dims);
  Value* bits = Mix(b, b.Binary(Opcode::kAdd, index, word(0)));
  bits = b.Binary(Opcode::kAdd, bits, b.Bitcast(x, kU32));
  return Mix(b, b.Binary(Opcode::kXor, bits, word(32)));
}

Value* CutAtRandom(Builder& b, Value* x, Value* random, int lost_bits) {
  Value* noise = WithConstant(b, Opcode::kShiftRightLogical, random, 32 - lost_bits);
  Value* sum = b.Binary(Opcode::kAdd, b.Bitcast(x, kU32), noise);
  return b.Bitcast(WithConstant(b, Opcode::kAnd, sum, -(int64_t{1} << lost_bits)), kF32);
}

Value* CutToF16AtRandom(Builder& b, Value* x, Value* random) {
  // Subnormals are as far apart as the least normal numbers, so they are rounded among those.
  Value* least_normal = b.Splat(x->shape, 0x1p-14);
  Value* size = b.Unary(Opcode::kAbs, x);
  Value* is_subnormal = b.Compare(ir::Direction::kLt, size, least_normal);
  Value* offset = b.Select(is_subnormal, least_normal, b.Splat(x->shape, 0));
  size = CutAtRandom(b, b.Binary(Opcode::kAdd, size, offset), random, 13);
  size = b.Bitcast(b.Binary(Opcode::kSubtract, size, offset), kU32);
  Value* sign = WithConstant(b, Opcode::kAnd, b.Bitcast(x, kU32), 0x80000000);
  return b.Bitcast(b.Binary(Opcode::kOr, size, sign), kF32);
}

// Builder::Splat writes a narrow constant as a convert, which must give the same on every run.
bool IsNarrowConstant(const Op& op) {
  return op.opcode == Opcode::kConvert && op.operand_shape(0) == Shape{kF64, {}} &&
         ir::ProducerIf(op.operands[0], Opcode::kConstant) != nullptr;
}

bool Rounds(const Op& op) {
  if (!ir::IsLoopOrCase(op.opcode)) {
    return MayRound(op) && IsHalf(op.shape().type) && !IsNarrowConstant(op);
  }
  return std::ranges::any_of(op.regions, [](const ir::Block& region) {
    return std::ranges::any_of(region.ops, [](const auto& inner) { return Rounds(*inner); });
  });
}

Value* Round(Builder& b, const Op& op, Value* key) {
  Value* exact = InF32(b, op);
  Value* random = RandomBits(b, key, exact);
  Value* cut = op.shape().type == kF16 ? CutToF16AtRandom(b, exact, random)
                                       : CutAtRandom(b, exact, random, 16);
  return b.Convert(b.Select(IsNan(b, exact), exact, cut), op.shape().type);
}

void RoundBlock(ir::Block& block, absl::FunctionRef<Value*(Builder&)> make_key);

// No key depends on the trips or branches that came before, in which devices may differ.
void RoundRegions(Op& op, Value* key) {
  if (op.opcode == Opcode::kCase) {
    op.operands.push_back(key);
    for (ir::Block& branch : op.regions) {
      Value* own = branch.AddArgument(key->shape);
      RoundBlock(branch, [&](Builder&) { return own; });
    }
    return;
  }
  const int index = AddCarry(op, key)->index;
  for (const int i : {0, 1}) {
    ir::Block& region = op.regions[i];
    RoundBlock(region, [&](Builder& b) { return DeriveKey(b, region.argument(index), i); });
  }
  Builder body(op.regions[1], op.location);
  op.regions[1].results[index] = DeriveKey(body, op.regions[1].argument(index), 2);
}

void RoundBlock(ir::Block& block, absl::FunctionRef<Value*(Builder&)> make_key) {
  Value* block_key = nullptr;
  uint64_t count = 0;
  ir::RewriteBlock(block, [&](Op& op, Builder& b) -> ir::Replacement {
    if (!Rounds(op)) return {};
    if (block_key == nullptr) block_key = make_key(b);
    Value* key = DeriveKey(b, block_key, count++);
    if (!ir::IsLoopOrCase(op.opcode)) return ir::ReplaceWith(Round(b, op, key));
    RoundRegions(op, key);
    return {};
  });
}

}  // namespace

void RoundStochastically(ir::Block& main, int64_t device_count) {
  RoundBlock(main, [&](Builder& b) { return KeyOfRun(b, device_count); });
}

}  // namespace tilerun::numerics
