#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "config/chips.h"
#include "config/options.h"
#include "tests/status_matchers.h"

namespace tilerun::config {
namespace {

using test::FailsWith;

constexpr absl::StatusCode kInvalid = absl::StatusCode::kInvalidArgument;
constexpr const char* kText =
    "# A comment.\ndevice_count: 2\nengine: jit\nsim { model: 'mk1' }\n"
    "devices { ordinal: 1 sim { memory_bytes: 1000000 } }\n";
constexpr const char* kJson =
    "\xEF\xBB\xBF{\"deviceCount\": 2, \"engine\": \"Jit\", \"cache\": null,\r\n"
    " \"sim\": {\"model\": \"mk1\"},\r\n"
    " \"devices\": [{\"ordinal\": 1, \"sim\": {\"memory_bytes\": 1e6}}]}\r\n";

std::string WriteFile(const std::string& name, const std::string& text) {
  const std::string path = testing::TempDir() + name;
  std::ofstream(path, std::ios::binary) << text;
  return path;
}

TEST(Options, EveryFormatMeansTheSame) {
  for (const std::string& source :
       {std::string(kText), std::string(kJson), absl::StrReplaceAll(kText, {{"\n", "\r"}}),
        absl::StrReplaceAll(kText, {{"\n", "\r\n"}}), WriteFile("o.textproto", kText),
        WriteFile("o.json", kJson)}) {
    ASSERT_OK_AND_ASSIGN(const Options options, LoadOptions(source));
    EXPECT_EQ(options.device_count(), 2);
    EXPECT_EQ(options.engine(), JIT);
    ASSERT_OK_AND_ASSIGN(const Chip first, ResolveChip(options, 0));
    ASSERT_OK_AND_ASSIGN(const Chip second, ResolveChip(options, 1));
    EXPECT_EQ(MemoryBytes(first), int64_t{304} << 20);
    EXPECT_EQ(MemoryBytes(second), 1000000);
    EXPECT_EQ(second.name(), "mk1");
  }
}

TEST(Options, ErrorsNameTheFieldTheLineAndWhatIsAllowed) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"\nsim { tile: 4 }", "line 2: there is no field named \"sim.tile\"; allowed: model, memo"},
      {"{\n\n\"engine\": \"x\"}", "line 3: engine: \"x\" is not valid; allowed: AUTO, EVALUATOR"},
      {"device_count: 0", "line 1: device_count: 0 is out of range; allowed: 1 to 1024"},
      {"device_count: 1.5", "allowed: a whole number"},
      {"device_count: 4294967297", "fits in 32 bits"},
      {"device_count: 1 device_count: 2", "device_count: is set twice"},
      {"version: 2", "version: 2 is out of range; allowed: 1"},
      {"sim { memory_bytes: -1 }", "sim.memory_bytes: -1 is out of range"},
      {"sim {\nmodel: 'mk9' }", "line 2: sim.model: there is no model or file named \"mk9\""},
      {"sim { model: mk1 }", "allowed: text in quotes"},
      {"sim { model: 'mk1 }", "line 1: Unexpected end of string"},
      {"sim { tiles: 1", "expected }, but found the end of the text"},
      {"devices {\nordinal: 1 }", "line 2: devices[0].ordinal: 1 is out of range; allowed: 0 to 0"},
      {"devices { ordinal: 0 } devices { ordinal: 0 }", "device 0 is listed twice"},
      {"devices { }", "devices[0]: needs an ordinal"},
      {"schedule { lookahead: 17 }", "schedule.lookahead: 17 is out of range; allowed: 1 to 16"},
      {"sim { matmul_memory_share: 0 }", "0 is out of range; allowed: above 0 and up to 1"},
      {"collectives { timeout_seconds: nan }", "allowed: a finite number"},
      {"sim { seed: -1 }", "allowed: a whole number from 0"},
      {"devices { ordinal: 0 sim {\nfaults { stall_run: -1 } } }",
       "line 2: devices[0].sim.faults.stall_run: -1 is out of range"},
      {"sim { io_tiles: 8 } devices { ordinal: 0 sim { tiles: 8 } }",
       "sim.io_tiles: 8 is out of range; allowed: 0 to 7, as device 0 has 8 tiles"},
      {"missing.json", "cannot read missing.json: No such file"},
      {testing::TempDir(), "Is a directory"},
  };
  for (const auto& [text, message] : cases) {
    EXPECT_THAT(LoadOptions(text), FailsWith(kInvalid, message)) << text;
  }
}

