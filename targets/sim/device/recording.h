// Records of a device's work that belong to one reader each: a report, a budget, a profile.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "targets/sim/device/trace.h"

namespace tilerun::sim {

// What some events add up to. docs/reports.md describes the fields.
struct Sums {
  struct Moved {
    int64_t count = 0;
    int64_t bytes = 0;
    int64_t cycles = 0;
  };

  void Add(const TraceEvent& event);

  Totals totals;
  proto::Cycles phases;
  proto::Traffic traffic;
  std::map<std::pair<TraceEvent::Kind, std::string_view>, Moved> transfers;  // By kind and cause.
  int64_t failed_runs = 0;
  int64_t refusals = 0;
};

struct ProgramRecord {
  std::shared_ptr<const ProgramFacts> facts;
  Sums sums;
  std::string error;  // Of its last compile or run that failed.

  // Over all its runs. Both are empty if every run costs the same.
  std::vector<int64_t> step_runs;
  std::vector<int64_t> step_cycles;
  int64_t tallied_runs = 0;
};

struct DeviceRecord {
  std::string name;
  config::Chip chip;
  Sums sums;
  std::map<std::string, ProgramRecord> programs;  // By id.
  int64_t dropped_programs = 0;
  Trace trace;
};

// Its memory is bounded, and its sums count also the events and programs that it drops. Any thread
// may call.
class Recording {
 public:
  struct Limits {
    int64_t events = 0;
    bool profile_every_run = false;  // Otherwise only the runs that the simulator picks.
    int64_t programs = 1000;
    int64_t profiled_steps = 250'000;  // In all the events kept.
  };

  Recording(std::string device, config::Chip chip, Limits limits);

  // Each event is counted once. It is kept later, when its start is known, or never.
  void Count(const TraceEvent& event);
  void Keep(TraceEvent event);

  // The device lets go of a recording that has stopped.
  void Stop() { stopped_ = true; }
  bool stopped() const { return stopped_; }

  DeviceRecord Read() const;

 private:
  void DropCheapestProgram();

  const Limits limits_;
  std::atomic<bool> stopped_ = false;

  mutable std::mutex mutex_;  // Guards all below.
  DeviceRecord record_;
  int64_t counted_ = 0;
  int64_t profiled_steps_ = 0;
};

// The recordings of one device. Only `active` may be called without the lock of its timeline.
class Recordings {
 public:
  bool active() const { return active_.load(std::memory_order_relaxed); }
  void Add(std::shared_ptr<Recording> recording);
  void Count(const TraceEvent& event);
  void Keep(const TraceEvent& event);

 private:
  std::vector<std::shared_ptr<Recording>> recordings_;
  std::atomic<bool> active_ = false;
};

// Leaves out what each step cost, unless other runs share those figures.
void DropProfile(TraceEvent& event);

// The members "devices" and "programs" of a report.
std::string ToJson(const std::vector<DeviceRecord>& devices);

}  // namespace tilerun::sim
