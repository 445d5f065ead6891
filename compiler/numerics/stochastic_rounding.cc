// An op works in f32. Random bits are then added below the last bit that its own type keeps, and
// the sum is cut off there, so it rounds up with a chance equal to the fraction that is lost.

#include <string>

#include "compiler/ir/control_flow.h"
#include "compiler/ir/rewrite.h"
#include "compiler/numerics/exceptions.h"
#include "compiler/numerics/rewrites.h"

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

// A u32 for each element, which depends only on its index and on a key that is new each time.
Value* FreshBits(Builder& b, const Dims& dims, bool on_many_devices) {
  const Shape word{kU32, {}};
  const Op* key = b.Create(Opcode::kCustomCall, {}, {{word, word}},
                           {{Attr::kCallTargetName, std::string("tilerun.rounding_key")},
                            {Attr::kBackendConfig, std::string()},
                            {Attr::kHasSideEffect, int64_t{1}}});
  Value* salt = key->result(1);
  // Devices of different hosts may have one ordinal, and so the same keys.
  if (on_many_devices) {
    salt = b.Binary(Opcode::kXor, salt, Mix(b, b.CreateOne(Opcode::kDeviceId, {}, word)));
  }
  Value* index = b.Reshape(b.Iota({kU32, {Product(dims)}}, 0), dims);
  Value* bits = Mix(b, b.Binary(Opcode::kAdd, index, b.Broadcast(key->result(0), dims)));
  return Mix(b, b.Binary(Opcode::kXor, bits, b.Broadcast(salt, dims)));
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

Value* InF32(Builder& b, const Op& op) {
  ir::Values operands;
  for (Value* operand : op.operands) operands.push_back(b.Convert(operand, kF32));
  if (op.opcode == Opcode::kConvert) return operands[0];
  return b.CreateOne(op.opcode, operands, op.shape().WithType(kF32), op.attributes);
}

// Builder::Splat writes a narrow constant as a convert, which must give the same on every run.
bool IsNarrowConstant(const Op& op) {
  return op.opcode == Opcode::kConvert && op.operand_shape(0) == Shape{kF64, {}} &&
         ir::ProducerIf(op.operands[0], Opcode::kConstant) != nullptr;
}

}  // namespace

void RoundStochastically(ir::Block& main, bool on_many_devices) {
  ir::RewriteArrayOps(main, [&](Op& op, Builder& b) -> ir::Replacement {
    if (!MayRound(op) || !IsHalf(op.shape().type) || IsNarrowConstant(op)) return {};
    Value* exact = InF32(b, op);
    Value* random = FreshBits(b, op.shape().dims, on_many_devices);
    Value* cut = op.shape().type == kF16 ? CutToF16AtRandom(b, exact, random)
                                         : CutAtRandom(b, exact, random, 16);
    return ir::ReplaceWith(b.Convert(b.Select(IsNan(b, exact), exact, cut), op.shape().type));
  });
}

}  // namespace tilerun::numerics
