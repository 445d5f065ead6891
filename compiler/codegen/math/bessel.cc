// The modified Bessel functions of orders 0 and 1, times exp(-|x|).

#include "compiler/codegen/math/cores.h"
#include "compiler/codegen/math/fits.h"
#include "compiler/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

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
  const Real result =
      Select(size < (x.is_f32() ? 8 : 12), near, Select(Equal(size, kInfinity), 0, far.Rounded()));
  return kOrder == 0 ? result : CopySign(result, x);
}

}  // namespace

Real BesselI0e(Real x) { return CallShared("bessel_i0e", ScaledBessel<0>, x); }
Real BesselI1e(Real x) { return CallShared("bessel_i1e", ScaledBessel<1>, x); }

}  // namespace tilerun::codegen::math
