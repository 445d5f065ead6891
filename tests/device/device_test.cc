// Third platforms that compute. The suite shows that their values are right, and these tests that
// the work and the copies are where they should be.

#include <gmock/gmock.h>

#include <algorithm>
#include <utility>

#include "compiler/ir/builder.h"
#include "examples/new_device/toy_kernels.h"
#include "plugin/compile.h"
#include "plugin/cpp/platform_library.h"
#include "tests/cache/temporary_folder.h"
#include "tests/device/probes.h"
#include "tests/executor/every_device.h"
#include "tests/executor/suite.h"

namespace tilerun::test {
namespace {

using ir::Opcode;
using testing::Each;
using testing::HasSubstr;

const Shape kMatrix = {ElementType::kF32, {64, 64}};
const int64_t kBytes = 64 * 64 * 4;

// Applies the ops in turn to one matrix. A binary op takes the last value twice.
ir::Module Chain(const std::vector<Opcode>& opcodes) {
  ir::Module module = {.name = "chain"};
  ir::Builder b(module.main);
  ir::Value* x = module.main.AddArgument(kMatrix);
  for (const Opcode opcode : opcodes) {
    if (opcode == Opcode::kDotGeneral) {
      x = b.CreateOne(opcode, {x, x}, kMatrix,
                      {{ir::Attr::kLhsBatchingDimensions, Dims{}},
                       {ir::Attr::kRhsBatchingDimensions, Dims{}},
                       {ir::Attr::kLhsContractingDimensions, Dims{1}},
                       {ir::Attr::kRhsContractingDimensions, Dims{0}}});
    } else {
      x = opcode == Opcode::kAdd ? b.Binary(opcode, x, x) : b.Unary(opcode, x);
    }
  }
  module.main.results = {x};
  return module;
}

class ThirdPlatform : public testing::Test {
 protected:
  ThirdPlatform() { options_.mutable_cache()->set_disabled(true); }

  absl::StatusOr<std::unique_ptr<Executable>> Build(Executor& device,
                                                    const std::vector<Opcode>& opcodes) const {
    TILERUN_ASSIGN_OR_RETURN(const auto target, plugin::TargetOf(device, options_));
    return plugin::BuildExecutable(Chain(opcodes), device, options_, *target);
  }

  // On a matrix of ones. Sets `traffic_` to that of the run alone.
  absl::StatusOr<std::vector<float>> Run(Executor& device, const std::vector<Opcode>& opcodes,
                                         Residency residency = Residency::kDevice) {
    TILERUN_ASSIGN_OR_RETURN(const auto executable, Build(device, opcodes));
    std::vector<float> values(kMatrix.element_count(), 1);
    std::byte* const bytes = std::as_writable_bytes(std::span(values)).data();
    TILERUN_ASSIGN_OR_RETURN(const TensorRef x,
                             TensorControl::FromHost(device, kMatrix, bytes, {}, residency));
    TILERUN_RETURN_IF_ERROR(x->ready().Await());
    const LinkStats before = device.link_stats();
    TensorControl* const arguments[] = {x.get()};
    TILERUN_ASSIGN_OR_RETURN(
        const LaunchResult launch,
        executable->Launch(device, arguments,
                           {.result_residencies = {&residency, 1}, .profile = profile_}));
    TILERUN_RETURN_IF_ERROR(launch.done.Await());
    traffic_ = {.bytes_from_host = device.link_stats().bytes_from_host - before.bytes_from_host,
                .bytes_to_host = device.link_stats().bytes_to_host - before.bytes_to_host};
    TILERUN_RETURN_IF_ERROR(launch.results[0]->CopyToHost(bytes).Await());
    return values;
  }

  int64_t KernelsLaunched() const {
    return std::ranges::count_if(
        profile_->thunks, [](const auto& thunk) { return thunk.annotation.starts_with("device"); });
  }

