#include "driver/runtime/run_observer.h"

#include <atomic>
#include <mutex>
#include <utility>

namespace tilerun::runtime {
namespace {

constinit std::atomic<bool> has_observers = false;
constinit std::mutex mutex;  // Guards the list.

std::vector<std::shared_ptr<RunObserver>>& List() {
  static auto* const list = new std::vector<std::shared_ptr<RunObserver>>;
  return *list;
}

}  // namespace

void AddRunObserver(std::shared_ptr<RunObserver> observer) {
  const std::scoped_lock lock(mutex);
  List().push_back(std::move(observer));
  has_observers = true;
}

void RemoveRunObserver(const RunObserver& observer) {
  const std::scoped_lock lock(mutex);
  std::erase_if(List(), [&](const auto& each) { return each.get() == &observer; });
  has_observers = !List().empty();
}

std::vector<std::shared_ptr<RunObserver>> RunObservers() {
  if (!has_observers.load(std::memory_order_relaxed)) return {};
  const std::scoped_lock lock(mutex);
  return List();
}

}  // namespace tilerun::runtime
