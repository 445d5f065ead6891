// The runs of one call on several devices, and the meetings at which they exchange arrays.
//
// A collective needs no thread. Its start half only posts the member's arrays, and the work is done
// for the whole group by the last member to start, or by one that is waiting in its done half.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "driver/collectives/cliques.h"
#include "driver/collectives/network.h"

namespace tilerun::collectives {

// The devices that a program runs on, and how they treat each other.
struct Roster {
  struct Device {
    std::string name;  // For errors. Every process must give the same.
    int process = 0;
  };

  int process() const { return network == nullptr ? 0 : network->process(); }
  bool IsLocal(int device) const { return devices[device].process == process(); }

  std::vector<Device> devices;  // By number.
  bool mock = false;            // As config::Collectives says.
  std::chrono::duration<double> timeout = std::chrono::seconds(300);
  std::shared_ptr<Network> network;  // Null if there is only this process.
};

class Team;

// One run's place in its team. Only the run's thread may call, but for Leave.
class Member {
 public:
  Member(Team& team, int number, int stream_count)
      : team_(team), number_(number), posts_(stream_count) {}

  int number() const { return number_; }
  bool is_mock() const;
  // These two are constant, so any thread may call.
  const std::shared_ptr<const Roster>& roster() const;
  bool spans_processes() const;

  // A start half never waits for a peer. Leave its arrays alone, and its stream unused, until
  // Finish has succeeded or Withdraw has returned. `finishes_next` says that Finish follows at
  // once.
  absl::Status Start(uint32_t stream, const Collective& collective, Arrays arrays,
                     bool finishes_next);
  void StartReceive(uint32_t stream, int64_t channel, int source, std::span<std::byte> array);
  // Sends a copy, and so has nothing left to finish.
  absl::Status Send(int64_t channel, int target, std::span<const std::byte> array);

  // The done half of what was last started on the stream, if anything. It polls `cancelled`.
  absl::Status Finish(uint32_t stream, const std::atomic<bool>& cancelled);

  // Gives up all that is started and not finished. No peer touches those arrays afterwards.
  void Withdraw();

  // Says how the run ended, even if it never began. After an error, every collective of the call
  // that is not yet complete fails, in every process, and names this member.
  void Leave(const absl::Status& status);

 private:
  friend class Team;

  // What is in flight on one stream.
  struct Post {
    enum class Kind : uint8_t { kNone, kMeeting, kReceive };

    Kind kind = Kind::kNone;
    const Collective* collective = nullptr;
    int meeting = -1;
    int64_t turn = 0;  // How often the meeting had been completed at the start.
    Arrays arrays;
    Label ticket;  // These two are a receive's.
    std::span<std::byte> received;
  };

  Team& team_;
  const int number_;

  // The team's mutex guards the rest, but its own thread may read without.
  std::vector<Post> posts_;
  std::map<Label, int64_t> serials_;  // Of its sends and receives, by the label of the first.
  int64_t progress_ = 0;              // Counts what it has started.
  bool left_ = false;
  const Post* awaited_ = nullptr;  // Set as it sleeps, and cleared by whoever wakes it.
  std::atomic<bool> woken_ = false;
  std::condition_variable wake_;
};

// Its members keep it alive. Any thread may call.
class Team : public std::enable_shared_from_this<Team> {
 public:
  // For one call of the program that requested `cliques`, which has the roster's number of devices.
  // Every process must create the teams of one program in the same order.
  static std::shared_ptr<Team> Create(const Cliques& cliques, std::shared_ptr<const Roster> roster);

  Team(const Cliques& cliques, std::shared_ptr<const Roster> roster);
  ~Team();

  // Of a device of this process.
  std::shared_ptr<Member> member(int number) { return {shared_from_this(), &*members_[number]}; }

 private:
  friend class Member;
  using Post = Member::Post;
  using Lock = std::unique_lock<std::mutex>;

  // One group's side of one collective. It is used again on each trip of a loop.
  struct Meeting {
    int64_t turn = 0;
    int absent = -1;              // Local members yet to start; -1 before the first does.
    int round = 0;                // Within the turn, if the group spans processes.
    bool spans = false;           // Whether it does.
    bool shipped = false;         // Whether this round's messages have been sent.
    bool busy = false;            // Somebody is using the arrays, without the lock.
    bool abandoned = false;       // A member has withdrawn.
    std::vector<Label> expected;  // The messages of this round, once it has been shipped.
  };

  // Who a waiting member is waiting for.
  struct Absentees {
    std::vector<int> devices;
    int64_t progress = 0;
  };

  // All that take a Lock need it held, and may release it for a while.
  absl::Status Start(Member& member, uint32_t stream, bool finishes_next, Lock& lock);
  absl::Status Finish(Member& member, uint32_t stream, const std::atomic<bool>& cancelled);
  bool CanAdvance(const Meeting& meeting) const;
  void Advance(Member& member, uint32_t stream, Lock& lock);
  void Ship(const Exchange& exchange, const Site& site, int meeting, std::vector<Label>& expected);
  absl::Status Complete(const Exchange& exchange, Site& site, std::span<const Message> messages);
  absl::Status TakeReceived(Post& post, Lock& lock);
  Site SiteOf(const Member& member, uint32_t stream) const;
  std::vector<int> ProcessesOf(const Site& site) const;

  void Deliver(Message message);
  void Fail(const absl::Status& status, bool tell_other_processes);

  // waiting.cc
  bool Sleep(Member& member, const Post& post, Lock& lock);
  template <typename Awaits>
  void WakeIf(Awaits awaits, int most, Lock& lock);
  void WakeAt(int meeting, int most, Lock& lock);
  void WakeFor(const Label& label, Lock& lock);
  Absentees FindAbsentees(const Member& member, uint32_t stream) const;
  absl::Status Diagnose(const Absentees& absentees, std::chrono::duration<double> waited) const;

  const std::shared_ptr<const Roster> roster_;
  std::vector<int> other_processes_;  // Empty if no message is ever needed.
  CallId call_;
  bool spans_processes_ = false;
  bool spins_ = false;  // Only if every local member can have a CPU.

  std::mutex mutex_;                            // Guards all below.
  std::vector<std::optional<Member>> members_;  // By number; none for another process's.
  std::vector<Meeting> meetings_;
  std::map<Label, Message> mail_;
  absl::Status failure_;          // The first, which every later collective fails with.
  std::condition_variable idle_;  // Withdraw waits here for a meeting that is busy.
};

}  // namespace tilerun::collectives
