#include "base/tasks/replay.h"

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <queue>
#include <utility>
#include <vector>

#include "base/tasks/policy.h"

namespace tilerun::tasks {
namespace {

constexpr double kPatienceSeconds = std::chrono::duration<double>(kPatience).count();
constexpr double kGraceSeconds = std::chrono::duration<double>(kGrace).count();

template <typename T>
using EarliestFirst = std::priority_queue<T, std::vector<T>, std::greater<>>;

struct OpenLoop {
  bool IsIn(const OpenLoop* other) const {
    return this == other || (outer != nullptr && outer->IsIn(other));
  }

  const Stage* stage = nullptr;
  const OpenLoop* outer = nullptr;
  int caller = 0;
  double news_at = 0;
  int64_t announced = 0;  // As its notice would count its tasks.
  int64_t unclaimed = 0;
  int64_t left = 0;

  Shares shares;  // These two are for a loop,
  std::vector<int64_t> taken;
  std::vector<int> ended_before;  // and these for a graph.
  EarliestFirst<int> offers;
};

// A task that a thread has begun.
struct Frame {
  const Trace* trace = nullptr;
  OpenLoop* loop = nullptr;  // Null for the whole.
  int node = -1;
  ReadyNodes ready;
  size_t next_stage = 0;
  const Stage* to_open = nullptr;
  OpenLoop* joined = nullptr;
};

struct Thread {
  std::vector<Frame> frames;
  double last_work = 0;
  bool is_idle = true;  // It has no event to come.
  bool has_slept = false;
  const Stage* stage = nullptr;  // That it is working on.
  double idle_before = 0;        // The Replayer's `idle_each_` when it began that.
};

class Replayer {
 public:
  Replayer(int threads, const ThreadCosts& costs) : costs_(costs), threads_(threads) {}

  Replayed Run(const Trace& trace) {
    threads_[0].frames.push_back({&trace});
    Resume(0, 0);
    while (!threads_[0].frames.empty()) {
      const auto [time, seat] = events_.top();
      events_.pop();
      if (in_tasks_ > 0) idle_each_ += (time - now_) * (seat_count() - in_tasks_) / in_tasks_;
      now_ = time;
      Act(seat);
    }
    replayed_.seconds = now_;
    for (auto& [label, idle] : replayed_.idle) idle = now_ > 0 ? idle / now_ / seat_count() : 0;
    return replayed_;
  }

 private:
  int seat_count() const { return static_cast<int>(threads_.size()); }

  void Resume(int seat, double delay) {
    threads_[seat].is_idle = false;
    events_.emplace(now_ + delay, seat);
  }

  void Act(int seat) {
    Thread& thread = threads_[seat];
    if (const Stage* ended = std::exchange(thread.stage, nullptr)) {
      replayed_.idle[ended->label] += idle_each_ - thread.idle_before;
      --in_tasks_;
      thread.last_work = now_;
    }
    if (thread.frames.empty() || thread.frames.back().joined != nullptr) return Seek(seat);
    Frame& frame = thread.frames.back();
    if (frame.to_open != nullptr) return Open(seat, frame);
    if (frame.next_stage == frame.trace->size()) return EndTask(seat, frame);
    const Stage& stage = (*frame.trace)[frame.next_stage++];
    if (!stage.tasks.empty()) frame.to_open = &stage;
    thread.stage = &stage;
    thread.idle_before = idle_each_;
    ++in_tasks_;
    replayed_.work_seconds += stage.seconds;
    Resume(seat, stage.seconds);
  }

  void Open(int seat, Frame& frame) {
    const Stage& stage = *std::exchange(frame.to_open, nullptr);
    OpenLoop& loop = loops_.emplace_back(OpenLoop{&stage, frame.loop, seat});
    frame.joined = &loop;
    if (!stage.graph) {
      loop.announced = loop.unclaimed = loop.left = std::ssize(stage.tasks);
      loop.shares = Shares::Of(loop.left, seat_count());
      loop.taken.resize(loop.shares.count);
      demand_ += loop.shares.count - 1;
      return Resume(seat, Announce(loop));
    }
    const std::vector<Graph::Node>& nodes = stage.graph->nodes();
    loop.announced = loop.left = 1;
    loop.ended_before.resize(nodes.size());
    Frame& first = threads_[seat].frames.emplace_back(Frame{.loop = &loop});
    double delay = 0;
    for (int node = 0; node < std::ssize(nodes); ++node) {
      if (nodes[node].predecessor_count == 0) delay += Release(first, node);
    }
    StartNode(first, first.ready.Take());
    Resume(seat, delay);
  }

  // These three return the time that they take the thread.
  double Release(Frame& frame, int node) {
    OpenLoop& loop = *frame.loop;
    const int spare = frame.ready.Keep(node, loop.stage->graph->nodes()[node].is_light);
    if (spare < 0) return 0;
    loop.offers.push(spare);
    for (int64_t* count : {&loop.announced, &loop.unclaimed, &loop.left, &demand_}) ++*count;
    return Announce(loop);
  }

