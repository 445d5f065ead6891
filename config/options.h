// Loads and checks the options of options.proto. Any thread may call.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "config/options.pb.h"

namespace tilerun::config {

inline constexpr int kMaxDeviceCount = 1024;

// What options.proto cannot say of a field.
struct FieldRule {
  enum class Scope : uint8_t {
    kProcess,
    kJit,        // One `jit` may set it.
    kCompiling,  // The same, and it changes what the compiler makes.
  };

  std::string_view path;  // Such as "sim.tiles".
  Scope scope = Scope::kProcess;
  std::string_view preset;  // The default as proto text, unless that is zero.
  int64_t min = 0;          // Of a whole number. Other numbers must be above 0.
  int64_t max = 0;          // Zero if the field's type is the only limit.
};

// One for each field that has a default, a range or a scope.
std::span<const FieldRule> FieldRules();

// `environment` is the value of TILERUN_OPTIONS: proto text, JSON, or the path of a file of either.
// Each of `configured` is the JSON of one call to tilerun.configure, and replaces the fields that
// it names. Defaults that are not zero are filled in, and `device_count` is that of its field.
absl::StatusOr<Options> LoadOptions(const std::string& environment,
                                    std::span<const std::string> configured = {},
                                    int device_count = 1);

// Makes the checks of LoadOptions on a message that C++ code has filled in.
absl::Status Validate(const Options& options);

// Sets each unset field whose default is not zero.
Options WithDefaults(Options options);

// The settings of tilesim device `ordinal`: `options.sim`, with that device's own over it.
Sim ResolveSim(const Options& options, int ordinal);

// Moves the overrides for device `ordinal` into `sim`, and drops those of the others.
Options ForDevice(Options options, int ordinal);

// `options`, changed on every device by the `compiler_options` of one `jit`. Nested fields have
// dotted names. Those meant for XLA are ignored.
absl::StatusOr<Options> WithCompilerOptions(
    Options options, const std::map<std::string, std::string>& compiler_options);

// Only the fields that change what the compiler makes, for a cache's key. Call ForDevice first. A
// chip's file counts by its path alone.
Options CompilingOptions(const Options& options);

// Sets the log level, and starts the map for perf.
void ApplyToProcess(const Options& options);

}  // namespace tilerun::config
