#include "targets/cpu/codegen/math/polynomials.h"

#include <algorithm>
#include <iterator>

namespace tilerun::codegen::math {
namespace {

// Gives the coefficient of a power.
using Terms = absl::FunctionRef<Real(int)>;

const Series& SeriesFor(const Fit& fit, Real x) { return x.is_f32() ? fit.f32 : fit.f64; }

double At(std::initializer_list<double> terms, int i) {
  return i < std::ssize(terms) ? terms.begin()[i] : 0;
}

// The terms [first, end), over x^first.
Real Horner(Terms term, int first, int end, Real x) {
  // A long sum takes its small terms two at a time, which halves the wait for them.
  constexpr int kLong = 8;
  constexpr int kLargeTerms = 2;
  int i = end - 1;
  Real sum = term(i);
  if (end - first >= kLong) {
    const Real square = x * x;
    if ((i - first - kLargeTerms) % 2 == 1) sum = Fma(sum, x, term(--i));
    for (; i > first + kLargeTerms; i -= 2)
      sum = Fma(sum, square, Fma(term(i - 1), x, term(i - 2)));
  }
  while (i > first) sum = Fma(sum, x, term(--i));
  return sum;
}

Pair HornerInPairs(Terms term, int count, Terms low, int paired, Pair x) {
  Pair sum = {Horner(term, paired, count, x.high)};
  for (int i = paired - 1; i >= 0; --i) {
    const Pair next = FmaAsPair(x.high, sum.high, term(i));
    sum = {next.high, Fma(x.high, sum.low, Fma(x.low, sum.high, low(i))) + next.low};
  }
  return sum;
}

}  // namespace

Real Polynomial(const Fit& fit, Real x) {
  const Series& series = SeriesFor(fit, x);
  return Horner([&](int i) -> Real { return At(series.terms, i); }, 0, std::ssize(series.terms), x);
}

Pair Polynomial(const Fit& fit, Pair x) {
  const Series& series = SeriesFor(fit, x.high);
  return HornerInPairs([&](int i) -> Real { return At(series.terms, i); }, std::ssize(series.terms),
                       [&](int i) -> Real { return At(series.lows, i); }, std::ssize(series.lows),
                       x);
}

Pair Polynomial(Mask condition, const Fit& on_true, const Fit& on_false, Pair x) {
  const Series& one = SeriesFor(on_true, x.high);
  const Series& other = SeriesFor(on_false, x.high);
  const auto term = [&](int i) { return Select(condition, At(one.terms, i), At(other.terms, i)); };
  const auto low = [&](int i) { return Select(condition, At(one.lows, i), At(other.lows, i)); };
  return HornerInPairs(term, std::max(std::ssize(one.terms), std::ssize(other.terms)), low,
                       std::ssize(one.lows), x);
}

}  // namespace tilerun::codegen::math
