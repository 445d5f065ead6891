// The words that the printer and the parser share.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "base/element_type.h"

namespace tilerun::ir::text {

// By the numbers of Direction and FftType, and by those of Transpose less one.
inline constexpr std::string_view kDirections[] = {"EQ", "NE", "GE", "GT", "LE", "LT"};
inline constexpr std::string_view kFftTypes[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
inline constexpr std::string_view kTransposes[] = {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"};

// Goes before the name of an op or an attribute that StableHLO lacks.
inline constexpr char kOwn[] = "tilerun.";
// The attribute of an op whose data is too long to print.
inline constexpr char kElided[] = "tilerun.elided";

inline std::string TypeText(ElementType type) {
  if (type == ElementType::kPred) return "i1";
  if (IsInteger(type)) return absl::StrCat(IsSigned(type) ? "i" : "ui", BitWidth(type));
  if (IsComplex(type)) return absl::StrCat("complex<", TypeText(RealType(type)), ">");
  return std::string(Name(type));
}

}  // namespace tilerun::ir::text
