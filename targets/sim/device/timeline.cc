#include "targets/sim/device/timeline.h"

#include <algorithm>
#include <new>
#include <utility>

#include "targets/sim/plan/saturating.h"

namespace tilerun::sim {

using tiles::Plus;

void Totals::Add(const TraceEvent& event) {
  using Kind = TraceEvent::Kind;
  cycles = Plus(cycles, event.cycles);
  if (event.swap) swap_cycles += event.cycles;
  switch (event.kind) {
    case Kind::kAttach:
      attached = true;
      break;
    case Kind::kLoad:
      ++loads;
      swaps += event.swap ? 1 : 0;
      load_cycles += event.cycles;
      load_bytes += event.bytes;
      break;
    case Kind::kToDevice:
    case Kind::kToHost:
    case Kind::kCopy:
      transfer_cycles += event.cycles;
      break;
    case Kind::kExecute:
      ++runs;
      run_cycles = Plus(run_cycles, event.cycles);
      if (event.tally == nullptr) break;
      peak_bytes = std::max(peak_bytes, event.program->plan.memory().peak_bytes());
      peak_tile_bytes = std::max(peak_tile_bytes, event.program->plan.memory().peak_tile_bytes());
      break;
    case Kind::kCompileBegin:
    case Kind::kCompileEnd:
    case Kind::kStall:
      break;
  }
}

void Timeline::Record(std::shared_ptr<Recording> recording) {
  const std::scoped_lock lock(mutex_);
  recordings_.Add(std::move(recording));
}

void Timeline::Add(TraceEvent event) {
  const bool traced = tracing();
  if (traced) event.booked = std::chrono::system_clock::now();
  const std::scoped_lock lock(mutex_);
  Count(event);
  int64_t& end = waiting_.empty() ? now_ : waiting_.back().later_cycles;
  event.start = std::exchange(end, Plus(end, event.cycles));
  if (!traced) return;
  if (waiting_.empty()) {
    Keep(std::move(event));
  } else if (std::ssize(waiting_.back().later) < max_events_) {
    waiting_.back().later.push_back(std::move(event));
  } else if (tracing_) {
    ++trace_.dropped;
  }
}

Timeline::Ticket Timeline::Open() {
  const std::scoped_lock lock(mutex_);
  Stretch& stretch = waiting_.emplace_back();
  stretch.traced = tracing();
  if (stretch.traced) stretch.first.booked = std::chrono::system_clock::now();
  return first_ticket_ + std::ssize(waiting_) - 1;
}

void Timeline::Close(Ticket ticket, TraceEvent event) {
  std::list<Stretch::Reader> readers;
  {
    const std::scoped_lock lock(mutex_);
    Count(event);
    Stretch& own = waiting_[ticket - first_ticket_];
    event.booked = own.first.booked;
    own.first = std::move(event);
    own.closed = true;
    for (; !waiting_.empty() && waiting_.front().closed; waiting_.pop_front(), ++first_ticket_) {
      Stretch& stretch = waiting_.front();
      stretch.first.start = std::exchange(now_, Plus(now_, stretch.first.cycles));
      if (stretch.traced) Keep(std::move(stretch.first));
      for (TraceEvent& later : stretch.later) {
        later.start = Plus(now_, later.start);
        Keep(std::move(later));
      }
      for (Stretch::Reader& reader : stretch.readers) reader.offset = Plus(now_, reader.offset);
      readers.splice(readers.end(), stretch.readers);
      now_ = Plus(now_, stretch.later_cycles);
    }
  }
  for (const auto& [cycle, read] : readers) read(cycle);
}

void Timeline::AtEnd(std::function<void(int64_t)> read) {
  std::unique_lock lock(mutex_);
  if (!waiting_.empty()) {
    waiting_.back().readers.push_back({waiting_.back().later_cycles, std::move(read)});
    return;
  }
  const int64_t now = now_;
  lock.unlock();
  read(now);
}

Totals Timeline::totals() const {
  const std::scoped_lock lock(mutex_);
  return totals_;
}

Trace Timeline::Drain() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(trace_, {});
}

void Timeline::Count(const TraceEvent& event) try {
  totals_.Add(event);
  recordings_.Count(event);
} catch (const std::bad_alloc&) {
  ++trace_.dropped;
}

void Timeline::Keep(TraceEvent event) try {
  recordings_.Keep(event);
  if (!tracing_) return;
  if (!event.profiled) DropProfile(event);
  if (std::ssize(trace_.events) >= max_events_) {
    trace_.events.pop_front();
    ++trace_.dropped;
  }
  trace_.events.push_back(std::move(event));
} catch (const std::bad_alloc&) {
  ++trace_.dropped;
}

}  // namespace tilerun::sim
