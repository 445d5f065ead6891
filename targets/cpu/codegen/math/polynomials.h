#pragma once

#include <initializer_list>

#include "targets/cpu/codegen/math/pair.h"

namespace tilerun::codegen::math {

// The coefficients of a polynomial, from the constant up. The first few may have low parts.
struct Series {
  std::initializer_list<double> terms;
  std::initializer_list<double> lows;
};

// A function's polynomial for each type that it is evaluated in. See fits.h.
struct Fit {
  Series f32;
  Series f64;
};

Real Polynomial(const Fit& fit, Real x);

// The terms that have low parts are summed in pairs.
Pair Polynomial(const Fit& fit, Pair x);

// Each lane takes one of two fits, which must have as many low parts.
Pair Polynomial(Mask condition, const Fit& on_true, const Fit& on_false, Pair x);

}  // namespace tilerun::codegen::math
