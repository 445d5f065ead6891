// Writes one device's rows of a trace for jax.profiler.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>

#include "compiler/ir/ir.h"
#include "plugin/pjrt/xspace.pb.h"

namespace tilerun::pjrt {

class PlaneWriter {
 public:
  // Adds a plane to `space`. Times are in picoseconds from `origin`.
  PlaneWriter(xspace::Space& space, const std::string& device,
              std::chrono::system_clock::time_point origin);

  xspace::Line& AddLine(const char* name);
  xspace::Event& AddEvent(xspace::Line& line, std::string_view name, double start, double length);
  void AddNumber(xspace::Event& event, std::string_view name, int64_t number);
  // These two add nothing that is empty or unknown.
  void AddText(xspace::Event& event, std::string_view name, std::string_view text);
  void AddSource(xspace::Event& event, const ir::Location& source);

 private:
  // Gives each distinct text an id, from 1.
  struct Names {
    int64_t Id(std::string_view text);

    google::protobuf::Map<int64_t, xspace::Name>& table;
    std::unordered_map<std::string, int64_t> ids;
  };

  xspace::Stat& AddStat(xspace::Event& event, std::string_view name);

  xspace::Plane& plane_;
  std::chrono::system_clock::time_point origin_;
  Names event_names_{*plane_.mutable_event_names()};
  Names stat_names_{*plane_.mutable_stat_names()};
};

}  // namespace tilerun::pjrt
