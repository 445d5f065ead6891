#include <algorithm>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/rewrite.h"
#include "targets/sim/numerics/exceptions.h"
#include "targets/sim/numerics/library_functions.h"
#include "targets/sim/numerics/rewrites.h"

namespace tilerun::numerics {
namespace {

using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using enum ElementType;

constexpr double kLeastOverflow = 65520;

// Within a function of single elements, a value too large for f16 goes on in f32. Clamped, it would
// give a wrong result that is finite.
void CarryOverflowsInF32(ir::Block& block) {
  const LibraryCalls calls(block);
  absl::flat_hash_map<const Value*, Value*> unclamped;
  ir::RewriteBlock(block, [&](Op& op, Builder& b) -> ir::Replacement {
    if (!ir::IsElementwise(op.opcode)) return {};
    const LibraryCalls::Fate* fate = calls.FateOf(op);
    const bool is_f16 = op.shape().type == kF16;
    const bool goes_on = is_f16 && fate != nullptr && fate->keeps_positions;
    const auto is_carried = [&](const Value* x) { return unclamped.contains(x); };
    if (!(goes_on && MayRound(op)) && std::ranges::none_of(op.operands, is_carried)) return {};

    ir::Values operands = op.operands;
    for (Value*& x : operands) {
      if (x->shape.type == kF16) x = is_carried(x) ? unclamped.at(x) : b.Convert(x, kF32);
    }
    const Shape shape = is_f16 ? op.shape().WithType(kF32) : op.shape();
    Value* wide = b.CreateOne(op.opcode, operands, shape, op.attributes);
    Value* result = b.Convert(wide, op.shape().type);
    if (goes_on) {
      Value* fits = b.Compare(ir::Direction::kLt, b.Unary(Opcode::kAbs, wide),
                              b.Splat(shape, kLeastOverflow));
      unclamped[result] = b.Select(fits, b.Convert(result, kF32), wide);
    }
    return ir::ReplaceWith(result);
  });
}

// A function in f32 may overflow that type too, before `narrowing` ends it.
Value* OverflowedEarlier(Builder& b, const Op& narrowing, const LibraryCalls::Function& function) {
  Value* result = narrowing.result();
  Value* excused = b.Binary(Opcode::kOr, IsFinite(b, result), IsNan(b, result));
  for (Value* input : function.inputs) {
    // Those of the call itself were rounded to f16 on the way.
    if (input->producer != nullptr && ComeFromOneCall(*input->producer, narrowing)) continue;
    Value* is_special = b.Unary(Opcode::kNot, IsFinite(b, input));
    excused = b.Binary(Opcode::kOr, excused, OrInto(b, is_special, result->shape.dims));
  }
  Value* follows = FollowsOverflow(b, ir::Join(function.ops, {&narrowing}));
  return b.Binary(Opcode::kAnd, follows, b.Unary(Opcode::kNot, excused));
}

Value* Saturate(Builder& b, const Op& op, const LibraryCalls::Function& function) {
  const Op& copy = *b.Clone(op, op.operands);
  Value* overflowed = Overflowed(b, copy);
  if (!function.ops.empty()) {
    overflowed = b.Binary(Opcode::kOr, overflowed, OverflowedEarlier(b, copy, function));
  }
  // The bits of an infinity follow those of the largest number with its sign.
  Value* bits = b.Bitcast(copy.result(), kU16);
  return b.Bitcast(b.Binary(Opcode::kSubtract, bits, b.Convert(overflowed, kU16)), kF16);
}

}  // namespace

void SaturateF16(ir::Block& block) {
  CarryOverflowsInF32(block);
  const LibraryCalls calls(block);
  ir::RewriteBlock(block, [&](Op& op, Builder& b) -> ir::Replacement {
    for (ir::Block& region : op.regions) SaturateF16(region);
    if (!MayRound(op) || op.shape().type != kF16) return {};
    const bool ends_function = op.opcode == Opcode::kConvert && calls.FateOf(op) == nullptr;
    return ir::ReplaceWith(
        Saturate(b, op, ends_function ? calls.Behind(op) : LibraryCalls::Function()));
  });
}

}  // namespace tilerun::numerics
