#include "plugin/python/cpu_json.h"

#include <chrono>

#include "base/tasks/parallel.h"
#include "targets/sim/device/json_writer.h"

namespace tilerun::plugin {
namespace {

using sim::JsonWriter;

void Write(const cpu::KernelRecord& kernel, JsonWriter& json) {
  const cpu::KernelFacts& facts = kernel.facts;
  json.Open('{')
      .Key("name")
      .Text(facts.name)
      .Key("kind")
      .Text(facts.kind)
      .Key("shape")
      .Text(facts.shape);
  json.Key("calls").Int(kernel.calls).Key("seconds").Real(kernel.seconds);
  json.Key("flops").Real(facts.flops).Key("bytes").Real(facts.bytes);
  json.Key("argument_bytes").Real(facts.argument_bytes).Key("lines").Open('[');
  for (const auto& [source, share] : facts.lines) {
    json.Open('{')
        .Key("file")
        .Text(source ? source->file : "")
        .Key("line")
        .Int(source ? source->line : 0);
    json.Key("share").Real(share).Close('}');
  }
  json.Close(']').Close('}');
}

void Write(const cpu::TimeEvent& event, JsonWriter& json) {
  json.Open('[').Int(event.device).Int(event.program).Int(event.kernel);
  json.Int(std::chrono::nanoseconds(event.start.time_since_epoch()).count())
      .Int(event.length.count())
      .Close(']');
}

}  // namespace

std::string ToJson(const cpu::TimeRecord& record, const cpu::Peaks& peaks) {
  JsonWriter json;
  json.Open('{').Key("threads").Int(ThreadCount());
  json.Key("peak_flops").Real(peaks.flops).Key("peak_bandwidths").Open('[');
  for (const auto& [bytes, rate] : peaks.bandwidths)
    json.Open('[').Int(bytes).Real(rate).Close(']');
  json.Close(']').Key("devices").Open('[');
  for (const std::string& device : record.devices) json.Text(device);
  json.Close(']').Key("programs").Open('[');
  for (const cpu::ProgramRecord& program : record.programs) {
    json.Open('{').Key("name").Text(program.name).Key("runs").Int(program.runs);
    json.Key("memory_bytes").Int(program.memory_bytes);
    json.Key("seconds").Real(program.seconds).Key("kernels").Open('[');
    for (const cpu::KernelRecord& kernel : program.kernels) Write(kernel, json);
    json.Close(']').Close('}');
  }
  json.Close(']').Key("events").Open('[');
  for (const cpu::TimeEvent& event : record.events) Write(event, json);
  json.Close(']').Key("dropped_events").Int(record.dropped_events);
  json.Key("dropped_seconds").Real(record.dropped_seconds).Close('}');
  return json.Take();
}

}  // namespace tilerun::plugin
