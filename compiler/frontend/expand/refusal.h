// How an importer gives up. Nearly every step of reading untrusted bytes can fail and none can
// recover, so inside compiler/frontend a failure is thrown. Its entry points return it as a Status.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace tilerun::frontend {

struct Refusal {
  absl::StatusCode code;
  std::string message;
  bool names_op = false;  // Whether the message already says which op is at fault.
};

// The program is damaged or breaks StableHLO's rules.
[[noreturn]] inline void Invalid(std::string_view message) {
  throw Refusal{absl::StatusCode::kInvalidArgument, std::string(message)};
}

[[noreturn]] inline void Unsupported(std::string_view message) {
  throw Refusal{absl::StatusCode::kUnimplemented, std::string(message)};
}

[[noreturn]] inline void OverLimit(std::string_view message) {
  throw Refusal{absl::StatusCode::kResourceExhausted, std::string(message)};
}

inline void Require(bool condition, const char* otherwise) {
  if (!condition) [[unlikely]]
    Invalid(otherwise);
}

// The value, or a Refusal with the error.
template <typename T>
T OrRefuse(absl::StatusOr<T> value) {
  if (!value.ok()) throw Refusal{value.status().code(), std::string(value.status().message())};
  return *std::move(value);
}

}  // namespace tilerun::frontend
