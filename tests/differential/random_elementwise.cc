#include <algorithm>
#include <cmath>

#include "tests/differential/random_ops.h"
#include "tests/differential/random_program.h"

namespace tilerun::test {
namespace {

using enum ElementType;
using enum ir::Opcode;
using ir::Value;

const std::vector<ir::Opcode> kApproximateUnaryOps = {
    kAcos,      kAcosh,     kAsin,   kAsinh,      kAtan,        kAtanh,
    kBesselI0e, kBesselI1e, kCbrt,   kCosh,       kCosine,      kDigamma,
    kErf,       kErfc,      kErfInv, kExp2,       kExponential, kExponentialMinusOne,
    kLgamma,    kLog,       kLog2,   kLogPlusOne, kLogistic,    kRsqrt,
    kSine,      kSinh,      kTan,    kTanh,       kAcosPi,      kAsinPi,
    kAtanPi,    kCosPi,     kExp2m1, kLog2p1,     kSinPi,       kTanPi};
const std::vector<ir::Opcode> kApproximateBinaryOps = {kAtan2, kAtan2Pi, kDivide, kMultiply,
                                                       kPower};

Value* AnyComparison(Scope& s, Value* x) {
  Value* y = s.Like(x->shape);
  const auto direction =
      static_cast<ir::Direction>(s.random.Below(IsComplex(x->shape.type) ? 2 : 6));
  if (IsFloat(x->shape.type) && s.random.Percent(15)) {
    return s.b.Compare(direction, s.Canonical(x), s.Canonical(y), /*total_order=*/true);
  }
  return s.b.Compare(direction, x, y);
}

void AddBitcast(Scope& s, Value* x) {
  const int from_bits = BitWidth(x->shape.type);
  if (x->shape.type == kPred || IsComplex(x->shape.type) || from_bits == 6) return;
  const ElementType type = s.IntegerType();
  const int parts = BitWidth(type) / from_bits;
  if (parts > 1) x = s.Like(x->shape.WithDims(ir::Join(x->shape.dims, {parts})));
  s.Keep(s.b.Bitcast(s.Canonical(x), type));
}

void AddPredOp(Scope& s, Value* x) {
  s.Keep(s.random.Percent(20)
             ? s.b.Unary(kNot, x)
             : s.b.Binary(s.random.OneOf({kAnd, kOr, kXor, kAdd, kMultiply, kMaximum, kMinimum}), x,
                          s.Like(x->shape)));
}

void AddIntegerOp(Scope& s, Value* x) {
  if (s.random.Percent(20)) {
    const bool uses_sign = IsSigned(x->shape.type) && s.random.Percent(40);
    s.Keep(s.b.Unary(uses_sign ? s.random.OneOf({kAbs, kSign})
                               : s.random.OneOf({kNegate, kNot, kPopcnt, kCountLeadingZeros}),
                     x));
  } else if (s.random.Percent(20)) {
    s.Keep(
        s.b.Binary(s.random.OneOf({kShiftLeft, kShiftRightLogical, kShiftRightArithmetic, kPower}),
                   x, s.Indices(x->shape, BitWidth(x->shape.type))));
  } else {
    s.Keep(s.b.Binary(s.random.OneOf({kAdd, kAdd, kAdd, kSubtract, kMultiply, kMultiply, kXor, kAnd,
                                      kOr, kMaximum, kMinimum, kDivide, kRemainder}),
                      x, s.Like(x->shape)));
  }
}

void AddSumOrProduct(Scope& s, Value* x) {
  const double limit = ExactLimit(x->shape.type);
  Value* y = s.Like(x->shape);
  if (limit > 0 && s.random.Percent(40)) {
    x = s.Within(std::sqrt(limit / 2), x);
    y = s.Within(std::sqrt(limit / 2), y);
    s.Keep(s.b.Binary(kMultiply, x, y),
           s.Bound(x) * s.Bound(y) * (IsComplex(x->shape.type) ? 2 : 1));
  } else {
    s.Keep(s.b.Binary(s.random.OneOf({kAdd, kSubtract}), x, y), s.Bound(x) + s.Bound(y));
  }
}

void AddFloatOp(Scope& s, Value* x) {
  const int64_t choice = s.random.Below(100);
  if (choice < 50) return AddSumOrProduct(s, x);
  if (choice < 65) {
    Value* y = s.Like(x->shape);
    s.Keep(s.b.Binary(s.random.OneOf({kMaximum, kMinimum}), x, y),
           std::max(s.Bound(x), s.Bound(y)));
  } else if (choice < 88) {
    s.Keep(s.b.Unary(s.random.OneOf({kAbs, kNegate, kNegate, kSign, kFloor, kCeil, kRoundNearestAfz,
                                     kRoundNearestEven}),
                     x),
           s.Bound(x));
  } else if (choice < 93) {
    s.Keep(s.b.Unary(s.random.OneOf({kSqrt, kIsFinite}), x));
  } else if (choice < 96) {
    s.Keep(s.b.Binary(kRemainder, x, s.Like(x->shape)));
  } else if (choice < 98 && ExactLimit(x->shape.type) == ExactLimit(kF32)) {
    Value* y = s.Like(x->shape);
    s.Keep(s.b.Binary(kComplex, x, y), std::max(s.Bound(x), s.Bound(y)));
  } else {
    s.Keep(s.b.CreateOne(kReducePrecision, {x}, x->shape,
                         {{ir::Attr::kExponentBits, s.random.Between(2, 11)},
                          {ir::Attr::kMantissaBits, s.random.Between(0, 12)}}));
  }
}

void AddComplexOp(Scope& s, Value* x) {
  if (s.random.Percent(60)) return AddSumOrProduct(s, x);
  if (s.random.Percent(30)) {
    Value* re = s.b.Unary(kReal, x);
    s.Keep(s.b.Binary(kComplex, re, s.b.Unary(kNegate, s.b.Unary(kImag, x))), s.Bound(x));
  } else {
    s.Keep(s.b.Unary(s.random.OneOf({kReal, kImag, kNegate}), x), s.Bound(x));
  }
}

}  // namespace

void AddElementwise(Scope& s) {
  Value* x = s.Any();
  const ElementType type = x->shape.type;
  const int64_t choice = s.random.Below(100);
  if (choice < 12) {
    s.Convert(x, s.AnyType());
  } else if (choice < 16) {
    s.Keep(AnyComparison(s, x));
  } else if (choice < 28) {
    Value* condition =
        s.random.Percent(70) ? AnyComparison(s, x) : s.Like(x->shape.WithType(kPred));
    Value* y = s.Like(x->shape);
    s.Keep(s.b.Select(condition, x, y), std::max(s.Bound(x), s.Bound(y)));
  } else if (choice < 31) {
    AddBitcast(s, x);
  } else if (type == kPred) {
    AddPredOp(s, x);
  } else {
    (IsInteger(type) ? AddIntegerOp : IsFloat(type) ? AddFloatOp : AddComplexOp)(s, x);
  }
}

bool IsApproximate(ir::Opcode opcode) {
  return std::ranges::count(ir::Join(kApproximateUnaryOps, kApproximateBinaryOps), opcode) > 0;
}

Value* ApproximateValue(Scope& s) {
  const ElementType type = s.random.OneOf({kF32, kF32, kF64, kF16, kBF16});
  Value* x = s.Canonical(s.Convert(s.Any(), type));
  if (s.random.Percent(70)) return s.b.Unary(s.random.OneOf(kApproximateUnaryOps), x);
  return s.b.Binary(s.random.OneOf(kApproximateBinaryOps), x, s.Canonical(s.Like(x->shape)));
}

}  // namespace tilerun::test
