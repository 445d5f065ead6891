#include "feeds/failure.h"

#include <algorithm>

namespace tilerun::feeds {
namespace {

// Nobody needs more to learn that a feed's runs are failing.
constexpr size_t kMaxPending = 16;

bool IsSeen(const std::shared_ptr<Failure>& failure) { return failure->seen; }

}  // namespace

void PendingFailures::Add(const std::shared_ptr<Failure>& failure) {
  const std::scoped_lock lock(mutex_);
  if (failures_.size() == kMaxPending) std::erase_if(failures_, IsSeen);
  if (failures_.size() < kMaxPending && std::ranges::count(failures_, failure) == 0) {
    failures_.push_back(failure);
  }
}

void PendingFailures::DropSeen() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(failures_, IsSeen);
}

absl::Status PendingFailures::Take(bool even_if_seen) {
  const std::scoped_lock lock(mutex_);
  auto taken = std::ranges::find_if_not(failures_, IsSeen);
  if (taken == failures_.end() && even_if_seen) taken = failures_.begin();
  if (taken == failures_.end()) return absl::OkStatus();
  absl::Status status = (*taken)->status;
  failures_.erase(taken);
  std::erase_if(failures_, IsSeen);
  return status;
}

bool PendingFailures::empty() const {
  const std::scoped_lock lock(mutex_);
  return failures_.empty();
}

}  // namespace tilerun::feeds
