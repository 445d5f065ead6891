#include "targets/cpu/profiler/recording.h"

#include <algorithm>

namespace tilerun::cpu {
namespace {

constexpr size_t kMaxPrograms = 10'000;

double Seconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double>(time).count();
}

// Each kernel follows its parent.
void KeepOwnTimes(std::vector<KernelRecord>& kernels) {
  std::vector<double> inline_cycles(kernels.size());
  const auto cycles_of = [](const KernelRecord& kernel) {
    return std::max(kernel.facts.cycles, 1.0) * static_cast<double>(kernel.calls);
  };
  for (const KernelRecord& kernel : kernels) {
    if (kernel.facts.parent < 0) continue;
    double& outer = kernels[kernel.facts.parent].seconds;
    outer = std::max(outer - kernel.seconds, 0.0);
    if (kernel.facts.is_inline()) inline_cycles[kernel.facts.parent] += cycles_of(kernel);
  }
  for (KernelRecord& kernel : kernels) {
    if (!kernel.facts.is_inline() || kernel.calls == 0) continue;
    const int loop = kernel.facts.parent;
    kernel.seconds = kernels[loop].seconds * cycles_of(kernel) / inline_cycles[loop];
  }
  for (size_t i = 0; i < kernels.size(); ++i) {
    if (inline_cycles[i] > 0) kernels[i].seconds = 0;
  }
}

}  // namespace

void Recording::Observe(const runtime::TimedRun& run) {
  const std::scoped_lock lock(mutex_);
  auto position = positions_.find(run.program.number());
  if (position == positions_.end()) {
    if (positions_.size() == kMaxPrograms) {
      record_.dropped_seconds += Seconds(run.whole.length);
      return;
    }
    ProgramRecord program = {.name = run.program.compiled().name};
    for (KernelFacts& facts : DescribeKernels(run.program))
      program.kernels.push_back({std::move(facts)});
    for (const auto& allocation : run.program.plan().allocations)
      program.memory_bytes += allocation.size;
    counts_.resize(record_.programs.size() + 1);
    record_.programs.push_back(std::move(program));
    position = positions_.emplace(run.program.number(), record_.programs.size() - 1).first;
  }
  ProgramRecord& program = record_.programs[position->second];
  ++program.runs;
  program.seconds += Seconds(run.whole.length);
  for (size_t i = 0; i < run.profile.thunks.size(); ++i) {
    program.kernels[i].calls += run.profile.thunks[i].calls;
    program.kernels[i].seconds += Seconds(run.profile.thunks[i].time);
  }
  for (const Profile::BranchCount& branch : run.profile.branches) {
    counts_[position->second][{branch.op_id, branch.branch}] += branch.count;
  }
  if (max_events_ > 0) AddEvents(run, position->second);
}

void Recording::AddEvents(const runtime::TimedRun& run, int program) {
  std::vector<std::string>& devices = record_.devices;
  const auto device = static_cast<int>(std::ranges::find(devices, run.device) - devices.begin());
  if (device == std::ssize(devices)) devices.push_back(run.device);
  const auto add = [&](const runtime::Span& span) {
    record_.events.push_back(
        {device, program, span.thunk, began_at_ + (span.start - began_), span.length});
    if (std::ssize(record_.events) <= max_events_) return;
    record_.events.pop_front();
    ++record_.dropped_events;
  };
  std::ranges::for_each(run.spans, add);
  add(run.whole);
}

TimeRecord Recording::Read() const {
  const std::scoped_lock lock(mutex_);
  TimeRecord record = record_;
  for (size_t i = 0; i < record.programs.size(); ++i) {
    for (KernelRecord& kernel : record.programs[i].kernels) {
      if (const auto count = counts_[i].find(kernel.facts.counter); count != counts_[i].end()) {
        kernel.calls = count->second;
      }
    }
    KeepOwnTimes(record.programs[i].kernels);
  }
  return record;
}

}  // namespace tilerun::cpu
