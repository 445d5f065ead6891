#include "config/chips.h"
#include "targets/sim/device/json_writer.h"
#include "targets/sim/device/recording.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::sim {
namespace {

void WriteSums(const Sums& sums, JsonWriter& json) {
  WriteTotals(sums.totals, json.Key("sums").Open('{'));
  json.Key("failed_runs").Int(sums.failed_runs).Key("refusals").Int(sums.refusals);
  json.Key("phases").Proto(sums.phases).Key("traffic").Proto(sums.traffic);
  json.Key("transfers").Open('[');
  for (const auto& [why, moved] : sums.transfers) {
    json.Open('{').Key("kind").Text(KindName(why.first)).Key("cause").Text(why.second);
    json.Key("count").Int(moved.count).Key("bytes").Int(moved.bytes);
    json.Key("cycles").Int(moved.cycles).Close('}');
  }
  json.Close(']').Close('}');
}

void WriteSteps(const ProgramRecord& program, JsonWriter& json) {
  const tiles::Tally* const fixed = program.facts->fixed_tally.get();
  const auto write = [&](std::string_view key, const std::vector<int64_t>& values) {
    json.Key(key).Open('[');
    if (program.tallied_runs > 0) {
      const int64_t times = fixed != nullptr ? program.tallied_runs : 1;
      for (const int64_t value : values) json.Int(tiles::Times(value, times));
    }
    json.Close(']');
  };
  write("step_runs", fixed != nullptr ? fixed->step_runs : program.step_runs);
  write("step_cycles", fixed != nullptr ? fixed->step_cycles : program.step_cycles);
}

void WriteDevice(const DeviceRecord& device, JsonWriter& json) {
  json.Open('{').Key("name").Text(device.name).Key("chip").Proto(device.chip);
  json.Key("memory_bytes").Int(config::MemoryBytes(device.chip));
  WriteSums(device.sums, json);
  json.Key("dropped_programs").Int(device.dropped_programs).Key("programs").Open('{');
  for (const auto& [id, program] : device.programs) {
    WriteSums(program.sums, json.Key(id).Open('{'));
    WriteSteps(program, json);
    json.Key("error").Text(program.error).Close('}');
  }
  json.Close('}').Key("dropped_events").Int(device.trace.dropped).Key("events").Open('[');
  for (const TraceEvent& event : device.trace.events) WriteEvent(event, json);
  json.Close(']').Close('}');
}

}  // namespace

std::string ToJson(const std::vector<DeviceRecord>& devices) {
  JsonWriter json;
  std::map<std::string_view, const ProgramFacts*> programs;
  json.Open('{').Key("devices").Open('[');
  for (const DeviceRecord& device : devices) {
    WriteDevice(device, json);
    for (const auto& [id, program] : device.programs) programs[id] = program.facts.get();
  }
  json.Close(']').Key("programs").Open('{');
  for (const auto& [id, program] : programs) WriteProgram(*program, json.Key(id));
  return json.Close('}').Close('}').Take();
}

}  // namespace tilerun::sim
