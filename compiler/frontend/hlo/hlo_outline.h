// What a client that speaks HLO gets back for a compiled program.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/shape.h"

namespace tilerun::hlo {

struct Outline {
  std::string_view name;
  std::string_view text;  // The optimised IR.
  int64_t replica_count = 1;
  int64_t partition_count = 1;

  // As one device has them.
  std::span<const Shape> parameters;
  std::span<const Shape> results;

  // Serialized OpShardings, one for each array. A program with one partition has none.
  std::span<const std::string> parameter_shardings;
  std::span<const std::string> result_shardings;
};

// Returns a serialized HloModuleProtoWithConfig. Clients read only its signature and its shardings,
// so the IR is not turned back into HLO: the body is one custom call, whose config is `text`, and
// whose result is always a tuple. Any thread may call.
std::string WriteOutline(const Outline& outline);

}  // namespace tilerun::hlo
