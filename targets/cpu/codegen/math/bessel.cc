// The modified Bessel functions of orders 0 and 1, times exp(-|x|).

#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/fits.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

// For f32, one polynomial in f64 serves every x.
template <int kOrder>
Real WidenedBessel(Real x) {
  const Real size = AtMost(Abs(x), 1e200);
  const Real inverse = 1 / (size + 4);
  const Real series =
      Polynomial(kOrder == 0 ? fits::kWidenedI0 : fits::kWidenedI1, Fma(inverse, -8, 1));
  return kOrder == 0 ? series * Sqrt(inverse)
                     : CopySign(size * inverse * series * Sqrt(inverse), x);
}

// A power series near 0, and a series in 1 / |x| beyond.
template <int kOrder>
Real ScaledBessel(Real x) {
  const Real size = Abs(x);
  const auto [exponent, mantissa] = ExpInPairs(Pair{-size});
  Pair series =
      Polynomial(kOrder == 0 ? fits::kBesselI0Near : fits::kBesselI1Near, ExactProduct(x, x));
  if (kOrder == 1) series = series * Pair{size};
  const Real near = (series * Normalized(mantissa)).Rounded() * PowerOfTwo(exponent);

  const Pair far =
      Polynomial(kOrder == 0 ? fits::kBesselI0Far : fits::kBesselI1Far, Pair{1 / size}) /
      Sqrt(Pair{size});
  const Real result = Select(size < 12, near, Select(Equal(size, kInfinity), 0, far.Rounded()));
  return kOrder == 0 ? result : CopySign(result, x);
}

template <int kOrder>
Real Bessel(std::string_view name, Real x) {
  return x.is_f32() ? ToF32(WidenedBessel<kOrder>(ToF64(x)))
                    : CallShared(name, ScaledBessel<kOrder>, x);
}

}  // namespace

Real BesselI0e(Real x) { return Bessel<0>("bessel_i0e", x); }
Real BesselI1e(Real x) { return Bessel<1>("bessel_i1e", x); }

}  // namespace tilerun::codegen::math
