#include "config/options.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <limits>
#include <set>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/log.h"
#include "base/perf_map.h"
#include "base/status.h"
#include "config/chips.h"
#include "config/message_reader.h"

namespace tilerun::config {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using enum FieldRule::Scope;

constexpr int64_t kMaxBytes = kMaxTiles * kMaxBytesPerTile;
constexpr int64_t kMaxCount = std::numeric_limits<int64_t>::max();
constexpr int64_t kMaxSeconds = 1'000'000;
constexpr int64_t kMaxThreads = 1024;

constexpr FieldRule kRules[] = {
    {"version", kProcess, "1", 1, 1},
    {"device_count", kProcess, "1", 1, kMaxDeviceCount},
    {"threads", kProcess, "", 1, kMaxThreads},
    {"engine", kCompiling},
    {"dump_directory", kJit},
    {"fast_math", kCompiling},
    {"platform_options", kCompiling},
    {"cache.max_bytes", kProcess, "2147483648", 1, kMaxBytes},
    {"schedule.scheduler", kCompiling},
    {"schedule.lookahead", kCompiling, "5", 1, 16},
    {"schedule.recompute", kCompiling},
    {"spmd.windowed_einsum_bytes", kCompiling, "", 0, kMaxCount},
    {"spmd.windowed_einsum_goal", kCompiling},
    {"spmd.unroll_windowed_einsum", kCompiling},
    {"spmd.bidirectional_windowed_einsum", kCompiling},
    {"spmd.halo_on_left_operand", kCompiling},
    {"collectives.combine_bytes", kCompiling, "1048576", 0, kMaxCount},
    {"collectives.timeout_seconds", kProcess, "300", 0, kMaxSeconds},
    {"report.max_bytes", kProcess, "268435456", 1, kMaxBytes},
    {"report.every_nth_run", kProcess, "", 0, 1'000'000'000},
    {"report.max_events", kProcess, "100000", 1, 100'000'000},
    {"sim.model", kCompiling, kDefaultModel},
    {"sim.memory_bytes", kCompiling, "", 1, kMaxBytes},
    {"sim.tiles", kCompiling, "", 1, kMaxTiles},
    {"sim.io_tiles", kCompiling, "", 0, kMaxTiles - 1},
    {"sim.matmul_memory_share", kCompiling, "0.6", 0, 1},
    {"sim.partials", kCompiling},
    {"sim.min_remote_bytes", kCompiling, "128", 0, kMaxCount},
    {"sim.merge_infeed_copies", kCompiling},
    {"sim.order", kCompiling},
    {"sim.combine_products", kCompiling},
    {"sim.combine_lookups", kCompiling},
    {"sim.floating_point.trap_invalid", kCompiling},
    {"sim.floating_point.trap_divide_by_zero", kCompiling},
    {"sim.floating_point.trap_overflow", kCompiling},
    {"sim.floating_point.saturate_f16", kCompiling},
    {"sim.floating_point.stochastic_rounding", kCompiling},
    {"sim.faults.fail_allocation", kProcess, "", 0, kMaxCount},
    {"sim.faults.corrupt_transfer", kProcess, "", 0, kMaxCount},
    {"sim.faults.stall_run", kProcess, "", 0, kMaxCount},
    {"sim.faults.stall_seconds", kProcess, "1", 0, kMaxSeconds},
    {"sim.faults.lose_at_run", kProcess, "", 0, kMaxCount},
};

// Names in `compiler_options` that are XLA's, although they do not start with "xla_".
constexpr std::array<std::string_view, 5> kOtherXlaOptions = {
    "exec_time_optimization_effort", "memory_fitting_effort", "memory_fitting_level",
    "optimization_level", "fdo_profile"};

// Text that sets a field has a colon or a brace, so anything else with a dot or slash is a path.
bool IsPath(const std::string& text) {
  if (std::error_code ignored; std::filesystem::is_regular_file(text, ignored)) return true;
  return text.find_first_of(":{#=") == std::string::npos &&
         text.find_first_of("./") != std::string::npos;
}

const FieldRule* FindRule(std::string_view path) {
  const auto* const found = std::ranges::find(kRules, path, &FieldRule::path);
  return found == std::end(kRules) ? nullptr : found;
}

// Sets the field at a dotted `path` from text.
absl::Status SetField(const std::string& path, const std::string& value, Options& options,
                      FieldOrigins& origins) {
  const std::string text =
      absl::StrFormat("%s: \"%s\"%s", absl::StrReplaceAll(path, {{".", "{"}}), absl::CEscape(value),
                      std::string(std::ranges::count(path, '.'), '}'));
  return ReadMessage(text, {.name = "compiler_options", .has_lines = false}, options, origins);
}

const Options& Defaults() {
  static const Options* const defaults = [] {
    auto* const options = new Options;
    FieldOrigins origins;
    for (const FieldRule& rule : kRules) {
      if (rule.preset.empty()) continue;
      TILERUN_CHECK(
          SetField(std::string(rule.path), std::string(rule.preset), *options, origins).ok());
    }
    return options;
  }();
  return *defaults;
}

std::vector<const FieldDescriptor*> FieldsSetIn(const Message& message) {
  std::vector<const FieldDescriptor*> fields;
  message.GetReflection()->ListFields(message, &fields);
  return fields;
}

// `prefix` is the path of `message` among the rules, and `owner` what the user wrote before that.
absl::Status CheckRanges(const Message& message, const std::string& owner,
                         const std::string& prefix, const FieldOrigins& origins) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  for (const FieldDescriptor* field : FieldsSetIn(message)) {
    const std::string path = prefix + std::string(field->name());
    if (field->message_type() != nullptr && !field->is_repeated()) {
      TILERUN_RETURN_IF_ERROR(
          CheckRanges(reflection.GetMessage(message, field), owner, path + ".", origins));
    }
    const FieldRule* rule = FindRule(path);
    if (rule == nullptr || rule->max == 0) continue;
    if (field->cpp_type() == FieldDescriptor::CPPTYPE_DOUBLE) {
      TILERUN_RETURN_IF_ERROR(origins.CheckPositive(
          owner + path, reflection.GetDouble(message, field), static_cast<double>(rule->max)));
    } else {
      const int64_t value = field->cpp_type() == FieldDescriptor::CPPTYPE_INT32
                                ? reflection.GetInt32(message, field)
                                : reflection.GetInt64(message, field);
      TILERUN_RETURN_IF_ERROR(origins.CheckRange(owner + path, value, rule->min, rule->max));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckModel(const Sim& sim, const std::string& owner, const FieldOrigins& origins) {
  const absl::Status status = sim.has_model() ? LoadChip(sim.model()).status() : absl::OkStatus();
  return status.ok() ? status : origins.Error(owner + "sim.model", std::string(status.message()));
}

// IO tiles must leave a tile to compute on. The error points at the field that was written.
absl::Status CheckIoTilesOf(const Options& options, int ordinal, const FieldOrigins& origins) {
  Options own = ForDevice(options, ordinal);
  const int io_tiles = own.sim().io_tiles();
  if (io_tiles == 0) return absl::OkStatus();
  own.mutable_sim()->clear_io_tiles();
  TILERUN_ASSIGN_OR_RETURN(const Chip chip, ResolveChip(own, ordinal));
  if (io_tiles < chip.tiles()) return absl::OkStatus();
  std::string path = "sim.io_tiles";
  for (int i = 0; i < options.devices_size(); ++i) {
    const std::string own_path = absl::StrFormat("devices[%d].sim.io_tiles", i);
    if (options.devices(i).ordinal() == ordinal && origins.Has(own_path)) path = own_path;
  }
  return origins.Error(
      path, absl::StrFormat("%d is out of range; allowed: 0 to %d, as device %d has %d tiles",
                            io_tiles, chip.tiles() - 1, ordinal, chip.tiles()));
}

absl::Status CheckIoTiles(const Options& options, const FieldOrigins& origins) {
  for (int ordinal = 0; ordinal < std::max(options.device_count(), 1); ++ordinal) {
    TILERUN_RETURN_IF_ERROR(CheckIoTilesOf(options, ordinal, origins));
  }
  return absl::OkStatus();
}

absl::Status CheckDevices(const Options& options, const FieldOrigins& origins) {
  std::set<int> ordinals;
  for (int i = 0; i < options.devices_size(); ++i) {
    const Device& device = options.devices(i);
    const std::string path = absl::StrFormat("devices[%d]", i);
    if (!device.has_ordinal()) return origins.Error(path, "needs an ordinal");
    if (device.ordinal() < 0 || device.ordinal() >= options.device_count()) {
      return origins.Error(
          path + ".ordinal",
          absl::StrFormat("%d is out of range; allowed: 0 to %d, as device_count is %d",
                          device.ordinal(), options.device_count() - 1, options.device_count()));
    }
    if (!ordinals.insert(device.ordinal()).second) {
      return origins.Error(path + ".ordinal",
                           absl::StrFormat("device %d is listed twice", device.ordinal()));
    }
    TILERUN_RETURN_IF_ERROR(CheckRanges(device.sim(), path + ".", "sim.", origins));
    TILERUN_RETURN_IF_ERROR(CheckModel(device.sim(), path + ".", origins));
  }
  return absl::OkStatus();
}

absl::Status Check(const Options& options, const FieldOrigins& origins) {
  TILERUN_RETURN_IF_ERROR(CheckRanges(options, "", "", origins));
  TILERUN_RETURN_IF_ERROR(CheckModel(options.sim(), "", origins));
  TILERUN_RETURN_IF_ERROR(CheckDevices(options, origins));
  return CheckIoTiles(options, origins);
}

// Clears the fields that do not change compiling.
void KeepCompiling(Message& message, const std::string& prefix) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  for (const FieldDescriptor* field : FieldsSetIn(message)) {
    const std::string path = prefix + std::string(field->name());
    const FieldRule* rule = FindRule(path);
    bool keep = rule != nullptr && rule->scope == kCompiling;
    if (field->message_type() != nullptr && !field->is_repeated()) {
      Message& nested = *reflection.MutableMessage(&message, field);
      KeepCompiling(nested, path + ".");
      keep = nested.ByteSizeLong() > 0;
    }
    if (!keep) reflection.ClearField(&message, field);
  }
}

}  // namespace

std::span<const FieldRule> FieldRules() { return kRules; }

absl::StatusOr<Options> LoadOptions(const std::string& environment,
                                    std::span<const std::string> configured, int device_count) {
  Options options = Defaults();
  options.set_device_count(device_count);
  FieldOrigins origins;
  if (const std::string trimmed(absl::StripAsciiWhitespace(environment)); IsPath(trimmed)) {
    TILERUN_RETURN_IF_ERROR(
        WithContext(ReadMessageFile(trimmed, options, origins), "TILERUN_OPTIONS"));
  } else {
    TILERUN_RETURN_IF_ERROR(
        ReadMessage(environment, {.name = "TILERUN_OPTIONS"}, options, origins));
  }
  for (const std::string& json : configured) {
    TILERUN_RETURN_IF_ERROR(
        ReadMessage(json, {.name = "tilerun.configure", .has_lines = false}, options, origins));
  }
  TILERUN_RETURN_IF_ERROR(Check(options, origins));
  return options;
}

absl::Status Validate(const Options& options) {
  std::string text;  // The checks look only at fields that were read.
  google::protobuf::TextFormat::PrintToString(options, &text);
  Options read = Defaults();
  FieldOrigins origins;
  TILERUN_RETURN_IF_ERROR(
      ReadMessage(text, {.name = "Options", .has_lines = false}, read, origins));
  return Check(read, origins);
}

Options WithDefaults(Options options) {
  const Options given = std::exchange(options, Defaults());
  options.MergeFrom(given);
  return options;
}

Sim ResolveSim(const Options& options, int ordinal) {
  Sim sim = options.sim();
  for (const Device& device : options.devices()) {
    if (device.ordinal() == ordinal) sim.MergeFrom(device.sim());
  }
  return sim;
}

Options ForDevice(Options options, int ordinal) {
  *options.mutable_sim() = ResolveSim(options, ordinal);
  options.clear_devices();
  return options;
}

absl::StatusOr<Options> WithCompilerOptions(
    Options options, const std::map<std::string, std::string>& compiler_options) {
  Options changes;
  FieldOrigins origins;
  for (const auto& [name, value] : compiler_options) {
    if (absl::StartsWith(name, "xla_") || std::ranges::count(kOtherXlaOptions, name) > 0) {
      Log(tilerun::LogLevel::kDebug, "ignoring XLA's compiler option %s", name);
      continue;
    }
    if (const FieldRule* rule = FindRule(name); rule == nullptr || rule->scope == kProcess) {
      std::vector<std::string> allowed;
      for (const FieldRule& other : kRules) {
        if (other.scope != kProcess) allowed.emplace_back(other.path);
      }
      return absl::InvalidArgumentError(
          absl::StrFormat("No such compile option: '%s'. One jit can set %s, and XLA's own "
                          "options, which are ignored",
                          name, absl::StrJoin(allowed, ", ")));
    }
    TILERUN_RETURN_IF_ERROR(SetField(name, value, changes, origins));
  }
  TILERUN_RETURN_IF_ERROR(CheckRanges(changes, "", "", origins));
  TILERUN_RETURN_IF_ERROR(CheckModel(changes.sim(), "", origins));
  options.MergeFrom(changes);
  if (!changes.has_sim()) return options;
  for (Device& device : *options.mutable_devices()) device.mutable_sim()->MergeFrom(changes.sim());
  origins.Record("sim.io_tiles", "compiler_options");
  TILERUN_RETURN_IF_ERROR(CheckIoTiles(options, origins));
  return options;
}

Options CompilingOptions(const Options& options) {
  Options kept = WithDefaults(options);
  KeepCompiling(kept, "");
  return kept;
}

void ApplyToProcess(const Options& options) {
  using Level = tilerun::LogLevel;
  // In the order of the numbers in options.proto.
  constexpr std::array kLevels = {Level::kWarning, Level::kDebug, Level::kInfo, Level::kError,
                                  Level::kOff};
  SetLogLevel(kLevels.at(options.log_level()));
  if (options.perf_map()) StartPerfMap();
}

}  // namespace tilerun::config
