#include "base/tasks/scheduler.h"

#include <pthread.h>

#include <algorithm>
#include <bit>
#include <exception>
#include <optional>
#include <system_error>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/float_mode.h"
#include "base/spin.h"
#include "base/tasks/policy.h"
#include "base/tasks/topology.h"

namespace tilerun::tasks {

// It lives on the caller's stack.
struct Loop::Job {
  void Run(int64_t number) noexcept {
    if (failed.load(std::memory_order_relaxed)) return;
    try {
      task(number);
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  }

  const absl::FunctionRef<void(int64_t)> task;
  int index = 0;  // Of its Loop.
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
};

namespace {

using Clock = std::chrono::steady_clock;

constexpr uint64_t kAnyLineage = ~uint64_t{0};

struct ThisThread {
  int seat = 0;
  bool is_busy = false;
  uint64_t lineage = 0;  // Of the loop whose task it runs.
};
thread_local ThisThread this_thread;

uint64_t BitOf(int index) { return uint64_t{1} << index; }

}  // namespace

Scheduler::Scheduler(int thread_count, int cpu_count)
    : thread_count_(std::max(thread_count, 1)),
      cpu_count_(std::clamp(cpu_count, 1, thread_count_)),
      caches_(thread_count_),
      workers_asleep_(thread_count_),
      callers_asleep_(kMaxLoops) {}

Scheduler::~Scheduler() {
  stopping_ = true;
  for (int seat = 1; seat < thread_count_; ++seat) workers_asleep_.Wake(seat);
  for (std::thread& worker : workers_) worker.join();
}

void Scheduler::StartWorkers() {
  if (started_.load(std::memory_order_relaxed) || started_.exchange(true)) return;
  const std::vector<Seat> seats = SeatsOnThisMachine(thread_count_);
  for (int seat = 0; seat < thread_count_; ++seat) caches_[seat] = seats[seat].cache;
  workers_.reserve(thread_count_ - 1);
  for (int seat = 1; seat < thread_count_; ++seat) {
    try {
      workers_.emplace_back([this, seat, where = seats[seat]] {
        MoveThisThreadTo(where);
        Serve(seat);
      });
    } catch (const std::system_error&) {
      break;  // The system allows no more threads; the others take over their shares.
    }
  }
}

int Scheduler::SeatsWithCpu() const {
  return std::clamp(cpu_count_ - displaced_.load(), 1, cpu_count_);
}

int Scheduler::UsableSeats() const {
  return displaced_.load() > 0 ? SeatsWithCpu() : thread_count_;
}

bool Scheduler::SetBusy(bool busy) {
  ThisThread& self = this_thread;
  if (self.seat != 0 || self.is_busy == busy) return busy;
  self.is_busy = busy;
  if (busy) {
    if (++busy_ > 1) ++displaced_;
  } else if (--busy_ > 0) {
    --displaced_;
    WakeWorkers();
  }
  return !busy;
}

// The first seats first, so that light work keeps to a few cores that share a cache.
void Scheduler::WakeWorkers(int seats) {
  for (int woken = 0; woken < kWakesEach;) {
    // Chosen before the count, so that two threads that see one lacking choose the same.
    const int seat = workers_asleep_.First();
    if (seat >= seats || seats - 1 - workers_asleep_.CountBelow(seats) >= demand_.load()) return;
    if (workers_asleep_.Wake(seat)) ++woken;
  }
}

void Scheduler::Serve(int seat) {
  pthread_setname_np(pthread_self(), "tilerun-pool");
  const ScopedFlushSubnormals flush;
  this_thread.seat = seat;
  Seen seen = {};
  int index = -1;
  const auto has_news = [&] {
    index = seat < UsableSeats() ? FindNews(seen, kAnyLineage) : -1;
    return index >= 0 || stopping_.load();
  };
  bool has_slept = false;
  const auto next_deadline = [&] {
    return Clock::now() + (seat < cpu_count_ ? kPatience : kPatienceWithoutCpu);
  };
  // Only work renews its patience, so a worker that the loops can do without falls asleep.
  for (Clock::time_point deadline = next_deadline(); !stopping_.load();) {
    const auto patience = std::chrono::ceil<std::chrono::microseconds>(deadline - Clock::now());
    if (patience.count() <= 0 || !SpinUntil(patience, has_news)) {
      workers_asleep_.Sleep(seat, has_news);
      deadline = next_deadline();
      has_slept = true;
      continue;
    }
    if (index < 0) continue;
    const Loop& loop = loops_[index];
    const Notice notice = loop.notice();
    const Place place = {seat, loop.caller_seat.load(std::memory_order_relaxed), thread_count_};
    if (!place.IsExpected(notice.tasks) &&
        SpinUntil(kGrace, [&] { return loop.notice().turn != notice.turn; })) {
      continue;
    }
    if (std::exchange(has_slept, false) && !loop.HasEnded()) WakeWorkers();
    bool stays = true;
    if (WorkOn(index, notice, [&] { return stays = seat < UsableSeats(); })) {
      deadline = next_deadline();
    }
    if (stays) seen[index] = notice;
  }
}

int Scheduler::FindNews(const Seen& seen, uint64_t lineage) const {
  const int used = loops_used_.load();
  for (int index = 0; index < used; ++index) {
    const Loop& loop = loops_[index];
    if (loop.notice() != seen[index] && (loop.lineage.load() & lineage) != 0) return index;
  }
  return -1;
}

// Runs tasks until none is left to claim, or `goes_on` says no after one. Returns whether it ran
// any.
bool Scheduler::WorkOn(int index, Notice notice, absl::FunctionRef<bool()> goes_on) {
  if (notice.tasks == 0) return false;
  Loop& loop = loops_[index];
  ThisThread& self = this_thread;
  const uint64_t outer_lineage = std::exchange(self.lineage, loop.lineage.load());
  const Shares shares = Shares::Of(notice.tasks, notice.grows != 0 ? 1 : cpu_count_);
  const Place place = {self.seat, loop.caller_seat.load(std::memory_order_relaxed), thread_count_};
  const auto cache_of = [&](int seat) { return caches_[seat].load(std::memory_order_relaxed); };
  const bool has_spares = cpu_count_ < thread_count_;
  const Clock::time_point began = has_spares ? Clock::now() : Clock::time_point();
  bool has_worked = false;
  place.ForEachShare(shares.count, cache_of, [&](int share) {
    int64_t ended = 0;
    bool stays = true;
    while (stays) {
      const std::optional<int64_t> task = loop.Claim(notice, shares, share);
      if (!task) break;
      if (has_spares && Clock::now() - began > kLongLoop) WakeWorkers(UsableSeats());
      loop.job->Run(*task);
      if (notice.grows != 0) --demand_;
      ++ended;
      stays = goes_on();
    }
    if (ended == 0) return !loop.HasEnded();
    has_worked = true;
    if (!loop.End(shares, share, ended)) return stays;
    callers_asleep_.Wake(index);
    return false;
  });
  self.lineage = outer_lineage;
  return has_worked;
}

// Returns -1 if all are taken.
int Scheduler::TakeLoop() {
  uint64_t taken = loops_taken_.load(std::memory_order_relaxed);
  int index = 0;
  do {
    index = std::countr_one(taken);
    if (index == kMaxLoops) return -1;
  } while (!loops_taken_.compare_exchange_weak(taken, taken | BitOf(index)));
  for (int used = loops_used_.load(); used <= index;) {
    loops_used_.compare_exchange_weak(used, index + 1);
  }
  return index;
}

void Scheduler::Join(int index, Notice worked) {
  const Loop& own = loops_[index];
  Seen seen = {};
  seen[index] = worked;
  int news = -1;
  const auto stirs = [&] {
    news = -1;
    return own.HasEnded() || (news = FindNews(seen, BitOf(index))) >= 0;
  };
  while (!own.HasEnded()) {
    if (!SpinUntil(kPatience, stirs)) callers_asleep_.Sleep(index, stirs);
    if (news < 0) continue;
    // The Loop may have passed to a stranger meanwhile.
    seen[news] = loops_[news].notice();
    if ((loops_[news].lineage.load() & BitOf(index)) == 0) continue;
    WorkOn(news, seen[news], [] { return true; });
  }
}

// Returns false, and runs nothing, if there is nobody to share with.
bool Scheduler::Share(int64_t count, bool grows, Loop::Job& job) {
  if (thread_count_ == 1) return false;
  StartWorkers();
  const int index = job.index = TakeLoop();
  if (index < 0) return false;
  const absl::Cleanup give_back = [&] { loops_taken_ &= ~BitOf(index); };
  Loop& loop = loops_[index];
  loop.Reserve(thread_count_);

  const bool was_busy = SetBusy(true);
  const int64_t helpers = (grows ? count : std::min<int64_t>(count, thread_count_)) - 1;
  const ThisThread& self = this_thread;
  demand_ += helpers;
  loop.job = &job;
  loop.lineage.store(self.lineage | BitOf(index), std::memory_order_relaxed);
  loop.caller_seat.store(self.seat, std::memory_order_relaxed);
  const Notice notice = loop.Open(count, grows);
  callers_asleep_.WakeAmong(self.lineage);
  WakeWorkers();

  WorkOn(index, notice, [] { return true; });
  if (!loop.HasEnded()) Join(index, notice);
  demand_ -= grows ? -1 : helpers;  // Each task of a growing loop has taken one off.
  SetBusy(was_busy);
  if (job.failure) std::rethrow_exception(job.failure);
  return true;
}

void Scheduler::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  const ScopedFlushSubnormals flush;
  if (count > Notice::kMaxTasks) {
    const Shares runs = Shares::Of(count, 1 << 16);
    return ParallelFor(runs.count, [&](int64_t run) {
      const int64_t end = runs.Begin(static_cast<int>(run) + 1);
      for (int64_t i = runs.Begin(static_cast<int>(run)); i < end; ++i) task(i);
    });
  }
  Loop::Job job = {.task = task};
  if (count > 1 && Share(count, /*grows=*/false, job)) return;
  for (int64_t i = 0; i < count; ++i) task(i);
}

void Scheduler::RunGrowing(int64_t count, absl::FunctionRef<void(Add)> task) {
  const ScopedFlushSubnormals flush;
  const Loop::Job* shared = nullptr;
  const auto run = [&](int64_t) {
    task([&](int64_t more) {
      Loop& loop = loops_[shared->index];
      demand_ += more;
      loop.Add(more);
      callers_asleep_.WakeAmong(loop.lineage.load());
      WakeWorkers();
    });
  };
  Loop::Job job = {.task = run};
  shared = &job;
  if (count > 0 && Share(count, /*grows=*/true, job)) return;
  for (; count > 0; --count) task([&](int64_t more) { count += more; });
}

}  // namespace tilerun::tasks
