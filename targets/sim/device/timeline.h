#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "targets/sim/device/recording.h"
#include "targets/sim/device/trace.h"

namespace tilerun::sim {

// One device's virtual clock. The device does one thing at a time, in the order of booking. How
// long a run takes is known only at its end, so what was booked after it waits here for its start
// time. Any thread may call.
class Timeline {
 public:
  using Ticket = int64_t;

  Timeline(bool tracing, int64_t max_events) : max_events_(max_events), tracing_(tracing) {}

  bool tracing() const { return tracing_ || recordings_.active(); }

  // Gives it all events from now until it stops.
  void Record(std::shared_ptr<Recording> recording);

  void Add(TraceEvent event);

  // Keeps a place for an event, which Close must fill. Close never throws; hold no lock.
  Ticket Open();
  void Close(Ticket ticket, TraceEvent event);

  // Calls `read` with the cycle at which all that has been booked ends: now, or from a Close.
  void AtEnd(std::function<void(int64_t)> read);

  Totals totals() const;

  // Takes the events whose start is known.
  Trace Drain();

 private:
  // An event that was opened, and what was booked after it and before the next.
  struct Stretch {
    struct Reader {
      int64_t offset = 0;
      std::function<void(int64_t)> read;
    };

    bool closed = false;
    bool traced = false;
    TraceEvent first;
    int64_t later_cycles = 0;
    std::vector<TraceEvent> later;  // Their `start` counts from the end of `first`, as do offsets.
    std::list<Reader> readers;
  };

  // With the lock. Where there is no memory, these two leave the event out of the records.
  void Count(const TraceEvent& event);
  void Keep(TraceEvent event);

  const int64_t max_events_;
  const bool tracing_;

  mutable std::mutex mutex_;  // Guards all below.
  Totals totals_;
  int64_t now_ = 0;  // When the first of `waiting_` starts.
  std::deque<Stretch> waiting_;
  Ticket first_ticket_ = 0;
  Trace trace_;
  Recordings recordings_;
};

}  // namespace tilerun::sim
