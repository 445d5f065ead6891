#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "base/aligned_bytes.h"

namespace tilerun {

// Runs the tasks of one loop at a time on several threads, the caller's among them.
class ThreadPool {
 public:
  // `thread_count` includes the calling thread.
  explicit ThreadPool(int thread_count);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int thread_count() const { return static_cast<int>(shares_.size()); }

  // Calls task(0) to task(count - 1) with subnormals flushed, and returns when all have ended.
  // Any thread may call. While the pool serves another loop, as in a nested call, the caller runs
  // every task itself, so a task must never wait for another. The first exception is rethrown.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> task);

 private:
  // Each thread starts on the same part of every loop, whose data is still in its cache, and then
  // helps with the other parts.
  struct alignas(kAlignment) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  void Serve(int thread);
  void RunShares(int thread);

  // The fields below `busy_` belong to the caller that set it. Workers read them only between
  // joining an open `gate_` and leaving it.
  std::atomic<bool> busy_ = false;
  std::vector<Share> shares_;
  const absl::FunctionRef<void(int64_t)>* task_ = nullptr;
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;

  alignas(kAlignment) std::atomic<uint32_t> gate_ = 0;  // kOpen, plus one for each worker inside.
  std::atomic<uint32_t> generation_ = 0;                // Counts loops; idle workers wait on it.
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> workers_;
};

}  // namespace tilerun
