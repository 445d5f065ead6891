// The lines of the user's code that launch a program, for errors to name.
#pragma once

#include <compare>
#include <cstdint>
#include <string>

#include "driver/executor/run_info.h"

namespace tilerun::library {

// Each is "file:line".
struct CallSites {
  std::string first;  // Of the program's first run.
  std::string current;

  auto operator<=>(const CallSites&) const = default;
};

// They travel among a run's user data, under an id that no handler's type has.
inline constexpr int64_t kCallSitesTypeId = -1;

// Null if the caller gave none.
inline const CallSites* CallSitesOf(const RunInfo& run) {
  for (const auto& [type_id, data] : run.user_data) {
    if (type_id == kCallSitesTypeId) return static_cast<const CallSites*>(data);
  }
  return nullptr;
}

}  // namespace tilerun::library
