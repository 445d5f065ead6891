#include "compiler/special/scalars.h"

#include <boost/math/special_functions/digamma.hpp>
#include <boost/math/special_functions/gamma.hpp>
#include <limits>

namespace tilerun::special {
namespace {

namespace policies = boost::math::policies;
using Policy = policies::policy<policies::overflow_error<policies::ignore_error>>;

}  // namespace

Scalar Digamma(Scalar x) {
  if (x == 0) return -1 / x;
  if (x > 0) return std::isinf(x) ? x : boost::math::digamma(x, Policy());
  if (std::isnan(x) || x == std::floor(x)) return std::numeric_limits<Scalar>::quiet_NaN();
  return boost::math::digamma(x, Policy());
}

Scalar LgammaOfNext(Scalar x) {
  if (x < 1) return std::log1p(boost::math::tgamma1pm1(x, Policy()));
  int sign = 0;
  return lgammal_r(x + 1, &sign);
}

}  // namespace tilerun::special
