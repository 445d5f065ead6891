// Compiled programs on two devices, through the C++ API.

#include <array>

#include "compiler/compiler.h"
#include "compiler/ir/builder.h"
#include "driver/runtime/executable.h"
#include "plugin/pjrt/assignment.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"
#include "tests/executor/every_device.h"

namespace tilerun::test {
namespace {

using ir::Attr;
using ir::Opcode;
using testing::Each;
using testing::ElementsAre;

// Returns the sum of x over both devices, and y * y. It takes x as a donation.
std::unique_ptr<Executable> CompileSum(int64_t count) {
  ir::Module module = {.name = "sum", .donations = {{.donated = true}, {}}, .replica_count = 2};
  ir::Value* x = module.main.AddArgument(S32(count));
  ir::Value* y = module.main.AddArgument(S32(count));
  ir::Builder b(module.main);
  ir::Value* square = b.Binary(Opcode::kMultiply, y, y);
  ir::Value* sum =
      b.CreateOne(Opcode::kAllReduce, {x}, x->shape,
                  {{Attr::kGroupSize, int64_t{2}}, {Attr::kReplicaGroups, Dims{0, 1}}});
  sum->producer->regions.push_back(ir::BinaryRegion(Opcode::kAdd, ElementType::kS32));
  module.main.results = {sum, square};
  config::Options options;
  options.set_engine(config::EVALUATOR);
  return cpu::Load(compiler::Compile(std::move(module), options, cpu::CpuTarget()).value()).value();
}

struct Inputs {
  Inputs(Executor& device, int32_t value, int count = 1)
      : x(Put(device, Ints(count, value))), y(Put(device, Ints(count, 3))) {}

  DeviceLaunch ToLaunch() const { return {&x->executor(), arguments}; }

  TensorRef x;
  TensorRef y;
  std::array<TensorControl*, 2> arguments = {x.get(), y.get()};
};

TILERUN_ON_EVERY_DEVICE(Together);

TEST_P(Together, IndependentWorkRunsBetweenTheHalves) {
  const auto executable = CompileSum(1);
  const Inputs first(device(), 1);
  const Inputs second(peer(), 10);
  std::vector launches = {first.ToLaunch(), second.ToLaunch()};
  const auto profile = launches[0].options.profile = std::make_shared<Profile>();
  ASSERT_OK_AND_ASSIGN(const auto runs, executable->LaunchTogether(launches));
  for (const LaunchResult& run : runs) EXPECT_THAT(Get(run.results[0]), ElementsAre(11));
  std::vector<std::string> names;
  for (const Profile::ThunkTime& thunk : profile->thunks) names.push_back(thunk.annotation);
  EXPECT_THAT(names,
              ElementsAre("sequence", "start all_reduce", "evaluate multiply", "done all_reduce"));
}

TEST_P(Together, WrongDevicesAreRefused) {
  const auto executable = CompileSum(1);
  const Inputs inputs(device(), 1);
  EXPECT_THAT(executable->Launch(device(), inputs.arguments),
              FailsWith(Code::kInvalidArgument, "2 devices together, and was launched on 1"));
  EXPECT_THAT(executable->LaunchTogether({inputs.ToLaunch(), inputs.ToLaunch()}),
              FailsWith(Code::kInvalidArgument, "given twice"));
  EXPECT_THAT(Get(inputs.x), ElementsAre(1));
}

TEST_P(Together, LaunchesOnOneDeviceAtATimeMatchInOrder) {
  const std::array executables = {CompileSum(1), CompileSum(1)};  // Each device has its own.
  PJRT_Device first({}, device().shared_from_this());
  PJRT_Device second({}, peer().shared_from_this());
  const pjrt::Assignment assignment = {
      .replica_count = 2,
      .roster = std::make_shared<collectives::Roster>(collectives::Roster{{{"first"}, {"second"}}}),
      .local_devices = {&first, &second},
      .local_ids = {{.replica = 0}, {.replica = 1}}};
  pjrt::PiecemealCalls calls;
  const auto launch = [&](const PJRT_Device& on, int32_t value, int count = 1) {
    const auto& executable = executables[&on == &first ? 0 : 1];
    const auto member = calls.Join(assignment, executable->cliques(), on).value();
    return executable->Launch(*on.executor, Inputs(*on.executor, value, count).arguments,
                              {.member = member});
  };
  ASSERT_OK_AND_ASSIGN(const LaunchResult stranded, launch(first, 1));
  ASSERT_OK_AND_ASSIGN(const LaunchResult served, launch(first, 2));
  EXPECT_THAT(launch(second, 10, 5), FailsWith(Code::kInvalidArgument, "must be s32[1]"));
  ASSERT_OK(launch(second, 20));
  EXPECT_THAT(stranded.done.Await(), FailsWith(Code::kInvalidArgument, "second failed"));
  EXPECT_THAT(Get(served.results[0]), ElementsAre(22));
}

TEST(TogetherOnTheSimulator, NothingIsDonatedIfOneDeviceIsFull) {
  const auto devices = Open("tilesim", 2);
  const auto executable = CompileSum(kLarge);
  const Inputs first(*devices[0], 1, kLarge);
  const Inputs second(*devices[1], 10, kLarge);
  TensorRef ballast = Put(*devices[1], Ints((kSimBytes - 10 * kLarge) / 4));
  EXPECT_THAT(executable->LaunchTogether({first.ToLaunch(), second.ToLaunch()}),
              FailsWith(Code::kResourceExhausted, "launching sum on tilesim:1"));
  ballast = nullptr;
  ASSERT_OK_AND_ASSIGN(const auto runs,
                       executable->LaunchTogether({first.ToLaunch(), second.ToLaunch()}));
  EXPECT_THAT(Get(runs[0].results[0]), Each(11));
}

}  // namespace
}  // namespace tilerun::test
