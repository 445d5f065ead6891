// How long traced work would take on threads that this machine does not have.
#pragma once

#include <map>
#include <string_view>

#include "base/tasks/trace.h"

namespace tilerun::tasks {

// In seconds.
struct ThreadCosts {
  double hand_off = 0;  // Until a polling thread learns of a task or an end, or has stolen a task.
  double waking = 0;    // What a thread spends to wake another,
  double rising = 0;    // and the time until that one runs.
};

// From two threads of a scheduler. It takes some tens of milliseconds.
ThreadCosts MeasureThreadCosts();

struct Replayed {
  double seconds = 0;
  double work_seconds = 0;  // Of all threads together, in tasks.
  // The share of all threads' time that they were idle, by the label of the work that went on.
  std::map<std::string_view, double> idle;
};

// Follows policy.h on modelled threads that share one cache, and are awake at the start. Each task
// takes the time that it took in the trace.
Replayed Replay(const Trace& trace, int threads, const ThreadCosts& costs);

}  // namespace tilerun::tasks
