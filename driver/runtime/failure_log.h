// The failures of runs, and whether the user has seen them. An event tells only those who ask, and
// a run that is launched for its effects often has nobody who does. Internal to driver/ and
// plugin/.
#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "feeds/failure.h"

namespace tilerun::runtime {

class EffectfulRun;

// Any thread may call.
class FailureLog {
 public:
  struct FailedRun {
    absl::Status error;
    bool is_inherited = false;  // It never began, as an argument had failed with this error.
    int64_t launched_at = 0;    // What `now` gave then.
    // Its number, or 0 if the run uses feeds, each of which must raise its own failure.
    int64_t program = 0;
    std::shared_ptr<void> call;  // Shares an owner with the other runs of a call on many devices.
    const EffectfulRun* effects = nullptr;  // Null if it has none.
  };

  // Never destroyed.
  static FailureLog& Shared();

  // A clock that ticks at each NoteSeen.
  int64_t now() const { return sightings_.load(std::memory_order_relaxed); }

  // Also tells the run's feeds, so call it before the run's event ends. It never throws. One
  // failure stands for all the runs of a call, for all that inherit it, and for all that fail in
  // the same words and were launched before the user saw it.
  void Note(const FailedRun& run);

  // The user has been given an error with this text, and so has seen the failures that it quotes.
  // That also covers their programs' runs so far: had calls waited, it would have stopped the loop.
  void NoteSeen(std::string_view text);

  // The oldest first. They now count as seen.
  std::vector<absl::Status> TakeUnseen();

 private:
  struct Entry {
    absl::Status error;  // The runs of one call word the same failure in several ways.
    int64_t program = 0;
    std::weak_ptr<void> call;
    std::shared_ptr<feeds::Failure> failure;
    int64_t seen_at = 0;
  };

  std::shared_ptr<feeds::Failure> Enter(const FailedRun& run);
  void MarkSeen(const std::shared_ptr<feeds::Failure>& failure, int64_t time);

  std::atomic<int64_t> sightings_ = 0;
  std::mutex mutex_;
  std::deque<Entry> entries_;
};

}  // namespace tilerun::runtime
