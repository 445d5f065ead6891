// Lets profilers time every run on the host's own devices. Internal to driver/ and targets/.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "driver/runtime/profile.h"

namespace tilerun::runtime {

class LoadedProgram;

struct Span {
  int thunk = -1;  // Its position in the profile, or -1 for the whole run.
  std::chrono::steady_clock::time_point start;
  std::chrono::nanoseconds length{0};
};

// The first calls of thunks in one run. A long loop would otherwise fill the memory.
inline constexpr size_t kMaxSpansOfARun = 20'000;

struct TimedRun {
  const LoadedProgram& program;
  const std::string& device;
  const Profile& profile;  // It may lack annotations.
  Span whole;
  const std::vector<Span>& spans;
};

class RunObserver {
 public:
  virtual ~RunObserver() = default;

  // As a run ends, on its thread. Several may call at once.
  virtual void Observe(const TimedRun& run) = 0;
};

// Any thread may call these.
void AddRunObserver(std::shared_ptr<RunObserver> observer);
void RemoveRunObserver(const RunObserver& observer);
// With none, this costs one load.
std::vector<std::shared_ptr<RunObserver>> RunObservers();

}  // namespace tilerun::runtime
