#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>
#include <string_view>

#include "plugin/pjrt/plane_writer.h"
#include "plugin/pjrt/profiler.h"

namespace tilerun::pjrt {
namespace {

using Kind = sim::TraceEvent::Kind;
using Picoseconds = std::chrono::duration<double, std::pico>;

class SimRows {
 public:
  // `device` must have events.
  SimRows(const sim::DeviceRecord& device, xspace::Space& space)
      : device_(device),
        origin_(std::ranges::min(device.trace.events, {}, &sim::TraceEvent::booked).booked),
        plane_(space, device.name, origin_) {}

  void Write() {
    double end = 0;
    for (const sim::TraceEvent& event : device_.trace.events) {
      if (event.cycles == 0 && event.kind != Kind::kExecute) continue;
      const double start = std::max(Picoseconds(event.booked - origin_).count(), end);
      end = start + LengthOf(event.cycles);
      if (event.kind == Kind::kExecute) {
        WriteRun(event, start);
      } else {
        WriteTransfer(event, start);
      }
    }
  }

 private:
  double LengthOf(int64_t cycles) const {
    return static_cast<double>(cycles) * 1e12 / static_cast<double>(device_.chip.clock_hz());
  }

  xspace::Event& Add(xspace::Line& line, std::string_view name, double start, int64_t cycles) {
    xspace::Event& event = plane_.AddEvent(line, name, start, LengthOf(cycles));
    plane_.AddNumber(event, "cycles", cycles);
    return event;
  }

  void WriteRun(const sim::TraceEvent& run, double start) {
    const sim::ProgramFacts& program = *run.program;
    xspace::Event& whole = Add(programs_, program.name, start, run.cycles);
    plane_.AddNumber(whole, "memory_bytes", run.memory_bytes);
    plane_.AddText(whole, "error", run.error);
    if (!run.profiled || run.tally == nullptr) return;
    for (int i = 0; i < std::ssize(run.tally->step_cycles); ++i) {
      const int64_t cycles = run.tally->step_cycles[i];
      if (cycles == 0) continue;
      const proto::TileStep& step = program.plan.steps(i);
      xspace::Event& event = Add(ops_, step.name(), start, cycles);
      start += LengthOf(cycles);
      plane_.AddNumber(event, "runs", run.tally->step_runs[i]);
      plane_.AddText(event, "result", step.shape());
      if (step.origin() < 0 || step.origin() >= std::ssize(program.locations)) continue;
      plane_.AddSource(event, program.locations[step.origin()]);
    }
  }

  void WriteTransfer(const sim::TraceEvent& transfer, double start) {
    xspace::Event& event = Add(transfers_, sim::KindName(transfer.kind), start, transfer.cycles);
    plane_.AddNumber(event, "bytes", transfer.bytes);
    plane_.AddText(event, "cause", transfer.swap ? "swap" : transfer.cause);
    if (transfer.program != nullptr) plane_.AddText(event, "program", transfer.program->name);
  }

  const sim::DeviceRecord& device_;
  const std::chrono::system_clock::time_point origin_;
  PlaneWriter plane_;
  xspace::Line& programs_ = plane_.AddLine("Programs");
  xspace::Line& ops_ = plane_.AddLine("Ops");
  xspace::Line& transfers_ = plane_.AddLine("Loads and transfers");
};

struct CpuRows {
  CpuRows(xspace::Space& space, const std::string& device,
          std::chrono::system_clock::time_point origin)
      : plane(space, device, origin) {}

  PlaneWriter plane;
  xspace::Line& programs = plane.AddLine("Programs");
  xspace::Line& ops = plane.AddLine("Ops");
  xspace::Line& inside = plane.AddLine("Inside loops (modelled shares)");
};

// For each compiled loop of a program, its inline kernels and their shares of its time.
using InlineShares = std::vector<std::vector<std::pair<int, double>>>;

InlineShares InlineSharesOf(const cpu::ProgramRecord& program) {
  InlineShares shares(program.kernels.size());
  std::vector<double> nested(program.kernels.size());
  for (const cpu::KernelRecord& kernel : program.kernels) {
    if (kernel.facts.parent >= 0) nested[kernel.facts.parent] += kernel.seconds;
  }
  for (int i = 0; i < std::ssize(program.kernels); ++i) {
    const cpu::KernelRecord& kernel = program.kernels[i];
    if (!kernel.facts.is_inline() || kernel.seconds == 0) continue;
    shares[kernel.facts.parent].emplace_back(i, kernel.seconds / nested[kernel.facts.parent]);
  }
  return shares;
}

void WriteCpuRows(const cpu::TimeRecord& record, xspace::Space& space) {
  if (record.events.empty()) return;
  const auto origin = std::ranges::min(record.events, {}, &cpu::TimeEvent::start).start;
  std::deque<CpuRows> devices;
  for (const std::string& device : record.devices) devices.emplace_back(space, device, origin);
  std::vector<InlineShares> shares;
  for (const cpu::ProgramRecord& program : record.programs)
    shares.push_back(InlineSharesOf(program));

  int64_t room_inside = 4 * std::ssize(record.events) + 10'000;
  for (const cpu::TimeEvent& event : record.events) {
    CpuRows& rows = devices[event.device];
    const cpu::ProgramRecord& program = record.programs[event.program];
    double start = Picoseconds(event.start - origin).count();
    const double length = Picoseconds(event.length).count();
    if (event.kernel < 0) {
      rows.plane.AddEvent(rows.programs, program.name, start, length);
      continue;
    }
    const auto add = [&](xspace::Line& line, int kernel, double part) {
      const cpu::KernelFacts& facts = program.kernels[kernel].facts;
      xspace::Event& added = rows.plane.AddEvent(line, facts.name, start, length * part);
      rows.plane.AddText(added, "result", facts.shape);
      rows.plane.AddSource(added, facts.lines[0].first);
    };
    add(rows.ops, event.kernel, 1);
    for (const auto& [kernel, share] : shares[event.program][event.kernel]) {
      if (--room_inside < 0) break;
      add(rows.inside, kernel, share);
      start += length * share;
    }
  }
}

}  // namespace

std::string ToXSpace(const plugin::Recorder& recorder) {
  xspace::Space space;
  for (const sim::DeviceRecord& device : recorder.Read()) {
    if (!device.trace.events.empty()) SimRows(device, space).Write();
  }
  if (recorder.cpu() != nullptr) WriteCpuRows(recorder.cpu()->Read(), space);
  return space.SerializeAsString();
}

}  // namespace tilerun::pjrt
