#include "compiler/eval/real_math.h"

#include <boost/math/special_functions/erf.hpp>
#include <cmath>
#include <concepts>
#include <limits>
#include <numbers>
#include <type_traits>

#include "compiler/eval/gamma.h"
#include "compiler/special/incomplete_beta.h"
#include "compiler/special/incomplete_gamma.h"
#include "compiler/special/zeta.h"

namespace tilerun::eval {
namespace {

using ir::Opcode;
namespace policies = boost::math::policies;

using Policy = policies::policy<policies::overflow_error<policies::ignore_error>,
                                policies::promote_double<false>>;

template <typename T>
constexpr T kNan = std::numeric_limits<T>::quiet_NaN();

template <typename T>
T LogOfGamma(T x) {
  int sign = 0;  // std::lgamma writes it to a global variable.
  if constexpr (std::is_same_v<T, double>) {
    return lgamma_r(x, &sign);
  } else {
    return lgammal_r(x, &sign);
  }
}

// sin(pi x + quarter_turns * pi / 2). Its zeros are positive.
template <typename T>
T SineOfHalfTurns(T x, int quarter_turns) {
  if (!std::isfinite(x)) return kNan<T>;
  int quadrant = 0;
  const T rest = std::remquo(x, T{0.5}, &quadrant) * std::numbers::pi_v<T>;
  quadrant += quarter_turns;
  const T size = (quadrant & 1) != 0 ? std::cos(rest) : std::sin(rest);
  return ((quadrant & 2) != 0 ? -size : size) + 0;
}

template <typename T>
T SinPi(T x) {
  return SineOfHalfTurns(std::abs(x), 0) * std::copysign(T{1}, x);
}

template <typename T>
T InverseErf(T x) {
  if (x == 0) return x;
  if (std::abs(x) < 1) return boost::math::erf_inv(x, Policy());
  return std::abs(x) == 1 ? x * std::numeric_limits<T>::infinity() : kNan<T>;
}

// exp(-|x|) times the modified Bessel function of order 0 or 1. Boost's would overflow first.
template <typename T>
T ScaledBessel(int order, T x) {
  constexpr T kEpsilon = std::numeric_limits<T>::epsilon();
  constexpr T kAsymptotic = 25;  // From here, that series' least term is below 2^-70.
  const T size = std::abs(x);
  T sum = 1;
  T term = 1;
  if (size < kAsymptotic) {
    for (int k = 1; term > kEpsilon * sum; ++k) {
      term *= size * size / (4 * k * (k + order));
      sum += term;
    }
    return (order == 0 ? sum : sum * x / 2) * std::exp(-size);
  }
  for (int k = 1; std::abs(term) > kEpsilon && k < 2 * kAsymptotic; ++k) {
    term *= ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * size);
    sum += term;
  }
  sum /= std::sqrt(2 * std::numbers::pi_v<T> * size);
  return order == 0 ? sum : std::copysign(sum, x);
}

// A subnormal compares equal to zero, but the C library and long double would keep its value.
template <typename T>
T Flushed(T x) {
  return x == 0 ? std::copysign(T{0}, x) : x;
}

}  // namespace

double Lgamma(double x) { return static_cast<double>(LogOfGamma<long double>(x)); }
double Digamma(double x) { return static_cast<double>(special::Digamma(x)); }