  double Announce(OpenLoop& loop) {
    loop.news_at = now_;
    double delay = 0;
    for (int seat = 0; seat < seat_count(); ++seat) {
      const Thread& thread = threads_[seat];
      if (!thread.is_idle) continue;
      const bool may_help = thread.frames.empty() ? !IsAsleep(thread)  //
                                                  : loop.IsIn(thread.frames.back().joined);
      if (may_help) delay += Stir(seat);
    }
    return delay + WakeWorkers();
  }

  double WakeWorkers() {
    const auto sleeps = [&](const Thread& thread) {
      return thread.frames.empty() && IsAsleep(thread);
    };
    int64_t lacking = demand_ - (seat_count() - 1 - std::ranges::count_if(threads_, sleeps));
    lacking = std::min<int64_t>(lacking, kWakesEach);
    double delay = 0;
    for (int seat = 1; seat < seat_count() && lacking > 0; ++seat) {
      if (!sleeps(threads_[seat])) continue;
      delay += Stir(seat);
      --lacking;
    }
    return delay;
  }

  bool IsAsleep(const Thread& thread) const {
    return thread.is_idle && now_ - thread.last_work > kPatienceSeconds;
  }

  double Stir(int seat) {
    Thread& thread = threads_[seat];
    if (!IsAsleep(thread)) {
      Resume(seat, costs_.hand_off);
      return 0;
    }
    thread.has_slept = true;
    thread.last_work = now_ + costs_.rising;
    Resume(seat, costs_.rising);
    return costs_.waking;
  }

  static void StartNode(Frame& frame, int node) {
    frame.node = node;
    frame.trace = &frame.loop->stage->tasks[node];
    frame.next_stage = 0;
  }

  void EndTask(int seat, Frame& frame) {
    OpenLoop* const loop = frame.loop;
    double delay = 0;
    if (frame.node >= 0) {
      const std::vector<Graph::Node>& nodes = loop->stage->graph->nodes();
      for (const int next : nodes[frame.node].successors) {
        if (++loop->ended_before[next] == nodes[next].predecessor_count) {
          delay += Release(frame, next);
        }
      }
      if (const int next = frame.ready.Take(); next >= 0) {
        StartNode(frame, next);
        return Resume(seat, delay);
      }
      --demand_;
    }
    threads_[seat].frames.pop_back();
    if (loop == nullptr) return;
    const Thread& caller = threads_[loop->caller];
    if (--loop->left == 0 && caller.is_idle && caller.frames.back().joined == loop) {
      delay += Stir(loop->caller);
    }
    Resume(seat, delay);
  }

  void Seek(int seat) {
    Thread& thread = threads_[seat];
    const OpenLoop* const own = thread.frames.empty() ? nullptr : thread.frames.back().joined;
    if (own != nullptr && own->left == 0) {
      demand_ -= own->stage->graph ? -1 : own->shares.count - 1;
      loops_.remove_if([&](const OpenLoop& loop) { return &loop == own; });
      thread.frames.back().joined = nullptr;
      return Resume(seat, 0);
    }
    for (OpenLoop& loop : loops_) {
      if (loop.unclaimed == 0 || (own != nullptr && !loop.IsIn(own))) continue;
      const Place place = {seat, loop.caller, seat_count()};
      const double grace_left = loop.news_at + costs_.hand_off + kGraceSeconds - now_;
      if (own == nullptr && !place.IsExpected(loop.announced) && grace_left > 1e-9) {
        return Resume(seat, grace_left);
      }
      const double delay = Claim(place, loop);
      return Resume(seat, delay + (std::exchange(thread.has_slept, false) ? WakeWorkers() : 0));
    }
    thread.is_idle = true;
  }

  // Returns the time that it takes.
  double Claim(const Place& place, OpenLoop& loop) {
    Frame& frame = threads_[place.seat].frames.emplace_back(Frame{.loop = &loop});
    --loop.unclaimed;
    if (loop.stage->graph) {
      StartNode(frame, loop.offers.top());
      loop.offers.pop();
      return costs_.hand_off;
    }
    bool steals = false;
    const auto one_cache = [](int) { return 0; };
    place.ForEachShare(loop.shares.count, one_cache, [&](int share) {
      if (loop.taken[share] == loop.shares.Size(share)) return steals = true;
      frame.trace = &loop.stage->tasks[loop.shares.Begin(share) + loop.taken[share]++];
      return false;
    });
    return steals ? costs_.hand_off : 0;
  }

  const ThreadCosts costs_;
  std::vector<Thread> threads_;
  std::list<OpenLoop> loops_;
  EarliestFirst<std::pair<double, int>> events_;  // When a seat acts next.
  double now_ = 0;
  int64_t demand_ = 0;
  int in_tasks_ = 0;
  double idle_each_ = 0;  // The idle threads' time so far, shared out among the working ones.
  Replayed replayed_;
};

}  // namespace

Replayed Replay(const Trace& trace, int threads, const ThreadCosts& costs) {
  return Replayer(std::max(threads, 1), costs).Run(trace);
}

}  // namespace tilerun::tasks
