#include "compiler/eval/complex_math.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace tilerun::eval {
namespace {

// What JAX expects of a function of an infinite angle. C gives some of these a definite part.
constexpr Complex128 kUndefined(NAN, NAN);

// With these spare digits and this range, plain formulas are enough.
using Wide = std::complex<long double>;

bool IsFinite(Complex128 z) { return std::isfinite(z.real()) && std::isfinite(z.imag()); }

// i times the conjugate. Around an odd function, it trades the circular for the hyperbolic.
Complex128 Swapped(Complex128 z) { return {z.imag(), z.real()}; }

// A sum that keeps the rounding errors of its terms, and so survives cancellation.
class CompensatedSum {
 public:
  void Add(long double term) {
    const long double sum = sum_ + term;
    const long double taken = sum - sum_;
    error_ += (sum_ - (sum - taken)) + (term - taken);
    sum_ = sum;
  }

  void AddProduct(double x, double y) {
    const double product = x * y;
    Add(product);
    Add(std::fma(x, y, -product));
  }

  long double value() const { return sum_ + error_; }

 private:
  long double sum_ = 0;
  long double error_ = 0;
};

// Unlike std::polar, an infinite length on the real axis stays real.
Complex128 Polar(long double length, long double angle) {
  if (!std::isfinite(angle)) return kUndefined;
  return Complex128(Wide(length * std::cos(angle), angle == 0 ? angle : length * std::sin(angle)));
}

Complex128 WholePower(Wide base, int count) {
  Wide power = 1;
  for (int rest = std::abs(count); rest != 0; rest /= 2, base *= base) {
    if (rest % 2 == 1) power *= base;
  }
  return Complex128(count < 0 ? std::conj(power) / std::norm(power) : power);
}

}  // namespace

Complex128 Atan2(Complex128 y, Complex128 x) {
  if (y.imag() == 0 && x.imag() == 0) return std::atan2(y.real(), x.real());
  const Wide turned = Wide(x) + Wide(-y.imag(), y.real());  // x + iy
  const Complex128 logarithm(std::log(turned / std::sqrt(Wide(x) * Wide(x) + Wide(y) * Wide(y))));
  return {logarithm.imag(), -logarithm.real()};
}

Complex128 Cbrt(Complex128 z) { return Polar(std::cbrt(std::abs(z)), std::arg(z) / 3); }

Complex128 Cos(Complex128 z) { return Cosh({-z.imag(), z.real()}); }

Complex128 Cosh(Complex128 z) {
  return std::isfinite(z.imag()) || z.real() == 0 ? Complex128(std::cosh(Wide(z))) : kUndefined;
}

Complex128 Divide(Complex128 z, Complex128 w) {
  if (!IsFinite(z) || !IsFinite(w) || w == 0.0) return z / w;
  if (w.imag() == 0) return z / w.real();
  return Complex128(Wide(z) * std::conj(Wide(w)) / std::norm(Wide(w)));
}

Complex128 Exp(Complex128 z) { return std::isfinite(z.imag()) ? std::exp(z) : kUndefined; }

Complex128 Exp2(Complex128 z) {
  return Polar(std::exp2(Wide(z).real()), z.imag() * std::numbers::ln2_v<long double>);
}

Complex128 Expm1(Complex128 z) {
  const double x = z.real();
  const double y = z.imag();
  if (y == 0) return {std::expm1(x), y};
  // Far from the imaginary axis, e^z is either too small to cancel 1 or may overflow in between.
  if (!(std::abs(x) < 40)) return Exp(z) - 1.0;
  const double half_sine = std::sin(y / 2);
  return {std::expm1(x) * std::cos(y) - 2 * half_sine * half_sine, std::exp(x) * std::sin(y)};
}

Complex128 Log1p(Complex128 z) {
  const double x = z.real();
  const double y = z.imag();
  const Wide shifted(1.0L + x, y);
  const long double norm = std::norm(shifted);
  if (!(norm > 0.5 && norm < 4)) return Complex128(std::log(shifted));
  CompensatedSum norm_minus_one;
  norm_minus_one.Add(2 * x);
  norm_minus_one.AddProduct(y, y);
  norm_minus_one.AddProduct(x, x);
  return Complex128(Wide(std::log1p(norm_minus_one.value()) / 2, std::arg(shifted)));
}

Complex128 Log2(Complex128 z) {
  return Complex128(std::log(Wide(z)) * std::numbers::log2e_v<long double>);
}

// With w = e^(-|re| - i im), this is 1 / (1 + w) on the right, and the conjugate of w / (1 + w) on
// the left.
Complex128 Logistic(Complex128 z) {
  const long double x = -std::abs(z.real());
  const long double y = z.imag();
  const long double size = std::exp(x);
  const long double cosine_plus_one = 2 * std::cos(y / 2) * std::cos(y / 2);
  const Wide sum(size * cosine_plus_one - std::expm1(x), size * std::sin(y));
  const long double left =
      size * (size > 0.5 ? std::expm1(x) + cosine_plus_one : size + std::cos(y));
  return Complex128(Wide(z.real() < 0 ? left : sum.real(), sum.imag()) / std::norm(sum));
}

Complex128 Power(Complex128 base, Complex128 exponent) {
  constexpr double kLargestCount = 32;
  if (exponent == 0.0 || base == 1.0) return 1;
  if (base == 0.0 && exponent.real() > 0) return 0;
  const Wide log = std::log(Wide(base));
  const long double count = exponent.real();
  if (exponent.imag() != 0) {
    const long double turn = exponent.imag();
    return Polar(std::exp(count * log.real() - turn * log.imag()),
                 count * log.imag() + turn * log.real());
  }
  const long double growth = count * log.real();
  if (count == std::floor(count) && std::abs(count) < kLargestCount && std::abs(growth) < 1000) {
    return WholePower(base, static_cast<int>(count));
  }
  const long double length = std::pow(std::abs(Wide(base)), count);
  const long double angle = count * log.imag();
  const long double quarters = log.imag() / (std::numbers::pi_v<long double> / 2) * count;
  if (angle == 0 || quarters != std::floor(quarters) || std::abs(quarters) >= 0x1p20) {
    return Polar(length, angle);
  }
  // The power lies on an axis.
  const auto part = [&](long double x) { return std::abs(x) < 0.5 ? 0 : std::copysign(length, x); };
  return Complex128(Wide(part(std::cos(angle)), part(std::sin(angle))));
}

Complex128 Rsqrt(Complex128 z) {
  if (z == 0.0) return {INFINITY, NAN};
  if (std::isinf(z.real()) || std::isinf(z.imag())) return {0, -std::copysign(0.0, z.imag())};
  return Complex128(std::conj(std::sqrt(Wide(z))) / std::abs(Wide(z)));
}

Complex128 Sign(Complex128 z) {
  if (z == 0.0) return z;
  // The modulus of the largest numbers overflows.
  if (std::max(std::abs(z.real()), std::abs(z.imag())) > 0x1p1000) z /= 2;
  return z / std::abs(z);
}

Complex128 Sin(Complex128 z) { return Swapped(Sinh(Swapped(z))); }

Complex128 Sinh(Complex128 z) {
  return std::isfinite(z.imag()) || z.real() == 0 ? Complex128(std::sinh(Wide(z))) : kUndefined;
}

Complex128 Tan(Complex128 z) {
  return std::isfinite(z.real()) || std::isinf(z.imag()) ? Complex128(std::tan(Wide(z)))
                                                         : kUndefined;
}

}  // namespace tilerun::eval
