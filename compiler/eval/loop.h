// The typed loops that elementwise ops come down to.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "compiler/eval/arrays.h"
#include "compiler/eval/compute_type.h"

namespace tilerun::eval {

// What a loop needs besides its compute type.
struct LoopParameters {
  int bits;  // Of the operands before they were widened.

  // For reduce_precision.
  int exponent_bits;
  int64_t kept_exponent_bits;
  int64_t kept_mantissa_bits;
};

using Loop = void (*)(LoopParameters parameters, int64_t count, Inputs operands, std::byte* result);

// The loop that applies a function of up to three elements, and perhaps the parameters.
template <typename T, typename Function>
Loop Map(Function) {
  return [](LoopParameters parameters, int64_t count, Inputs operands, std::byte* result) {
    const T* x = As<T>(operands.front());
    const T* y = As<T>(operands.back());
    const auto element = [=](int64_t i) {
      constexpr Function kFunction;
      if constexpr (std::invocable<Function, T, T, LoopParameters>) {
        return kFunction(x[i], y[i], parameters);
      } else if constexpr (std::invocable<Function, T, T, T>) {
        return kFunction(x[i], As<T>(operands[1])[i], y[i]);
      } else if constexpr (std::invocable<Function, T, T>) {
        return kFunction(x[i], y[i]);
      } else if constexpr (std::invocable<Function, T, LoopParameters>) {
        return kFunction(x[i], parameters);
      } else {
        return kFunction(x[i]);
      }
    };
    using Result = decltype(element(0));
    auto* out = As<std::conditional_t<std::same_as<Result, bool>, Pred, Result>>(result);
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = element(i);
  };
}

}  // namespace tilerun::eval
