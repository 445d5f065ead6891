// The functions of compiler/special. They are computed in f64, with fewer terms for f32.

#include <array>
#include <string>
#include <utility>

#include "compiler/special/incomplete_beta.h"
#include "compiler/special/incomplete_gamma.h"
#include "compiler/special/zeta.h"
#include "targets/cpu/codegen/math/cores.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen::math {
namespace {

using special::GammaResult;

// `function` takes the arguments, and a tolerance.
template <typename... Arguments>
Real InF64(const std::string& name, auto function, Arguments... arguments) {
  const bool narrows = (arguments.is_f32() && ...);
  const auto apply = [&]<size_t... kIndex>(Reals wide, std::index_sequence<kIndex...>) {
    return function(wide[kIndex]..., narrows ? 0x1p-34 : 0x1p-56);
  };
  const Real result = CallShared(
      narrows ? "widened_" + name : name,
      [&](Reals wide) { return apply(wide, std::index_sequence_for<Arguments...>()); },
      std::array{ToF64(arguments)...});
  return narrows ? ToF32(result) : result;
}

}  // namespace

Real Igamma(Real a, Real x) {
  return InF64("igamma", special::IncompleteGamma<GammaResult::kLower, Real>, a, x);
}

Real Igammac(Real a, Real x) {
  return InF64("igammac", special::IncompleteGamma<GammaResult::kUpper, Real>, a, x);
}

Real IgammaGradA(Real a, Real x) {
  return InF64("igamma_grad_a", special::IncompleteGamma<GammaResult::kSlopeOfLower, Real>, a, x);
}

Real Betainc(Real a, Real b, Real x) {
  return InF64("betainc", special::IncompleteBeta<Real>, a, b, x);
}

Real Zeta(Real s, Real q) { return InF64("zeta", special::Zeta<Real>, s, q); }

Real Polygamma(Real m, Real x) { return InF64("polygamma", special::Polygamma<Real>, m, x); }

}  // namespace tilerun::codegen::math
