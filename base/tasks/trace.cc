#include "base/tasks/trace.h"

#include <atomic>
#include <chrono>
#include <mutex>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "base/float_mode.h"

namespace tilerun::tasks {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<bool> is_tracing = false;

struct Tracer {
  // Ends a stage of the current task.
  Stage& Lap() {
    const std::chrono::duration<double> length = Clock::now() - began;
    return current->emplace_back(Stage{.seconds = length.count(), .label = label});
  }

  std::recursive_mutex mutex;  // Guards the rest, and is held throughout a loop.
  Trace whole;
  Trace* current = &whole;
  Clock::time_point began;
  std::string_view label;
  std::set<std::string> labels;
};

Tracer& TheTracer() {
  static auto* const tracer = new Tracer;
  return *tracer;
}

}  // namespace

bool IsTracing() { return is_tracing.load(std::memory_order_relaxed); }

void BeginTrace() {
  Tracer& tracer = TheTracer();
  const std::scoped_lock lock(tracer.mutex);
  tracer.whole.clear();
  tracer.label = {};
  is_tracing = true;
  tracer.began = Clock::now();
}

Trace EndTrace() {
  Tracer& tracer = TheTracer();
  const std::scoped_lock lock(tracer.mutex);
  if (is_tracing.exchange(false)) tracer.Lap();
  return std::exchange(tracer.whole, {});
}

void RunTraced(int64_t count, const Graph* graph, absl::FunctionRef<void(int64_t)> task) {
  const ScopedFlushSubnormals flush;
  Tracer& tracer = TheTracer();
  const std::scoped_lock lock(tracer.mutex);
  Stage& stage = tracer.Lap();
  const absl::Cleanup go_on = [&, outer = tracer.current] {
    tracer.current = outer;
    tracer.began = Clock::now();
  };
  if (graph != nullptr) stage.graph = *graph;
  stage.tasks.resize(count);
  for (int64_t i = 0; i < count; ++i) {
    tracer.current = &stage.tasks[i];
    tracer.began = Clock::now();
    task(i);
    tracer.Lap();
  }
}

void RunLabelled(absl::FunctionRef<std::string()> label, absl::FunctionRef<void()> work) {
  Tracer& tracer = TheTracer();
  std::string_view outer;
  const auto relabel = [&](absl::FunctionRef<std::string_view()> next) {
    const std::scoped_lock lock(tracer.mutex);
    tracer.Lap();
    outer = std::exchange(tracer.label, next());
    tracer.began = Clock::now();
  };
  relabel([&]() -> std::string_view { return *tracer.labels.insert(label()).first; });
  work();
  relabel([&] { return outer; });
}

}  // namespace tilerun::tasks
