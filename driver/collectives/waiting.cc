// How the members of a team sleep, wake each other, and find out that a peer will never come.

#include <algorithm>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/spin.h"
#include "base/status.h"
#include "base/tasks/busy.h"
#include "driver/collectives/team.h"

namespace tilerun::collectives {
namespace {

// Long enough to bridge the usual skew between members that each have a CPU.
constexpr std::chrono::microseconds kPatience{100};
// How often a sleeper looks for cancellation, and for peers that will not come.
constexpr std::chrono::milliseconds kPollPeriod{20};

}  // namespace

// Returns whether somebody woke the member. If not, it still counts as asleep.
bool Team::Sleep(Member& member, const Post& post, Lock& lock) {
  member.awaited_ = &post;
  member.woken_.store(false, std::memory_order_relaxed);
  const auto woken = [&] { return member.woken_.load(std::memory_order_relaxed); };
  if (spins_) {
    lock.unlock();
    SpinUntil(kPatience, woken);
    lock.lock();
  }
  const ScopedBusy idle(false);
  return member.wake_.wait_for(lock, kPollPeriod, woken);
}

// Unlocks first, or each thread would wake only to wait for the lock.
template <typename Awaits>
void Team::WakeIf(Awaits awaits, int most, Lock& lock) {
  absl::InlinedVector<Member*, 8> sleepers;
  for (std::optional<Member>& member : members_) {
    if (std::ssize(sleepers) == most) break;
    if (!member || member->awaited_ == nullptr || !awaits(*member->awaited_)) continue;
    member->awaited_ = nullptr;
    member->woken_.store(true, std::memory_order_relaxed);
    sleepers.push_back(&*member);
  }
  lock.unlock();
  for (Member* sleeper : sleepers) sleeper->wake_.notify_one();
}

void Team::WakeAt(int meeting, int most, Lock& lock) {
  WakeIf(
      [&](const Post& post) {
        return post.kind == Post::Kind::kMeeting && post.meeting == meeting;
      },
      most, lock);
}

void Team::WakeFor(const Label& label, Lock& lock) {
  WakeIf(
      [&](const Post& post) { return post.kind == Post::Kind::kReceive && post.ticket == label; },
      1, lock);
}

Team::Absentees Team::FindAbsentees(const Member& member, uint32_t stream) const {
  const Post& post = member.posts_[stream];
  const auto is_absent = [&](int device) {
    const Meeting& meeting = meetings_[post.meeting];
    if (!members_[device]) {
      return std::ranges::any_of(meeting.expected, [&](const Label& label) {
        return label.from == roster_->devices[device].process && !mail_.contains(label);
      });
    }
    const Post& theirs = members_[device]->posts_[stream];
    return theirs.kind != post.kind || theirs.meeting != post.meeting || theirs.turn != post.turn;
  };
  Absentees absentees;
  if (post.kind == Post::Kind::kReceive) {
    absentees.devices = {post.ticket.from};
  } else {
    const Group& group = post.collective->groups[post.collective->group_of[member.number_]];
    std::ranges::copy_if(group, std::back_inserter(absentees.devices), is_absent);
  }
  // An arrival is progress too.
  for (const int device : absentees.devices) {
    absentees.progress += 1 + (members_[device] ? members_[device]->progress_ << 16 : 0);
  }
  return absentees;
}

// OK if they may yet come. They have made no progress for `waited`.
absl::Status Team::Diagnose(const Absentees& absentees,
                            std::chrono::duration<double> waited) const {
  constexpr const char* kRule = "all devices of a group must run the same collectives";
  std::vector<std::string> names;
  std::vector<std::string> stalled;  // Those that are not themselves waiting for a peer.
  for (const int device : absentees.devices) {
    const Roster::Device& about = roster_->devices[device];
    const std::optional<Member>& peer = members_[device];
    if (!peer) {
      TILERUN_RETURN_IF_ERROR(
          WithContext(roster_->network->Health(about.process), "waiting for " + about.name));
    } else if (peer->left_) {
      return absl::FailedPreconditionError(
          absl::StrCat(about.name, " ended its run without taking part; ", kRule));
    }
    names.push_back(about.name);
    if (!peer || peer->awaited_ == nullptr) stalled.push_back(about.name);
  }
  if (names.empty()) return absl::OkStatus();

  const auto is_stuck = [](const std::optional<Member>& member) {
    return member && (member->left_ || member->awaited_ != nullptr);
  };
  if (std::ranges::all_of(members_, is_stuck)) {
    return absl::FailedPreconditionError(
        absl::StrFormat("every device is waiting, and %s at another collective; %s",
                        absl::StrJoin(names, ", "), kRule));
  }
  // A peer that waits too is given time to name the one that it waits for.
  if (waited < roster_->timeout * (stalled.empty() ? 2 : 1)) return absl::OkStatus();
  return absl::DeadlineExceededError(absl::StrFormat(
      "%s did not arrive in %g s (collectives.timeout_seconds)",
      absl::StrJoin(stalled.empty() ? names : stalled, ", "), roster_->timeout.count()));
}

}  // namespace tilerun::collectives