TEST(Options, DamagedTextIsRefusedOrRead) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    std::string text = trial % 2 == 0 ? kText : kJson;
    text[random() % text.size()] = static_cast<char>(random());
    text.erase(random() % text.size(), random() % 8);
    const absl::Status status = LoadOptions(text).status();
    EXPECT_TRUE(status.ok() || status.code() == kInvalid) << status;
  }
}

TEST(Options, ConfigureReplacesOnlyTheFieldsThatItNames) {
  const std::vector<std::string> calls = {R"({"sim": {"tiles": 2}})", R"({"devices": []})"};
  ASSERT_OK_AND_ASSIGN(const Options options, LoadOptions(kText, calls));
  ASSERT_OK_AND_ASSIGN(const Chip chip, ResolveChip(options, 1));
  EXPECT_EQ(MemoryBytes(chip), 2 * 256 * 1024);
}

TEST(Options, OneJitTakesOnlyCompileTimeFields) {
  ASSERT_OK_AND_ASSIGN(
      const Options options,
      WithCompilerOptions({}, {{"engine", "evaluator"}, {"dump_directory", "é\""}, {"xla_a", ""}}));
  EXPECT_EQ(options.engine(), EVALUATOR);
  EXPECT_EQ(options.dump_directory(), "é\"");
  EXPECT_THAT(WithCompilerOptions({}, {{"device_count", "2"}}),
              FailsWith(kInvalid, "can set engine, dump_directory"));
}

TEST(Options, OneJitOverridesNestedFieldsOnEveryDevice) {
  ASSERT_OK_AND_ASSIGN(const Options process,
                       LoadOptions("devices { ordinal: 0 sim { partials: F16 tiles: 8 } }"));
  ASSERT_OK_AND_ASSIGN(const Options jit,
                       WithCompilerOptions(process, {{"sim.partials", "f32"},
                                                     {"sim.floating_point.trap_invalid", "true"}}));
  const Sim sim = ForDevice(jit, 0).sim();
  EXPECT_EQ(sim.partials(), Sim::F32);
  EXPECT_EQ(sim.tiles(), 8);
  EXPECT_TRUE(sim.floating_point().trap_invalid());
  EXPECT_THAT(WithCompilerOptions(process, {{"schedule.lookahead", "0"}}),
              FailsWith(kInvalid, "compiler_options: schedule.lookahead: 0 is out of range"));
  EXPECT_THAT(WithCompilerOptions(process, {{"sim.io_tiles", "8"}}),
              FailsWith(kInvalid, "allowed: 0 to 7"));
}

TEST(Options, DefaultsFillOnlyWhatIsUnset) {
  Options bare;
  bare.mutable_collectives()->set_combine_bytes(0);
  const Options options = WithDefaults(bare);
  EXPECT_EQ(options.collectives().combine_bytes(), 0);
  EXPECT_EQ(options.collectives().timeout_seconds(), 300);
  EXPECT_EQ(options.sim().matmul_memory_share(), 0.6);
}

TEST(Options, OnlyWhatChangesCompilingCountsForTheCache) {
  const auto key = [](const std::string& text) {
    return CompilingOptions(ForDevice(LoadOptions(text).value(), 0)).SerializeAsString();
  };
  EXPECT_EQ(key(""), CompilingOptions({}).SerializeAsString());
  EXPECT_EQ(key(""), key("device_count: 2 dump_directory: 'd' schedule { lookahead: 5 }"
                         "sim { seed: 18446744073709551615 }"
                         "devices { ordinal: 1 sim { tiles: 4 } }"));
  EXPECT_NE(key(""), key("sim { partials: F32 }"));
  EXPECT_NE(key(""), key("collectives { combine_bytes: 0 }"));
  EXPECT_NE(key(""), key("devices { ordinal: 0 sim { floating_point { trap_invalid: true } } }"));
}

TEST(Chips, AFileDescribesAChip) {
  ASSERT_OK_AND_ASSIGN(const Chip chip,
                       LoadChip(WriteFile("tiny.textproto", "tiles: 4 bytes_per_tile: 100")));
  EXPECT_EQ(chip.name(), "tiny");
  EXPECT_EQ(MemoryBytes(chip), 400);
  EXPECT_THAT(LoadChip(WriteFile("bad.textproto", "tiles: 4")), FailsWith(kInvalid, "needs both"));
  EXPECT_THAT(LoadChip(WriteFile("bad.textproto", "tiles: 4\nbytes_per_tile: 0")),
              FailsWith(kInvalid, "bad.textproto, line 2: bytes_per_tile: 0 is out of range"));
}

}  // namespace
}  // namespace tilerun::config
