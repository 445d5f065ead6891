#include <map>
#include <span>

#include "config/chips.h"
#include "targets/sim/device/json_writer.h"
#include "targets/sim/device/trace.h"

namespace tilerun::sim {
namespace {

using Kind = TraceEvent::Kind;

// By Kind.
constexpr std::string_view kKindNames[] = {"attach", "compile_begin", "compile_end",
                                           "load",   "to_device",     "to_host",
                                           "copy",   "stall",         "execute"};

void WriteInts(std::string_view key, std::span<const int64_t> values, JsonWriter& json) {
  json.Key(key).Open('[');
  for (const int64_t value : values) json.Int(value);
  json.Close(']');
}

void WriteExecute(const TraceEvent& event, JsonWriter& json) {
  json.Key("run").Int(event.run).Key("on_host").Bool(event.on_host);
  json.Key("memory_bytes").Int(event.memory_bytes);
  const tiles::Tally nothing;
  const tiles::Tally& tally = event.tally != nullptr ? *event.tally : nothing;
  json.Key("phases").Proto(tally.cycles).Key("traffic").Proto(tally.traffic);
  if (event.profiled && event.tally != nullptr) {
    WriteInts("step_runs", tally.step_runs, json);
    WriteInts("step_cycles", tally.step_cycles, json);
  }
}

// Only the lines that the plan names.
void WriteSources(const ProgramFacts& program, JsonWriter& json) {
  std::map<int, const ir::SourceLocation*> sources;
  const auto add = [&](int origin) {
    if (origin < 0 || origin >= std::ssize(program.locations)) return;
    const ir::Location& location = program.locations[origin];
    if (location != nullptr) sources[origin] = location.get();
  };
  for (const proto::TileStep& step : program.plan.steps()) add(step.origin());
  for (const proto::TileTensor& tensor : program.plan.memory().largest()) add(tensor.origin());
  json.Open('{');
  for (const auto& [origin, source] : sources) {
    json.Key(std::to_string(origin)).Open('{');
    json.Key("file").Text(source->file).Key("line").Int(source->line);
    json.Key("column").Int(source->column).Key("scope").Text(source->scope).Close('}');
  }
  json.Close('}');
}

}  // namespace

std::string_view KindName(Kind kind) { return kKindNames[static_cast<int>(kind)]; }

void WriteTotals(const Totals& totals, JsonWriter& json) {
  json.Key("cycles").Int(totals.cycles).Key("run_cycles").Int(totals.run_cycles);
  json.Key("load_cycles").Int(totals.load_cycles).Key("swap_cycles").Int(totals.swap_cycles);
  json.Key("transfer_cycles").Int(totals.transfer_cycles).Key("runs").Int(totals.runs);
  json.Key("loads").Int(totals.loads).Key("swaps").Int(totals.swaps);
  json.Key("load_bytes").Int(totals.load_bytes).Key("peak_bytes").Int(totals.peak_bytes);
  json.Key("peak_tile_bytes").Int(totals.peak_tile_bytes);
}

void WriteEvent(const TraceEvent& event, JsonWriter& json) {
  json.Open('{').Key("kind").Text(KindName(event.kind));
  json.Key("start").Int(event.start).Key("cycles").Int(event.cycles);
  json.Key("wall_ns").Int(std::chrono::nanoseconds(event.booked.time_since_epoch()).count());
  if (event.program != nullptr) {
    json.Key("name").Text(event.program->name);
    if (!event.program->id.empty()) json.Key("program").Text(event.program->id);
  }
  if (event.kind == Kind::kLoad) {
    json.Key("bytes").Int(event.bytes).Key("swap").Bool(event.swap);
    if (event.replaces != nullptr) json.Key("replaces").Text(event.replaces->name);
  }
  if (!event.cause.empty()) {
    json.Key("cause").Text(event.cause).Key("swap").Bool(event.swap);
    json.Key("bytes").Int(event.bytes).Key("arrays").Int(event.arrays);
  }
  if (event.transfer != kNoTransfer) json.Key("transfer").Int(event.transfer);
  if (event.kind == Kind::kExecute) WriteExecute(event, json);
  if (!event.error.empty()) json.Key("error").Text(event.error);
  json.Close('}');
}

void WriteProgram(const ProgramFacts& program, JsonWriter& json) {
  json.Open('{').Key("name").Text(program.name).Key("plan").Proto(program.plan);
  WriteSources(program, json.Key("sources"));
  json.Close('}');
}

std::string ToJson(const Trace& trace, const DeviceDescription& device, const config::Chip& chip) {
  JsonWriter json;
  json.Open('{').Key("version").Int(kTraceVersion).Key("device").Text(device.Name());
  json.Key("chip").Proto(chip).Key("memory_bytes").Int(config::MemoryBytes(chip));
  json.Key("dropped").Int(trace.dropped);

  std::map<std::string_view, const ProgramFacts*> programs;
  json.Key("events").Open('[');
  for (const TraceEvent& event : trace.events) {
    WriteEvent(event, json);
    if (event.program != nullptr && !event.program->id.empty()) {
      programs[event.program->id] = event.program.get();
    }
  }
  json.Close(']');

  json.Key("programs").Open('{');
  for (const auto& [id, program] : programs) WriteProgram(*program, json.Key(id));
  return json.Close('}').Close('}').Take();
}

std::string ToJson(const Totals& totals, const config::Chip& chip) {
  JsonWriter json;
  json.Open('{').Key("version").Int(kTraceVersion).Key("attached").Bool(totals.attached);
  WriteTotals(totals, json.Key("clock_hz").Int(chip.clock_hz()));
  return json.Close('}').Take();
}

}  // namespace tilerun::sim
