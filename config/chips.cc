#include "config/chips.h"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <system_error>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/status.h"
#include "config/built_in_chips.h"
#include "config/message_reader.h"
#include "config/options.h"

namespace tilerun::config {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

constexpr int64_t kMaxFigure = int64_t{1} << 50;
constexpr int64_t kMaxSmallFigure = int64_t{1} << 20;

Chip Parse(const BuiltInChip& built_in) {
  Chip chip;
  FieldOrigins origins;
  TILERUN_CHECK(ReadMessage(built_in.text, {std::string(built_in.name)}, chip, origins).ok());
  return chip;
}

// Fills in the speeds that `given` leaves out.
Chip WithDefaults(const Chip& given) {
  Chip chip =
      Parse(*std::ranges::find(kBuiltInChips, std::string_view(kDefaultModel), &BuiltInChip::name));
  chip.clear_reserved_bytes_per_tile();
  chip.MergeFrom(given);
  return chip;
}

// Delays may be 0. Rates and sizes may not, because the model divides by them.
absl::Status CheckFigures(const Message& message, const std::string& prefix,
                          const FieldOrigins& origins) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const FieldDescriptor* field : fields) {
    const std::string path = absl::StrCat(prefix, field->name());
    const bool may_be_zero = absl::EndsWith(path, "_cycles") ||
                             absl::EndsWith(path, "_nanoseconds") || path == "remote_bytes" ||
                             path == "reserved_bytes_per_tile";
    const int64_t min = may_be_zero ? 0 : 1;
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      TILERUN_RETURN_IF_ERROR(
          CheckFigures(reflection.GetMessage(message, field), path + ".", origins));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
      TILERUN_RETURN_IF_ERROR(
          origins.CheckRange(path, reflection.GetInt32(message, field), min, kMaxSmallFigure));
    } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64 && path != "memory_bytes") {
      TILERUN_RETURN_IF_ERROR(
          origins.CheckRange(path, reflection.GetInt64(message, field), min, kMaxFigure));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckChip(const Chip& chip, const FieldOrigins& origins) {
  TILERUN_RETURN_IF_ERROR(origins.CheckRange("version", chip.version(), 1, 1));
  TILERUN_RETURN_IF_ERROR(origins.CheckRange("tiles", chip.tiles(), 1, kMaxTiles));
  TILERUN_RETURN_IF_ERROR(
      origins.CheckRange("bytes_per_tile", chip.bytes_per_tile(), 1, kMaxBytesPerTile));
  TILERUN_RETURN_IF_ERROR(origins.CheckRange("memory_bytes", chip.memory_bytes(), 1,
                                             chip.tiles() * chip.bytes_per_tile()));
  TILERUN_RETURN_IF_ERROR(origins.CheckRange(
      "reserved_bytes_per_tile", chip.reserved_bytes_per_tile(), 0, chip.bytes_per_tile() - 1));
  return CheckFigures(chip, "", origins);
}

absl::StatusOr<Chip> ReadChipFile(const std::filesystem::path& path) {
  Chip given;
  FieldOrigins origins;
  TILERUN_RETURN_IF_ERROR(ReadMessageFile(path, given, origins));
  if (!given.has_tiles() || !given.has_bytes_per_tile()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s: a chip description needs both tiles and bytes_per_tile", path.string()));
  }
  if (given.name().empty()) given.set_name(path.stem().string());
  Chip chip = WithDefaults(given);
  TILERUN_RETURN_IF_ERROR(CheckChip(chip, origins));
  return chip;
}

}  // namespace

absl::StatusOr<Chip> LoadChip(const std::string& model) {
  std::vector<std::string> names;
  for (const BuiltInChip& built_in : kBuiltInChips) {
    names.emplace_back(built_in.name);
    if (absl::EqualsIgnoreCase(model, names.back())) return WithDefaults(Parse(built_in));
  }
  if (std::error_code ignored; std::filesystem::exists(model, ignored)) return ReadChipFile(model);
  return absl::InvalidArgumentError(absl::StrFormat(
      "there is no model or file named \"%s\"; allowed: %s, or the path of a chip description",
      model, absl::StrJoin(names, ", ")));
}

absl::StatusOr<Chip> ResolveChip(const Options& options, int ordinal) {
  const Sim sim = ResolveSim(options, ordinal);
  TILERUN_ASSIGN_OR_RETURN(Chip chip, LoadChip(sim.has_model() ? sim.model() : kDefaultModel));
  if (sim.has_tiles()) {
    chip.set_tiles(sim.tiles());
    chip.clear_memory_bytes();
  }
  if (sim.has_memory_bytes()) {
    const int64_t tiles = std::max(chip.tiles(), 1);
    chip.set_memory_bytes(sim.memory_bytes());
    chip.set_bytes_per_tile((sim.memory_bytes() - 1) / tiles + 1);
    chip.clear_reserved_bytes_per_tile();  // The user said how much is open to arrays.
  }
  return chip;
}

int64_t MemoryBytes(const Chip& chip) {
  return chip.has_memory_bytes() ? chip.memory_bytes() : chip.tiles() * chip.bytes_per_tile();
}

int64_t TransferCycles(const Chip& chip, const Link& link, int64_t bytes) {
  const auto real = [](int64_t number) { return static_cast<double>(number); };
  const double seconds =
      real(link.latency_nanoseconds()) / 1e9 + real(bytes) / real(link.bytes_per_second());
  return static_cast<int64_t>(std::min(std::ceil(seconds * real(chip.clock_hz())), 0x1p62));
}

}  // namespace tilerun::config
