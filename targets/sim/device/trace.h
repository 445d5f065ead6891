// What a simulated device records of its work. docs/simulator.md describes the JSON.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "config/chip.pb.h"
#include "driver/executor/device.h"
#include "driver/executor/device_model.h"
#include "targets/sim/device/program_facts.h"

namespace tilerun::sim {

inline constexpr int kTraceVersion = 1;

struct TraceEvent {
  enum class Kind : uint8_t {
    kAttach,
    kCompileBegin,
    kCompileEnd,
    kLoad,
    kToDevice,
    kToHost,
    kCopy,
    kStall,
    kExecute,
  };

  Kind kind = Kind::kAttach;
  int64_t cycles = 0;
  std::shared_ptr<const ProgramFacts> program;   // That it serves, if any.
  std::shared_ptr<const ProgramFacts> replaces;  // Of a load.
  bool swap = false;                             // A change of programs caused it.

  // Of what moves bytes.
  std::string_view cause;  // A string literal.
  int64_t bytes = 0;
  int64_t arrays = 0;
  TransferNumber transfer = kNoTransfer;

  // Of an execute.
  int64_t run = 0;
  bool on_host = false;
  bool profiled = false;
  int64_t memory_bytes = 0;                   // At its peak, with the arrays resident beside it.
  std::shared_ptr<const tiles::Tally> tally;  // Null if it did not run on the chip.

  std::string error;  // Of a compile or an execute.

  // The timeline sets these two.
  int64_t start = 0;
  std::chrono::system_clock::time_point booked;
};

struct Trace {
  std::deque<TraceEvent> events;  // In the order of the device's clock.
  int64_t dropped = 0;
};

// Sums of all events, which are kept even when the events are not.
struct Totals {
  void Add(const TraceEvent& event);

  bool attached = false;
  int64_t cycles = 0;  // The next three, and stalls.
  int64_t run_cycles = 0;
  int64_t load_cycles = 0;
  int64_t transfer_cycles = 0;
  int64_t swap_cycles = 0;  // A part of the last two.
  int64_t runs = 0;
  int64_t loads = 0;
  int64_t swaps = 0;
  int64_t load_bytes = 0;
  int64_t peak_bytes = 0;  // These two are the largest of the plans that have run.
  int64_t peak_tile_bytes = 0;
};

class JsonWriter;

std::string_view KindName(TraceEvent::Kind kind);
// As members of an object that is open.
void WriteTotals(const Totals& totals, JsonWriter& json);
void WriteEvent(const TraceEvent& event, JsonWriter& json);
void WriteProgram(const ProgramFacts& program, JsonWriter& json);

std::string ToJson(const Trace& trace, const DeviceDescription& device, const config::Chip& chip);
std::string ToJson(const Totals& totals, const config::Chip& chip);

}  // namespace tilerun::sim
