#include "driver/ffi/tasks.h"

#include <deque>
#include <functional>
#include <thread>
#include <utility>

#include "base/float_mode.h"
#include "base/status.h"
#include "base/tasks/parallel.h"

namespace tilerun::ffi {
namespace {

// Never destroyed, so its threads need no joining.
class TaskThreads {
 public:
  static TaskThreads& Shared() {
    static auto* const threads = new TaskThreads;
    return *threads;
  }

  void Add(std::function<void()> task) {
    const std::scoped_lock lock(mutex_);
    for (; started_ < TaskGroup::ThreadCount(); ++started_)
      std::thread([this] { Serve(); }).detach();
    queue_.push_back(std::move(task));
    has_task_.notify_one();
  }

 private:
  void Serve() {
    const ScopedFlushSubnormals flush;
    while (true) Take()();
  }

  std::function<void()> Take() {
    std::unique_lock lock(mutex_);
    has_task_.wait(lock, [this] { return !queue_.empty(); });
    std::function<void()> task = std::move(queue_.front());
    queue_.pop_front();
    return task;
  }

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable has_task_;
  std::deque<std::function<void()>> queue_;
  int started_ = 0;
};

}  // namespace

int TaskGroup::ThreadCount() { return tilerun::ThreadCount(); }

void TaskGroup::Schedule(void (*task)(void*), void* data) {
  // The lock keeps the task from finishing before it is counted.
  const std::scoped_lock lock(mutex_);
  TaskThreads::Shared().Add([this, task, data] {
    Finish(CatchAll([&] {
      task(data);
      return absl::OkStatus();
    }));
  });
  ++unfinished_;
}

void TaskGroup::Finish(const absl::Status& status) {
  const std::scoped_lock lock(mutex_);
  status_.Update(status);
  if (--unfinished_ == 0) all_finished_.notify_all();
}

absl::Status TaskGroup::Wait() {
  std::unique_lock lock(mutex_);
  all_finished_.wait(lock, [this] { return unfinished_ == 0; });
  return status_;
}

}  // namespace tilerun::ffi
