#include "plugin/pjrt/plane_writer.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"

namespace tilerun::pjrt {
namespace {

// About 23 days, so that sums of a few stay within an int64.
constexpr double kMaxPicoseconds = 2e18;
constexpr size_t kMaxTextBytes = 1000;

// Cuts between characters, as the profiler cannot read text that is not UTF-8.
std::string_view Shortened(std::string_view text) {
  size_t size = std::min(text.size(), kMaxTextBytes);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

}  // namespace

int64_t PlaneWriter::Names::Id(std::string_view text) {
  const auto [entry, is_new] = ids.try_emplace(std::string(Shortened(text)), std::ssize(ids) + 1);
  if (is_new) {
    xspace::Name& name = table[entry->second];
    name.set_id(entry->second);
    name.set_name(entry->first);
  }
  return entry->second;
}

PlaneWriter::PlaneWriter(xspace::Space& space, const std::string& device,
                         std::chrono::system_clock::time_point origin)
    : plane_(*space.add_planes()), origin_(origin) {
  plane_.set_id(space.planes_size() - 1);
  // Viewers show only the planes whose names start in a way that they know.
  plane_.set_name("/device:CUSTOM:" + device);
}

xspace::Line& PlaneWriter::AddLine(const char* name) {
  xspace::Line& line = *plane_.add_lines();
  line.set_id(plane_.lines_size());
  line.set_name(name);
  line.set_unix_nanoseconds(std::chrono::nanoseconds(origin_.time_since_epoch()).count());
  return line;
}

xspace::Event& PlaneWriter::AddEvent(xspace::Line& line, std::string_view name, double start,
                                     double length) {
  const auto whole = [](double time) { return std::llround(std::min(time, kMaxPicoseconds)); };
  xspace::Event& event = *line.add_events();
  event.set_name_id(event_names_.Id(name));
  event.set_offset_picoseconds(whole(start));
  event.set_picoseconds(whole(start + length) - whole(start));
  return event;
}

xspace::Stat& PlaneWriter::AddStat(xspace::Event& event, std::string_view name) {
  xspace::Stat& stat = *event.add_stats();
  stat.set_name_id(stat_names_.Id(name));
  return stat;
}

void PlaneWriter::AddNumber(xspace::Event& event, std::string_view name, int64_t number) {
  AddStat(event, name).set_number(number);
}

void PlaneWriter::AddText(xspace::Event& event, std::string_view name, std::string_view text) {
  if (!text.empty()) AddStat(event, name).set_text_id(stat_names_.Id(text));
}

void PlaneWriter::AddSource(xspace::Event& event, const ir::Location& source) {
  if (source == nullptr || source->file.empty()) return;
  AddText(event, "source", absl::StrFormat("%s:%d", source->file, source->line));
  AddText(event, "scope", source->scope);
}

}  // namespace tilerun::pjrt
