// How the failure of a run reaches those who use its feeds.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace tilerun::feeds {

// One cause of failure, which all the runs that it ended and all their feeds share.
struct Failure {
  explicit Failure(absl::Status error) : status(std::move(error)) {}

  const absl::Status status;
  std::atomic<bool> seen = false;  // By the user.
};

// What it means that a run fails because the host has closed or interrupted one of its feeds.
enum class Excuse : uint8_t {
  kNone,
  kUserKnows,    // It is a failure, and counts as seen.
  kNothingLost,  // It is the only way in which that run could end.
};

// The failures that one feed has yet to report. Any thread may call.
class PendingFailures {
 public:
  void Add(const std::shared_ptr<Failure>& failure);
  void DropSeen();
  // Removes and returns the oldest that is unseen, or else with `even_if_seen` the oldest. It is OK
  // if there is none.
  absl::Status Take(bool even_if_seen);
  bool empty() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Failure>> failures_;
};

}  // namespace tilerun::feeds
