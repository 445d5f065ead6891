#include "base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "base/cpu_claim.h"
#include "base/float_mode.h"
#include "base/spin.h"

namespace tilerun {
namespace {

constexpr uint32_t kOpen = 1U << 31;

// Long enough to bridge the serial steps between two parallel kernels of a program.
constexpr std::chrono::microseconds kPatience{300};

}  // namespace

ThreadPool::ThreadPool(int thread_count) : shares_(std::max(thread_count, 1)) {
  for (int thread = 1; thread < thread_count; ++thread) {
    try {
      workers_.emplace_back([this, thread] { Serve(thread); });
    } catch (const std::system_error&) {
      break;  // The system allows no more threads; the others take over their shares.
    }
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task) {
  const ScopedFlushSubnormals flush;
  if (count <= 1 || workers_.empty() || CpuClaim::IsCrowded(thread_count()) ||
      busy_.exchange(true, std::memory_order_acquire)) {
    for (int64_t i = 0; i < count; ++i) task(i);
    return;
  }
  task_ = &task;
  for (int thread = 0; thread < thread_count(); ++thread) {
    shares_[thread].next.store(count * thread / thread_count(), std::memory_order_relaxed);
    shares_[thread].end = count * (thread + 1) / thread_count();
  }
  gate_ = kOpen;
  ++generation_;
  generation_.notify_all();

  RunShares(0);

  gate_ -= kOpen;
  if (!SpinUntil(kPatience, [this] { return gate_ == 0; })) {
    for (uint32_t inside = gate_; inside != 0; inside = gate_) gate_.wait(inside);
  }
  const std::exception_ptr failure = std::exchange(failure_, nullptr);
  failed_.store(false, std::memory_order_relaxed);
  busy_.store(false, std::memory_order_release);
  if (failure) std::rethrow_exception(failure);
}

void ThreadPool::Serve(int thread) {
  pthread_setname_np(pthread_self(), "tilerun-pool");
  const ScopedFlushSubnormals flush;
  for (uint32_t seen = 0;;) {
    if (!SpinUntil(kPatience, [&] { return generation_ != seen; })) generation_.wait(seen);
    seen = generation_;
    if (stopping_) return;
    uint32_t gate = gate_;
    while (gate >= kOpen && !gate_.compare_exchange_weak(gate, gate + 1)) {
    }
    if (gate < kOpen) continue;
    RunShares(thread);
    if (--gate_ == 0) gate_.notify_all();
  }
}

void ThreadPool::RunShares(int thread) {
  for (int step = 0; step < thread_count(); ++step) {
    Share& share = shares_[(thread + step) % thread_count()];
    for (int64_t i = share.next++; i < share.end; i = share.next++) {
      try {
        (*task_)(i);
      } catch (...) {
        if (!failed_.exchange(true)) failure_ = std::current_exception();
      }
    }
  }
}

}  // namespace tilerun
