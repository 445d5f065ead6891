// The groups of devices that a program's collectives join, as its thunks request them in Prepare.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "driver/collectives/exchange.h"

namespace tilerun::collectives {

using Group = std::vector<int>;  // Device numbers.

// One collective of a program, ready to run. Each of its groups meets on its own.
struct Collective {
  std::unique_ptr<Exchange> exchange;
  std::vector<Group> groups;
  std::vector<int> group_of;  // By device number.
  int first_meeting = 0;      // Groups have consecutive numbers among the program's meetings.
};

// One thread may request while a program loads. After that any may read.
class Cliques {
 public:
  // The program's name keeps its calls apart from those of another with the same collectives.
  explicit Cliques(int device_count = 1, std::string_view program = "");

  // Each device must be in exactly one group. `name` tells the kind of the collective.
  absl::StatusOr<Collective> Request(std::string_view name, uint32_t stream,
                                     std::vector<Group> groups, std::unique_ptr<Exchange> exchange);
  // For a send or a receive.
  absl::Status RequestChannel(int64_t channel, uint32_t stream);

  int device_count() const { return device_count_; }
  int meeting_count() const { return meeting_count_; }
  int stream_count() const { return stream_count_; }

  // Whether no device ever waits for another.
  bool empty() const { return stream_count_ == 0; }

  // The same in every process that has made the same requests for the same name.
  uint64_t fingerprint() const { return fingerprint_; }

 private:
  absl::Status UseStream(uint32_t stream);

  int device_count_;
  int meeting_count_ = 0;
  int stream_count_ = 0;
  uint64_t fingerprint_ = 0;
};

// `fingerprint`, changed by `value` in a way that all processes agree on.
constexpr uint64_t Mix(uint64_t fingerprint, uint64_t value) {
  const uint64_t product = (fingerprint + value + 1) * 0x9e3779b97f4a7c15;
  return product ^ (product >> 29);
}

// The smallest groups in which each device is with its source. `sources` is as for MakePermute.
std::vector<Group> ConnectedGroups(std::span<const int> sources);

}  // namespace tilerun::collectives
