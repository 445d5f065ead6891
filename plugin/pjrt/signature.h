#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/shape.h"
#include "driver/executor/memory.h"
#include "google/protobuf/repeated_field.h"
#include "plugin/pjrt/layouts.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace tilerun::pjrt {

// A program's parameters or results, as the parallel lists that the C API lends out.
struct Signature {
  // The shapes are the compiled program's, and the rest is as its ir::Module had it.
  static absl::StatusOr<Signature> Make(std::span<const Shape> shapes,
                                        std::span<const std::string> memory_kinds,
                                        const std::map<int, Dims>& orders);

  // From HLO sharding strings. Do not copy or move the signature afterwards.
  absl::Status SetShardings(const google::protobuf::RepeatedPtrField<std::string>& texts);

  std::vector<PJRT_Buffer_Type> types;
  std::vector<size_t> ranks;
  std::vector<int64_t> all_dims;
  std::vector<Layout*> layouts;
  std::vector<int> memory_kinds;  // Indices into kMemoryKinds.
  std::vector<const char*> memory_kind_names;
  std::vector<size_t> memory_kind_sizes;
  std::vector<Residency> residencies;

  // Serialized OpShardings. A program with one partition has none.
  std::vector<std::string> shardings;
  std::vector<const char*> sharding_bytes;
  std::vector<size_t> sharding_sizes;
};

}  // namespace tilerun::pjrt
