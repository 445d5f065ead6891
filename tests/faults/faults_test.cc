// Fails the Nth allocation or copy of each scenario, for every N. The outcome must be the right
// result or that fault's error, the devices must work afterwards, and nothing may leak.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "config/chips.h"
#include "config/options.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"
#include "targets/sim/target.h"
#include "tests/faults/injection.h"
#include "tests/faults/scenarios.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using Code = absl::StatusCode;
using Kind = Fault::Kind;

struct Target {
  const char* name;
  const char* platform;
  const char* options = "";
};

constexpr Target kCpu = {"tilecpu", "tilecpu"};
constexpr Target kTiles = {"tiles", "tilesim",
                           "sim { tiles: 16 verified_transfers: true } report { trace: true }"};
constexpr Target kLinked = {"linked", "linked"};
constexpr Target kFlat = {"flat", "tilesim", "sim { model: 'generic' verified_transfers: true }"};
constexpr Target kChecking = {"checking", "tilecpu", "checking { enabled: true }"};

class Sweep {
 public:
  Sweep(const Target& target, const Scenario& scenario)
      : target_(target),
        scenario_(scenario),
        options_(config::LoadOptions(target.options).value()) {
    if (scenario.program == nullptr) return;
    options_.set_engine(scenario.engine);
    const sim::SimTarget simulator(config::ResolveChip(options_, 0).value());
    const cpu::CpuTarget host;
    const bool is_simulated = target.platform == std::string("tilesim");
    compiled_ =
        compiler::Compile(scenario.program(), options_,
                          is_simulated ? static_cast<const compiler::Target&>(simulator) : host)
            .value();
  }

  // Returns how many times it struck.
  int64_t OverEveryN(Fault fault) {
    if (fault.kind == Kind::kHostAllocation) fault.min_bytes = scenario_.min_host_bytes;
    int64_t nth = 1;
    while (!testing::Test::HasFailure() && StrikesWithoutLeak(fault, nth)) ++nth;
    return nth - 1;
  }

  // The simulator's own faults. Returns how many of them the work met.
  int64_t OverSimulatedFaults(void (config::Faults::*set)(int64_t), Code code) {
    constexpr int kMoreThanAnyScenarioHas = 10;
    int64_t failures = 0;
    for (int nth = 1; nth <= kMoreThanAnyScenarioHas; ++nth) {
      SCOPED_TRACE(nth);
      (options_.mutable_sim()->mutable_faults()->*set)(nth);
      Bench bench = NewBench();
      // Each of the two devices has the fault once.
      for (int attempt = 0; attempt < 2 && !Check(scenario_.work(bench), code); ++attempt) {
        ++failures;
        EXPECT_LT(nth, kMoreThanAnyScenarioHas);
        if (attempt == 1) Check(scenario_.work(bench), Code::kOk);
      }
      ExpectAllFree(bench);
    }
    options_.mutable_sim()->clear_faults();
    return failures;
  }

 private:
  // New each time, so that faults also strike what only a first use does.
  Bench NewBench() const {
    return {{OpenFaulty(target_.platform, 0, options_), OpenFaulty(target_.platform, 1, options_)},
            compiled_ ? cpu::Load(*compiled_).value() : nullptr};
  }

  // Returns whether the work succeeded.
  bool Check(const absl::StatusOr<std::vector<int32_t>>& result, Code allowed) const {
    if (!result.ok()) {
      EXPECT_EQ(result.status().code(), allowed) << result.status();
      return false;
    }
    // Quicker than a matcher, which is not optimised here.
    EXPECT_TRUE(*result == std::vector(std::max<size_t>(result->size(), 1), scenario_.expected))
        << testing::PrintToString(*result);
    return true;
  }

  static void Synchronize(const Bench& bench) {
    for (const auto& device : bench.devices) EXPECT_OK(device->Synchronize());
  }

  static void ExpectAllFree(Bench& bench) {
    Synchronize(bench);
    bench.executable = nullptr;
    for (const auto& device : bench.devices) EXPECT_EQ(device->memory_stats().bytes_in_use, 0);
  }

  bool Strikes(const Fault& fault, int64_t nth) const {
    Bench bench = NewBench();
    Arm(fault, nth);
    const auto result = CatchAll([&] { return scenario_.work(bench); });
    const bool struck = Disarm();
    const Code error = fault.kind == Kind::kCopy ? Code::kDataLoss : Code::kResourceExhausted;
    Check(result, struck ? error : Code::kOk);
    Synchronize(bench);
    Check(scenario_.work(bench), Code::kOk);
    ExpectAllFree(bench);
    return struck;
  }

  // The process's caches grow now and then, and a leak grows every time.
  bool StrikesWithoutLeak(const Fault& fault, int64_t nth) const {
    constexpr int kPatience = 20;
    SCOPED_TRACE(absl::StrCat("fault ", nth, fault.lasts ? " and all later ones" : " alone"));
    for (int attempt = 0; attempt < kPatience; ++attempt) {
      const int64_t before = LiveHostAllocations();
      const bool struck = Strikes(fault, nth);
      if (LiveHostAllocations() <= before || testing::Test::HasFailure()) return struck;
    }
    ADD_FAILURE() << "host memory leaks";
    return false;
  }

  const Target& target_;
  const Scenario& scenario_;
  config::Options options_;
  std::optional<compiler::CompiledProgram> compiled_;
};

class Faults : public testing::TestWithParam<Scenario> {
 protected:
  static bool UsesDevices() { return GetParam().name != std::string("embedding"); }

  static void ExpectSurvival(const Target& target, Kind kind) {
    SCOPED_TRACE(target.name);
    Sweep sweep(target, GetParam());
    for (const bool lasts : {false, true}) {
      EXPECT_EQ(sweep.OverEveryN({kind, lasts}) > 0,
                kind == Kind::kHostAllocation || UsesDevices());
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, Faults, testing::ValuesIn(Scenarios().begin(), Scenarios().end()),
                         [](const auto& test) { return std::string(test.param.name); });

TEST_P(Faults, HostAllocations) {
  ExpectSurvival(kCpu, Kind::kHostAllocation);
  ExpectSurvival(kTiles, Kind::kHostAllocation);
  if (GetParam().name == std::string("streams")) ExpectSurvival(kChecking, Kind::kHostAllocation);
}

TEST_P(Faults, DeviceAllocations) {
  for (const Target& target : {kCpu, kTiles, kLinked})
    ExpectSurvival(target, Kind::kDeviceAllocation);
}

TEST_P(Faults, Copies) {
  for (const Target& target : {kCpu, kTiles, kLinked}) ExpectSurvival(target, Kind::kCopy);
}

TEST_P(Faults, OfTheSimulator) {
  int64_t corrupted = 0;
  for (const Target& target : {kTiles, kFlat}) {
    SCOPED_TRACE(target.name);
    Sweep sweep(target, GetParam());
    const int64_t refused =
        sweep.OverSimulatedFaults(&config::Faults::set_fail_allocation, Code::kResourceExhausted);
    EXPECT_EQ(refused > 0, UsesDevices());
    corrupted += sweep.OverSimulatedFaults(&config::Faults::set_corrupt_transfer, Code::kDataLoss);
  }
  EXPECT_EQ(corrupted > 0, UsesDevices());
}

}  // namespace
}  // namespace tilerun::test