  config::Options options_;
  const std::shared_ptr<Executor> toy_ = Open("toy")[0];
  std::shared_ptr<Profile> profile_;
  LinkStats traffic_;
};

TEST_F(ThirdPlatform, OpsThatItTakesMoveNothingOverTheLink) {
  const int64_t products = toy_product_count();
  EXPECT_THAT(Run(*toy_, {Opcode::kDotGeneral, Opcode::kSqrt, Opcode::kDotGeneral}).value(),
              Each(4096));
  EXPECT_EQ(toy_product_count(), products + 2);
  EXPECT_EQ(traffic_, LinkStats());
}

TEST_F(ThirdPlatform, AStretchOfOpsOnTheHostCostsOneCopyEachWay) {
  EXPECT_THAT(Run(*toy_, {Opcode::kNegate, Opcode::kSign, Opcode::kAbs, Opcode::kAdd}).value(),
              Each(2));
  EXPECT_EQ(traffic_, LinkStats({.bytes_from_host = kBytes, .bytes_to_host = kBytes}));
}

TEST_F(ThirdPlatform, MemoryThatTheHostCanUseIsNotCopied) {
  const int launched = probe_counts.launched;
  EXPECT_THAT(Run(*Open("some_shared")[0],
                  {Opcode::kAdd, Opcode::kNegate, Opcode::kAbs, Opcode::kDotGeneral})
                  .value(),
              Each(256));
  EXPECT_GT(probe_counts.launched, launched);
  EXPECT_EQ(traffic_, LinkStats());
}

TEST_F(ThirdPlatform, ArraysInHostMemoryAreBroughtToItsKernels) {
  EXPECT_THAT(Run(*toy_, {Opcode::kDotGeneral}, Residency::kHost).value(), Each(64));
  EXPECT_EQ(traffic_, LinkStats({.bytes_from_host = kBytes, .bytes_to_host = kBytes}));
}

TEST_F(ThirdPlatform, ItsOwnOptionDecidesWhetherOpsAreFused) {
  profile_ = std::make_shared<Profile>();
  for (const auto& [text, kernels] : {std::pair("", 1), {" toy.fuse = false, other.x=1,", 3}}) {
    options_.set_platform_options(text);
    EXPECT_THAT(Run(*toy_, {Opcode::kSqrt, Opcode::kAdd, Opcode::kNegate}).value(), Each(-2));
    EXPECT_EQ(KernelsLaunched(), kernels);
  }
}

TEST_F(ThirdPlatform, MistakesInItsOptionsAreNamed) {
  for (const auto& [text, message] :
       {std::pair("fuze=false", "no option \"fuze\"; allowed: fuse, memory_mib"),
        {"fuse", "name=value"},
        {"fuse=maybe", "allowed: true or false"},
        {"memory_mib=8 fuse=no", "a comma before the next"}}) {
    options_.set_platform_options(text);
    EXPECT_THAT(Build(*toy_, {Opcode::kAdd}).status().ToString(), HasSubstr(message));
  }
}

TEST_F(ThirdPlatform, TheCacheKeepsItsCode) {
  const TemporaryFolder folder;
  options_.mutable_cache()->set_disabled(false);
  options_.mutable_cache()->set_directory(folder.path());
  const auto device = Open("all")[0];
  const int lowered = probe_counts.lowered;
  for (int time = 0; time < 2; ++time) EXPECT_THAT(Run(*device, {Opcode::kAdd}).value(), Each(2));
  EXPECT_EQ(probe_counts.lowered, lowered + 1);
  EXPECT_THAT(Run(*toy_, {Opcode::kAdd}).value(), Each(2));
}

TEST_F(ThirdPlatform, ItsErrorsReachTheCallerAndLeaveTheDeviceUsable) {
  const auto device = Open("all")[0];
  for (const std::string stage : {"lower", "load", "launch", "synchronize"}) {
    options_.set_platform_options("fail_at=" + stage);
    const absl::Status status = Run(*device, {Opcode::kAdd}).status();
    EXPECT_EQ(status.code(), Code::kDataLoss);
    EXPECT_THAT(status.ToString(), HasSubstr("it fails to " + stage));
  }
  options_.clear_platform_options();
  EXPECT_THAT(Run(*device, {Opcode::kAdd}).value(), Each(2));
  EXPECT_OK(device->Synchronize());
  EXPECT_EQ(device->memory_stats().bytes_in_use, 0);
}

TEST_F(ThirdPlatform, ItsKernelsRunOnNoOtherPlatform) {
  const auto host = Open("tilecpu")[0];
  const std::vector<std::byte> zeros(kBytes);
  const TensorRef x = TensorControl::FromHost(*host, kMatrix, zeros.data()).value();
  TensorControl* const arguments[] = {x.get()};
  EXPECT_THAT(Build(*toy_, {Opcode::kAdd}).value()->Launch(*host, arguments).status().ToString(),
              HasSubstr("it has kernels of toy, and so cannot run on tilecpu:0"));
}

TEST(PlatformLibrary, SaysWhyItCannotBeLoaded) {
  EXPECT_THAT(LoadPlatformLibrary("x", "/no/such.so").ToString(), HasSubstr("No such file"));
  EXPECT_THAT(LoadPlatformLibrary("x", "libm.so.6").ToString(),
              HasSubstr("lacks TILERUN_PLATFORM_LIBRARY"));
  EXPECT_THAT(LoadPlatformLibrary("x", TOY_PATH).ToString(), HasSubstr("is called toy"));
  EXPECT_THAT(LoadPlatformLibrary("x", STALE_PATH).ToString(), HasSubstr("build it again"));
}

}  // namespace
}  // namespace tilerun::test

int main(int argc, char** argv) {
  using tilerun::test::ProbePlatform;
  // The suite checks that these are there.
  tilerun::LoadPlatformLibrary("toy", TOY_PATH).IgnoreError();
  for (const tilerun::Platform& platform :
       {ProbePlatform("none", 0, false), ProbePlatform("some", 2, false),
        ProbePlatform("some_shared", 2, true), ProbePlatform("all", 1, false)}) {
    tilerun::RegisterPlatform(platform).IgnoreError();
  }
  return tilerun::RunExecutorSuite(argc, argv, {"toy", "none", "some", "some_shared", "all"});
}
