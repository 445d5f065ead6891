#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "driver/executor/rounding_keys.h"

namespace tilerun {

// An object that the caller of a program lends to its FFI handlers, until the run ends.
struct UserData {
  int64_t type_id = 0;
  void* data = nullptr;
};

// A device's place among those that run one program together.
struct LogicalDevice {
  int number = 0;  // replica * partition_count + partition
  int replica_count = 1;
  int partition_count = 1;
};

// The run that a kernel is part of.
struct RunInfo {
  std::string_view platform;
  int ordinal = 0;
  int64_t id = 0;  // The same for all kernels of one run, and different for any other run.
  std::span<const UserData> user_data;
  RoundingKeys* rounding_keys = nullptr;  // The device's.
  LogicalDevice logical_device;
};

}  // namespace tilerun
