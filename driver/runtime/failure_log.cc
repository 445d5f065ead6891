#include "driver/runtime/failure_log.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "base/status.h"
#include "driver/runtime/effectful_run.h"

namespace tilerun::runtime {
namespace {

using feeds::Excuse;

constexpr size_t kMaxEntries = 1024;

// The start of a message that every framework passes on unchanged, whatever it does to other bytes.
std::string_view PlainPart(const absl::Status& error) {
  const std::string_view message(error.message().data(), error.message().size());
  const auto is_plain = [](unsigned char byte) { return byte > 0 && byte < 128; };
  return {message.begin(), std::ranges::find_if_not(message, is_plain)};
}

bool IsSameCall(const std::weak_ptr<void>& earlier, const std::shared_ptr<void>& call) {
  return call != nullptr && !earlier.owner_before(call) && !call.owner_before(earlier);
}

}  // namespace

FailureLog& FailureLog::Shared() {
  static auto* const log = new FailureLog;
  return *log;
}

void FailureLog::Note(const FailedRun& run) {
  // Such a run has lost only its results, which give the error to whoever wants them.
  if (run.effects == nullptr && (run.is_inherited || absl::IsCancelled(run.error))) return;
  CatchAll([&] {
    std::vector<std::shared_ptr<feeds::Feed>> used;
    if (run.effects != nullptr) used = run.effects->used_feeds();
    Excuse excuse = Excuse::kNone;
    if (absl::IsFailedPrecondition(run.error) || absl::IsCancelled(run.error)) {
      for (const auto& feed : used) excuse = std::max(excuse, feed->excuse());
    }
    if (excuse == Excuse::kNothingLost) return absl::OkStatus();

    const std::scoped_lock lock(mutex_);
    const std::shared_ptr<feeds::Failure> failure = Enter(run);
    if (excuse == Excuse::kUserKnows) MarkSeen(failure, now());
    for (const auto& feed : used) feed->NoteFailure(failure);
    return absl::OkStatus();
  }).IgnoreError();
}

std::shared_ptr<feeds::Failure> FailureLog::Enter(const FailedRun& run) {
  Entry added = {.error = run.error, .program = run.program, .call = run.call};
  int64_t covered_at = 0;
  for (Entry& entry : std::views::reverse(entries_)) {
    const bool is_same_call = IsSameCall(entry.call, run.call);
    const bool covers =
        is_same_call || run.is_inherited || !entry.failure->seen || run.launched_at < entry.seen_at;
    if (covers && entry.error == run.error) {
      entry.call = run.call;
      return entry.failure;
    }
    if (is_same_call) {
      added.failure = entry.failure;
      added.seen_at = entry.seen_at;
    }
    if (run.program != 0 && entry.program == run.program && run.launched_at < entry.seen_at) {
      covered_at = entry.seen_at;
    }
  }
  if (added.failure == nullptr) added.failure = std::make_shared<feeds::Failure>(run.error);
  if (covered_at > 0) {
    added.failure->seen = true;
    added.seen_at = covered_at;
  }
  if (entries_.size() == kMaxEntries) {
    const auto seen = std::ranges::find_if(
        entries_, [](const Entry& entry) { return entry.failure->seen.load(); });
    entries_.erase(seen != entries_.end() ? seen : entries_.end() - 1);
  }
  return entries_.emplace_back(std::move(added)).failure;
}

void FailureLog::MarkSeen(const std::shared_ptr<feeds::Failure>& failure, int64_t time) {
  failure->seen = true;
  for (Entry& entry : entries_) {
    if (entry.failure == failure) entry.seen_at = time;
  }
}

void FailureLog::NoteSeen(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  const int64_t time = ++sightings_;
  std::vector<int64_t> programs;
  for (const Entry& entry : entries_) {
    if (!entry.failure->seen && text.find(PlainPart(entry.error)) != std::string_view::npos) {
      MarkSeen(entry.failure, time);
      if (entry.program != 0) programs.push_back(entry.program);
    }
  }
  for (const Entry& entry : entries_) {
    if (!entry.failure->seen && std::ranges::count(programs, entry.program) > 0) {
      MarkSeen(entry.failure, time);
    }
  }
}

std::vector<absl::Status> FailureLog::TakeUnseen() {
  const std::scoped_lock lock(mutex_);
  std::vector<absl::Status> unseen;
  for (const Entry& entry : entries_) {
    if (!entry.failure->seen.exchange(true)) unseen.push_back(entry.failure->status);
  }
  return unseen;
}

}  // namespace tilerun::runtime