template <typename T>
Loop RealMathLoop(Opcode opcode) {
  using Wide = std::conditional_t<std::is_same_v<T, float>, double, long double>;
  const auto widened = []<typename Function>(Function) {
    return Map<T>([]<std::same_as<T>... X>(X... x) -> T
                    requires std::invocable<Function, X...>
                  { return Flushed(static_cast<T>(Function()(Flushed(x)...))); });
  };
  using special::GammaResult;
  using special::Scalar;
  static constexpr double kTolerance = 0x1p-64;
  static constexpr Wide kPi = std::numbers::pi_v<Wide>;
  switch (opcode) {
    case Opcode::kAcos:
      return widened([](double x) { return std::acos(x); });
    case Opcode::kAcosh:
      return widened([](Wide x) { return std::acosh(x); });
    case Opcode::kAcosPi:
      return widened([](Wide x) { return std::acos(x) / kPi; });
    case Opcode::kAsin:
      return widened([](double x) { return std::asin(x); });
    case Opcode::kAsinh:
      return widened([](Wide x) { return std::asinh(x); });
    case Opcode::kAsinPi:
      return widened([](Wide x) { return std::asin(x) / kPi; });
    case Opcode::kAtan:
      return widened([](double x) { return std::atan(x); });
    case Opcode::kAtan2:
      return Map<T>([](T y, T x) { return static_cast<T>(std::atan2(double{y}, double{x})); });
    case Opcode::kAtan2Pi:
      return widened([](Wide y, Wide x) { return std::atan2(y, x) / kPi; });
    case Opcode::kAtanPi:
      return widened([](Wide x) { return std::atan(x) / kPi; });
    case Opcode::kAtanh:
      return widened([](Wide x) { return std::atanh(x); });
    case Opcode::kBesselI0e:
      return widened([](Wide x) { return ScaledBessel(0, x); });
    case Opcode::kBesselI1e:
      return widened([](Wide x) { return ScaledBessel(1, x); });
    case Opcode::kBetainc:
      return widened([](Scalar a, Scalar b, Scalar x) {
        return special::IncompleteBeta(a, b, x, kTolerance);
      });
    case Opcode::kCbrt:
      return widened([](Wide x) { return std::cbrt(x); });
    case Opcode::kCosh:
      return widened([](Wide x) { return std::cosh(x); });
    case Opcode::kCosine:
      return widened([](double x) { return std::cos(x); });
    case Opcode::kCosPi:
      return widened([](Wide x) { return SineOfHalfTurns(x, 1); });
    case Opcode::kDigamma:
      return widened([](Wide x) { return special::Digamma(x); });
    case Opcode::kErf:
      return widened([](Wide x) { return std::erf(x); });
    case Opcode::kErfc:
      return widened([](Wide x) { return std::erfc(x); });
    case Opcode::kErfInv:
      return widened([](Wide x) { return InverseErf(x); });
    case Opcode::kExp2:
      return Map<T>([](T x) { return std::exp2(x); });
    case Opcode::kExp2m1:
      return widened([](Wide x) {
        return std::abs(x) < 1 ? std::expm1(x * std::numbers::ln2_v<Wide>) : std::exp2(x) - 1;
      });
    case Opcode::kExponential:
      return Map<T>([](T x) { return std::exp(x); });
    case Opcode::kExponentialMinusOne:
      return widened([](Wide x) { return std::expm1(x); });
    case Opcode::kIgamma:
      return widened([](Scalar a, Scalar x) {
        return special::IncompleteGamma<GammaResult::kLower>(a, x, kTolerance);
      });
    case Opcode::kIgammac:
      return widened([](Scalar a, Scalar x) {
        return special::IncompleteGamma<GammaResult::kUpper>(a, x, kTolerance);
      });
    case Opcode::kIgammaGradA:
      return widened([](Scalar a, Scalar x) {
        return special::IncompleteGamma<GammaResult::kSlopeOfLower>(a, x, kTolerance);
      });
    case Opcode::kLgamma:
      return widened([](Wide x) { return LogOfGamma(x); });
    case Opcode::kLog:
      return widened([](double x) { return std::log(x); });
    case Opcode::kLog2:
      return widened([](Wide x) { return std::log2(x); });
    case Opcode::kLog2p1:
      return widened([](Wide x) { return std::log1p(x) * std::numbers::log2e_v<Wide>; });
    case Opcode::kLogistic:
      return widened([](Wide x) { return 1 / (1 + std::exp(-x)); });
    case Opcode::kLogPlusOne:
      return widened([](Wide x) { return std::log1p(x); });
    case Opcode::kPower:
      return Map<T>([](T x, T y) { return static_cast<T>(std::pow(double{x}, double{y})); });
    case Opcode::kPolygamma:
      return widened([](Scalar m, Scalar x) { return special::Polygamma(m, x, kTolerance); });
    case Opcode::kRsqrt:
      return widened([](double x) { return 1 / std::sqrt(x); });
    case Opcode::kSine:
      return widened([](double x) { return std::sin(x); });
    case Opcode::kSinh:
      return widened([](Wide x) { return std::sinh(x); });
    case Opcode::kSinPi:
      return widened([](Wide x) { return SinPi(x); });
    case Opcode::kTan:
      return widened([](Wide x) { return std::tan(x); });
    case Opcode::kTanh:
      return Map<T>([](T x) { return std::tanh(x); });
    case Opcode::kTanPi:
      return widened([](Wide x) { return SinPi(x) / SineOfHalfTurns(x, 1); });
    case Opcode::kZeta:
      return widened([](Scalar s, Scalar q) { return special::Zeta(s, q, kTolerance); });
    default:
      return nullptr;
  }
}

template Loop RealMathLoop<float>(Opcode);
template Loop RealMathLoop<double>(Opcode);

}  // namespace tilerun::eval
