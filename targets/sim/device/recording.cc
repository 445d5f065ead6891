#include "targets/sim/device/recording.h"

#include <algorithm>
#include <tuple>

#include "targets/sim/plan/saturating.h"

namespace tilerun::sim {
namespace {

using Kind = TraceEvent::Kind;
using tiles::Plus;

void AddEach(const std::vector<int64_t>& part, std::vector<int64_t>& sum) {
  sum.resize(std::max(sum.size(), part.size()));
  for (size_t i = 0; i < part.size(); ++i) sum[i] = Plus(sum[i], part[i]);
}

int64_t ProfiledSteps(const TraceEvent& event) {
  return event.profiled && event.tally != nullptr ? std::ssize(event.tally->step_runs) : 0;
}

}  // namespace

void Sums::Add(const TraceEvent& event) {
  totals.Add(event);
  if (event.tally != nullptr) {
    tiles::Add(event.tally->cycles, 1, phases);
    tiles::Add(event.tally->traffic, 1, traffic);
  }
  if (!event.cause.empty()) {
    Moved& moved = transfers[{event.kind, event.cause}];
    ++moved.count;
    moved.bytes += event.bytes;
    moved.cycles += event.cycles;
  }
  if (event.kind == Kind::kExecute && !event.error.empty()) ++failed_runs;
  if (event.kind == Kind::kCompileEnd && !event.program->plan.refusal().empty()) ++refusals;
}

Recording::Recording(std::string device, config::Chip chip, Limits limits)
    : limits_(limits), record_{.name = std::move(device), .chip = std::move(chip)} {}

void Recording::Count(const TraceEvent& event) {
  const std::scoped_lock lock(mutex_);
  ++counted_;
  record_.sums.Add(event);
  if (event.program == nullptr || event.program->id.empty()) return;
  const std::string& id = event.program->id;
  if (std::ssize(record_.programs) >= limits_.programs && !record_.programs.contains(id)) {
    DropCheapestProgram();
  }
  ProgramRecord& program = record_.programs[id];
  program.facts = event.program;
  program.sums.Add(event);
  if (!event.error.empty()) program.error = event.error;
  if (event.tally == nullptr) return;
  ++program.tallied_runs;
  if (event.program->fixed_tally != nullptr) return;
  AddEach(event.tally->step_runs, program.step_runs);
  AddEach(event.tally->step_cycles, program.step_cycles);
}

// Refusals and the programs that set a peak go last, as a report must explain those.
void Recording::DropCheapestProgram() {
  const Totals& all = record_.sums.totals;
  const auto worth = [&](const auto& entry) {
    const Sums& sums = entry.second.sums;
    const bool sets_peak = sums.totals.peak_bytes == all.peak_bytes ||
                           sums.totals.peak_tile_bytes == all.peak_tile_bytes;
    return std::tuple(sums.refusals > 0, sets_peak, sums.totals.cycles);
  };
  record_.programs.erase(std::ranges::min_element(record_.programs, {}, worth));
  ++record_.dropped_programs;
}

void Recording::Keep(TraceEvent event) {
  const std::scoped_lock lock(mutex_);
  std::deque<TraceEvent>& events = record_.trace.events;
  if (std::ssize(events) >= limits_.events) {
    if (events.empty()) return;
    profiled_steps_ -= ProfiledSteps(events.front());
    events.pop_front();
  }
  event.profiled |= limits_.profile_every_run;
  if (!event.profiled || profiled_steps_ + ProfiledSteps(event) > limits_.profiled_steps) {
    DropProfile(event);
  }
  profiled_steps_ += ProfiledSteps(event);
  events.push_back(std::move(event));
}

DeviceRecord Recording::Read() const {
  const std::scoped_lock lock(mutex_);
  DeviceRecord record = record_;
  // An event that was booked before this began may be kept without having been counted.
  record.trace.dropped = std::max<int64_t>(counted_ - std::ssize(record.trace.events), 0);
  return record;
}

void Recordings::Add(std::shared_ptr<Recording> recording) {
  recordings_.push_back(std::move(recording));
  active_ = true;
}

void Recordings::Count(const TraceEvent& event) {
  if (recordings_.empty()) return;
  std::erase_if(recordings_, [](const auto& recording) { return recording->stopped(); });
  active_ = !recordings_.empty();
  for (const auto& recording : recordings_) recording->Count(event);
}

void Recordings::Keep(const TraceEvent& event) {
  for (const auto& recording : recordings_) {
    if (!recording->stopped()) recording->Keep(event);
  }
}

void DropProfile(TraceEvent& event) {
  event.profiled = false;
  if (event.tally == nullptr || event.tally == event.program->fixed_tally) return;
  event.tally = std::make_shared<const tiles::Tally>(
      tiles::Tally{.cycles = event.tally->cycles, .traffic = event.tally->traffic});
}

}  // namespace tilerun::sim
