#include "driver/collectives/team.h"

#include <algorithm>
#include <limits>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/tasks/parallel.h"
#include "driver/collectives/shipment.h"

namespace tilerun::collectives {
namespace {

constexpr int kEveryone = std::numeric_limits<int>::max();
constexpr int kMaxRounds = 2;

// A group with no more than this to exchange is served sooner than a sleeper could be woken for it.
constexpr int64_t kMaxPromptBytes = 128 << 10;

bool IsPrompt(const Exchange& exchange, const Group& group) {
  int64_t bytes = 0;
  for (const Shape& shape : exchange.operands()) bytes += shape.byte_size();
  return bytes * std::ssize(group) <= kMaxPromptBytes;
}

Message MessageOf(const CallId& call, const Label& label, std::span<const std::byte> payload) {
  Message message(call, label, payload.size());
  std::ranges::copy(payload, message.payload().begin());
  return message;
}

}  // namespace

bool Member::is_mock() const { return team_.roster_->mock; }
const std::shared_ptr<const Roster>& Member::roster() const { return team_.roster_; }
bool Member::spans_processes() const { return team_.spans_processes_; }

absl::Status Member::Start(uint32_t stream, const Collective& collective, Arrays arrays,
                           bool finishes_next) {
  Team::Lock lock(team_.mutex_);
  TILERUN_RETURN_IF_ERROR(team_.failure_);
  Post& post = posts_.at(stream);
  TILERUN_CHECK(post.kind == Post::Kind::kNone);
  post.kind = Post::Kind::kMeeting;
  post.collective = &collective;
  post.meeting = collective.first_meeting + collective.group_of[number_];
  post.arrays = std::move(arrays);
  ++progress_;
  return team_.Start(*this, stream, finishes_next, lock);
}

void Member::StartReceive(uint32_t stream, int64_t channel, int source,
                          std::span<std::byte> array) {
  const std::scoped_lock lock(team_.mutex_);
  Post& post = posts_.at(stream);
  TILERUN_CHECK(post.kind == Post::Kind::kNone);
  post.kind = Post::Kind::kReceive;
  post.ticket = {.kind = Label::Kind::kSend, .topic = channel, .from = source, .to = number_};
  // The negative target keeps a member's receives from itself apart from its sends.
  post.ticket.serial = serials_[{.topic = channel, .from = source, .to = -1}]++;
  post.received = array;
  ++progress_;
}

absl::Status Member::Send(int64_t channel, int target, std::span<const std::byte> array) {
  Label label = {.kind = Label::Kind::kSend, .topic = channel, .from = number_, .to = target};
  {
    const std::scoped_lock lock(team_.mutex_);
    TILERUN_RETURN_IF_ERROR(team_.failure_);
    const int64_t serial = serials_[label]++;
    label.serial = serial;
    ++progress_;
  }
  Message message = MessageOf(team_.call_, label, array);
  const Roster& roster = *team_.roster_;
  if (roster.IsLocal(target)) {
    team_.Deliver(std::move(message));
  } else {
    roster.network->Send(roster.devices[target].process, std::move(message));
  }
  return absl::OkStatus();
}

absl::Status Member::Finish(uint32_t stream, const std::atomic<bool>& cancelled) {
  if (stream >= posts_.size() || posts_[stream].kind == Post::Kind::kNone) return absl::OkStatus();
  return team_.Finish(*this, stream, cancelled);
}

void Member::Withdraw() {
  for (Post& post : posts_) {
    if (post.kind == Post::Kind::kNone) continue;
    Team::Lock lock(team_.mutex_);
    if (post.kind == Post::Kind::kMeeting) {
      Team::Meeting& meeting = team_.meetings_[post.meeting];
      if (meeting.turn == post.turn) meeting.abandoned = true;
      team_.idle_.wait(lock, [&] { return !meeting.busy; });
    }
    post.kind = Post::Kind::kNone;
  }
}

void Member::Leave(const absl::Status& status) {
  Team::Lock lock(team_.mutex_);
  left_ = true;
  if (status.ok()) return;
  const std::string& name = team_.roster_->devices[number_].name;
  team_.Fail(CatchAll([&] { return WithContext(status, name + " failed"); }),
             /*tell_other_processes=*/true);
}

std::shared_ptr<Team> Team::Create(const Cliques& cliques, std::shared_ptr<const Roster> roster) {
  const auto team = std::make_shared<Team>(cliques, std::move(roster));
  if (team->other_processes_.empty()) return team;
  uint64_t program = cliques.fingerprint();
  for (const Roster::Device& device : team->roster_->devices) {
    for (const char letter : device.name) program = Mix(program, letter);
  }
  team->call_ = team->roster_->network->BeginCall(
      program, team->other_processes_, [weak = std::weak_ptr(team)](Message message) {
        if (const std::shared_ptr<Team> alive = weak.lock()) alive->Deliver(std::move(message));
      });
  return team;
}

Team::Team(const Cliques& cliques, std::shared_ptr<const Roster> roster)
    : roster_(std::move(roster)),
      members_(cliques.device_count()),
      meetings_(cliques.meeting_count()) {
  TILERUN_CHECK(roster_->devices.size() == members_.size());
  int local_count = 0;
  for (int number = 0; number < cliques.device_count(); ++number) {
    const int process = roster_->devices[number].process;
    spans_processes_ |= !roster_->IsLocal(number);
    if (roster_->IsLocal(number)) {
      members_[number].emplace(*this, number, cliques.stream_count());
      ++local_count;
    } else if (!cliques.empty() && !roster_->mock &&
               std::ranges::count(other_processes_, process) == 0) {
      other_processes_.push_back(process);
    }
  }
  spins_ = local_count <= ThreadCount();
}

Team::~Team() {
  if (!other_processes_.empty()) roster_->network->EndCall(call_);
}

absl::Status Team::Start(Member& member, uint32_t stream, bool finishes_next, Lock& lock) {
  Post& post = member.posts_[stream];
  Meeting& meeting = meetings_[post.meeting];
  const Group& group = post.collective->groups[post.collective->group_of[member.number_]];
  post.turn = meeting.turn;
  if (meeting.absent < 0) {
    meeting.absent = static_cast<int>(
        std::ranges::count_if(group, [&](int device) { return members_[device].has_value(); }));
    meeting.spans = meeting.absent < std::ssize(group);
  }
  --meeting.absent;
  if (finishes_next || !CanAdvance(meeting)) return absl::OkStatus();
  if (meeting.spans || IsPrompt(*post.collective->exchange, group)) {
    Advance(member, stream, lock);
    if (!lock.owns_lock()) lock.lock();
  }
  // This member has other work, so one that has none takes over.
  if (CanAdvance(meeting)) WakeAt(post.meeting, 1, lock);
  return absl::OkStatus();
}

absl::Status Team::Finish(Member& member, uint32_t stream, const std::atomic<bool>& cancelled) {
  using Clock = std::chrono::steady_clock;
  Post& post = member.posts_[stream];
  const bool is_meeting = post.kind == Post::Kind::kMeeting;
  int64_t progress_seen = -1;
  Clock::time_point since;
  for (Lock lock(mutex_);;) {
    if (!lock.owns_lock()) lock.lock();
    if (!is_meeting && mail_.contains(post.ticket)) return TakeReceived(post, lock);
    if (is_meeting && meetings_[post.meeting].turn != post.turn) {
      post.kind = Post::Kind::kNone;
      return absl::OkStatus();
    }
    if (cancelled.load(std::memory_order_relaxed)) return absl::CancelledError("it was cancelled");
    TILERUN_RETURN_IF_ERROR(failure_);
    if (is_meeting && CanAdvance(meetings_[post.meeting])) {
      Advance(member, stream, lock);
    } else if (!Sleep(member, post, lock)) {
      const Absentees absentees = FindAbsentees(member, stream);
      if (std::exchange(progress_seen, absentees.progress) != absentees.progress) {
        since = Clock::now();
      }
      const absl::Status verdict = Diagnose(absentees, Clock::now() - since);
      member.awaited_ = nullptr;
      if (!verdict.ok()) Fail(verdict, /*tell_other_processes=*/true);
    }
  }
}

bool Team::CanAdvance(const Meeting& meeting) const {
  return meeting.absent == 0 && !meeting.busy && !meeting.abandoned && failure_.ok() &&
         std::ranges::all_of(meeting.expected,
                             [&](const Label& label) { return mail_.contains(label); });
}

// Takes the meeting one step on: ships a round, or completes one. It may return without the lock.
void Team::Advance(Member& member, uint32_t stream, Lock& lock) {
  const Post& post = member.posts_[stream];
  Meeting& meeting = meetings_[post.meeting];
  const Exchange& whole = *post.collective->exchange;
  const Exchange& exchange = meeting.spans ? *whole.RoundAcrossProcesses(meeting.round) : whole;
  const bool ships = meeting.spans && !meeting.shipped;
  Site site = SiteOf(member, stream);
  std::vector<Message> messages;
  for (const Label& label : meeting.expected) {
    messages.push_back(std::move(mail_.extract(label).mapped()));
  }
  meeting.expected.clear();

  meeting.busy = true;
  lock.unlock();
  std::vector<Label> expected;
  const absl::Status status = CatchAll([&] {
    if (!ships) return Complete(exchange, site, messages);
    Ship(exchange, site, post.meeting, expected);
    return absl::OkStatus();
  });
  messages.clear();
  lock.lock();
  meeting.busy = false;

  if (meeting.abandoned) idle_.notify_all();
  if (!status.ok()) return Fail(status, /*tell_other_processes=*/true);
  meeting.shipped = ships;
  meeting.expected = std::move(expected);
  if (ships || (meeting.spans && whole.RoundAcrossProcesses(++meeting.round) != nullptr)) return;
  meeting = {.turn = meeting.turn + 1, .abandoned = meeting.abandoned};
  WakeAt(post.meeting, kEveryone, lock);
}

// The meeting is busy, so its turn and round stand still.
void Team::Ship(const Exchange& exchange, const Site& site, int meeting,
                std::vector<Label>& expected) {
  const int here = roster_->process();
  const std::vector<int> processes = ProcessesOf(site);
  const auto label = [&](int from, int to) {
    const int64_t serial = meetings_[meeting].turn * kMaxRounds + meetings_[meeting].round;
    return Label{Label::Kind::kParts, meeting, serial, from, to};
  };
  for (const int other : other_processes_) {
    if (const Shipment out(exchange, site, processes, here, other); !out.empty()) {
      roster_->network->Send(other, out.Pack(site, call_, label(here, other)));
    }
    if (!Shipment(exchange, site, processes, other, here).empty()) {
      expected.push_back(label(other, here));
    }
  }
}

absl::Status Team::Complete(const Exchange& exchange, Site& site,
                            std::span<const Message> messages) {
  for (const Message& message : messages) {
    const Label label = message.label();
    const Shipment shipment(exchange, site, ProcessesOf(site), label.from, label.to);
    TILERUN_RETURN_IF_ERROR(shipment.Unpack(message, site));
  }
  return exchange.Run(site);
}

absl::Status Team::TakeReceived(Post& post, Lock& lock) {
  const auto mail = mail_.extract(post.ticket);
  post.kind = Post::Kind::kNone;
  lock.unlock();
  const std::span<const std::byte> payload = mail.mapped().payload();
  if (payload.size() != post.received.size()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s sent %d bytes on channel %d, and the result takes %d",
                        roster_->devices[post.ticket.from].name, payload.size(), post.ticket.topic,
                        post.received.size()));
  }
  std::ranges::copy(payload, post.received.begin());
  return absl::OkStatus();
}

