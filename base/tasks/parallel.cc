#include "base/tasks/parallel.h"

#include <atomic>

#include "base/tasks/thread_count.h"
#include "base/thread_pool.h"
#include "base/usable_cpus.h"

namespace tilerun {
namespace {

std::atomic<int> thread_count = 0;

}  // namespace

bool ChooseThreadCount(int count) {
  int chosen = 0;
  return thread_count.compare_exchange_strong(chosen, count) || chosen == count;
}

int ThreadCount() {
  if (thread_count.load(std::memory_order_relaxed) == 0) ChooseThreadCount(UsableCpuCount());
  return thread_count.load(std::memory_order_relaxed);
}

void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  static auto* const pool = new ThreadPool(ThreadCount());
  pool->ParallelFor(count, task);
}

}  // namespace tilerun
