// LAPACK, from the OpenBLAS of the Python package scipy-openblas32. It is loaded on first use and
// runs on the calling thread alone. Any thread may call these functions.
#pragma once

#include <algorithm>
#include <complex>
#include <cstddef>
#include <new>
#include <string>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "targets/cpu/library/scalars.h"

namespace tilerun::library {

// Where libscipy_openblas.so is. Without this, the dynamic linker searches for it.
void SetLapackPath(std::string path);

// FAILED_PRECONDITION says how to install it. A later call tries again.
absl::Status LoadLapack();

namespace lapack {

// The C interface's own numbers.
inline constexpr int kRowMajor = 101;
inline constexpr int kColumnMajor = 102;

template <size_t kSize>
struct Name {
  constexpr Name(const char (&name)[kSize]) {  // NOLINT(google-explicit-constructor)
    std::copy_n(name, kSize, text);
  }
  char text[kSize];
};

// LoadLapack must have succeeded.
void* FindSymbol(std::string_view interface, char type, std::string_view name);

template <typename T>
void* Find(std::string_view interface, std::string_view name) {
  constexpr bool kIsSingle = std::is_same_v<decltype(std::real(T())), float>;
  return FindSymbol(interface, (kIsComplex<T> ? "zc" : "ds")[kIsSingle ? 1 : 0], name);
}

// Calls the LAPACKE function for T, and returns its `info`. The arguments must have exactly the
// types that lapacke.h gives.
template <typename T, Name kReal, Name kComplex = kReal, typename... Arguments>
int Call(Arguments... arguments) {
  static void* const symbol = Find<T>("LAPACKE_", kIsComplex<T> ? kComplex.text : kReal.text);
  const int info = reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...);
  if (info == -1010 || info == -1011) throw std::bad_alloc();  // For work space, or a transpose.
  return info;
}

// For an auxiliary routine, which has no C interface.
template <typename T, Name kName, typename... Arguments>
void CallFortran(Arguments*... arguments) {
  static void* const symbol = Find<T>("", kName.text);
  reinterpret_cast<void (*)(Arguments*...)>(symbol)(arguments...);
}

}  // namespace lapack
}  // namespace tilerun::library