// All members run the same thunk, so they have posted on the same stream.
Site Team::SiteOf(const Member& member, uint32_t stream) const {
  const Post& post = member.posts_[stream];
  Site site = {.devices = post.collective->groups[post.collective->group_of[member.number_]],
               .reads_results = meetings_[post.meeting].round > 0};
  for (const int device : site.devices) {
    site.members.push_back(members_[device] ? &members_[device]->posts_[stream].arrays : nullptr);
  }
  return site;
}

std::vector<int> Team::ProcessesOf(const Site& site) const {
  std::vector<int> processes;
  for (const int device : site.devices) processes.push_back(roster_->devices[device].process);
  return processes;
}

void Team::Deliver(Message message) {
  const Label label = message.label();
  Lock lock(mutex_);
  if (label.kind == Label::Kind::kFailure) {
    const std::span<const std::byte> text = message.payload();
    return Fail({static_cast<absl::StatusCode>(label.topic),
                 {reinterpret_cast<const char*>(text.data()), text.size()}},
                /*tell_other_processes=*/false);
  }
  mail_.emplace(label, std::move(message));
  if (label.kind == Label::Kind::kSend) return WakeFor(label, lock);
  if (CanAdvance(meetings_.at(label.topic))) WakeAt(static_cast<int>(label.topic), 1, lock);
}

// With the lock held throughout.
void Team::Fail(const absl::Status& status, bool tell_other_processes) {
  if (!failure_.ok()) return;
  failure_ = status;
  for (std::optional<Member>& member : members_) {
    if (!member) continue;
    member->awaited_ = nullptr;
    member->woken_ = true;
    member->wake_.notify_one();
  }
  if (!tell_other_processes) return;
  const Label label = {.kind = Label::Kind::kFailure, .topic = status.raw_code()};
  const std::string_view text(status.message().data(), status.message().size());
  for (const int other : other_processes_) {
    roster_->network->Send(other, MessageOf(call_, label, std::as_bytes(std::span(text))));
  }
}

}  // namespace tilerun::collectives
