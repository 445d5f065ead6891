// What both front ends are told of a program, and their limits.
#pragma once

#include <vector>

namespace tilerun::frontend {

// How many ops a program may have once its calls are inlined.
inline constexpr int kMaxImportedOps = 4'000'000;
// How deep calls and regions may nest. Regions alone are limited by ir::kMaxRegionDepth.
inline constexpr int kMaxCallDepth = 256;

// What the compile options say about the devices of a program.
struct Devices {
  int replica_count = 1;
  int partition_count = 1;

  // Whether the compiler may choose the sharding of a parameter or a result that has none. If not,
  // it is replicated. One entry stands for all, and an empty list for false.
  std::vector<bool> may_choose_parameter_sharding;
  std::vector<bool> may_choose_result_sharding;

  // Whether the caller can hold arrays that are not row-major. If not, their layouts are ignored.
  bool has_layouts = false;

  int count() const { return replica_count * partition_count; }
};

}  // namespace tilerun::frontend
