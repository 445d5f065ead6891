// The process's scheduler, behind the small headers that its users include.

#include "base/tasks/parallel.h"

#include <algorithm>
#include <atomic>

#include "base/tasks/busy.h"
#include "base/tasks/graph.h"
#include "base/tasks/scheduler.h"
#include "base/tasks/siblings.h"
#include "base/tasks/thread_count.h"
#include "base/tasks/trace.h"
#include "base/usable_cpus.h"

namespace tilerun {
namespace {

using tasks::Scheduler;

std::atomic<int> thread_count = 0;
thread_local int share = 0;  // Set by ScopedSiblings.

int AllThreads() {
  if (thread_count.load(std::memory_order_relaxed) == 0) ChooseThreadCount(UsableCpuCount());
  return thread_count.load(std::memory_order_relaxed);
}

}  // namespace

bool ChooseThreadCount(int count) {
  int chosen = 0;
  return thread_count.compare_exchange_strong(chosen, count) || chosen == count;
}

int ThreadCount() { return share > 0 ? share : AllThreads(); }

// Twice the even share, so that threads which run out of tasks can help with the last ones.
ScopedSiblings::ScopedSiblings(int64_t tasks) : outer_share_(share) {
  const int64_t threads = ThreadCount();
  share = static_cast<int>(std::clamp<int64_t>(2 * threads / tasks, 1, threads));
}
ScopedSiblings::~ScopedSiblings() { share = outer_share_; }

Scheduler& Scheduler::Shared() {
  static auto* const scheduler = new Scheduler(AllThreads(), AllowedCpuCount());
  return *scheduler;
}

void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  if (count > 1 && tasks::IsTracing()) return tasks::RunTraced(count, nullptr, task);
  Scheduler::Shared().ParallelFor(count, task);
}

void tasks::Graph::Run(absl::FunctionRef<void(int)> task) const {
  if (!IsTracing()) return RunOn(Scheduler::Shared(), task);
  RunTraced(std::ssize(nodes_), this, [&](int64_t node) { task(static_cast<int>(node)); });
}

ScopedBusy::ScopedBusy(bool busy) : was_busy_(Scheduler::Shared().SetBusy(busy)) {}
ScopedBusy::~ScopedBusy() { Scheduler::Shared().SetBusy(was_busy_); }

}  // namespace tilerun
