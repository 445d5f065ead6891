#include <bit>
#include <cstdlib>
#include <numeric>

#include "targets/cpu/loader.h"
#include "tests/runtime/program_builder.h"

namespace tilerun::test {
namespace {

TILERUN_ON_EVERY_DEVICE(Thunks);

using Counts = std::vector<Profile::BranchCount>;

const Shape kPred = {ElementType::kPred, {1}};

// Takes its trips from parameter 0.
proto::Thunk CompiledLoop(const Buffer& trips, const proto::Thunk& callee) {
  proto::Thunk thunk = Step({trips}, {});
  thunk.mutable_compiled_loop()->set_symbol("Repeat");
  *thunk.mutable_compiled_loop()->add_callees() = callee;
  thunk.mutable_compiled_loop()->add_counters()->set_op_id(7);
  return thunk;
}

TEST_P(Thunks, AKernelRunsEveryStepOnceHoweverItIsSplit) {
  Ints values(101);
  std::iota(values.begin(), values.end(), 0);
  Ints expected(101);
  std::iota(expected.begin(), expected.end(), 1);
  for (const int tasks : {1, 2, 7, 500}) {
    ProgramBuilder b;
    const Buffer x = b.Parameter(S32(101), Use::kOverwrite);
    const auto program = b.Load({Increment(x, x, tasks)}, {x});
    EXPECT_EQ(Get(Call(*program, device(), {Put(device(), values)})), expected);
  }
}

TEST_P(Thunks, MemsetAndCopyTakeAnyPatternAndSize) {
  for (const int count : {4, kLarge + 4}) {
    ProgramBuilder b;
    const Buffer scratch = b.Temporary(S32(count));
    const Buffer out = b.Result(S32(count));
    Ints pattern = {1, 2, 3, 4};
    const std::string bytes(reinterpret_cast<const char*>(pattern.data()), 16);
    const auto program = b.Load({Memset(scratch, bytes), Copy(scratch, out)}, {out});
    Ints expected(count);
    for (int i = 0; i < count; ++i) expected[i] = pattern[i % 4];
    EXPECT_EQ(Get(Call(*program, device(), {})), expected);
  }
}

TEST_P(Thunks, LibraryKernelsRun) {
  ProgramBuilder b;
  const Shape shape = {ElementType::kF32, {2, 2}};
  const Buffer x = b.Parameter(shape);
  const Buffer out = b.Result(shape);
  const ir::Value* dot = b.ops().CreateOne(ir::Opcode::kDotGeneral, {x.value, x.value}, shape,
                                           {{ir::Attr::kLhsBatchingDimensions, Dims{}},
                                            {ir::Attr::kRhsBatchingDimensions, Dims{}},
                                            {ir::Attr::kLhsContractingDimensions, Dims{1}},
                                            {ir::Attr::kRhsContractingDimensions, Dims{0}}});
  proto::Thunk gemm = b.Evaluate(dot, {x, x}, out);
  gemm.mutable_library();
  std::vector<float> values = {1, 2, 3, 4};
  auto* bytes = reinterpret_cast<std::byte*>(values.data());
  const TensorRef input = TensorControl::FromHost(device(), shape, bytes).value();
  ASSERT_OK(Call(*b.Load({gemm}, {out}), device(), {input})->CopyToHost(bytes).Await());
  EXPECT_EQ(values, (std::vector<float>{7, 10, 15, 22}));
}

TEST_P(Thunks, AWhileIsCountedAndTimed) {
  ProgramBuilder b;
  const Buffer i = b.Parameter(S32(1), Use::kOverwrite);
  const Buffer limit = b.Constant({5});
  const Buffer again = b.Temporary(kPred);
  b.ops().set_location(std::make_shared<ir::SourceLocation>("train.py", 12, 5));
  const proto::Thunk test =
      b.Evaluate(b.ops().Compare(ir::Direction::kLt, i.value, limit.value), {i, limit}, again);
  proto::Thunk loop = While(again, {test}, {Increment(i, i)});
  loop.set_op_id(0);
  const auto program = b.Load({loop}, {i});
  const LaunchOptions options = {.profile = std::make_shared<Profile>()};
  const Profile& profile = *options.profile;
  for (const int start : {2, 9}) {
    const int trips = std::max(5 - start, 0);
    EXPECT_EQ(Get(Call(*program, device(), {Put(device(), {start})}, options)),
              Ints{start + trips});
    EXPECT_EQ(profile.branches, (Counts{{0, 0, trips}}));
    ASSERT_EQ(profile.thunks.size(), 6U);
    EXPECT_EQ(profile.thunks[3].op_id, test.op_id());
    EXPECT_EQ(profile.thunks[3].calls, trips + 1);
    EXPECT_EQ(profile.thunks[5].calls, trips);
    EXPECT_GT(profile.thunks[1].time, profile.thunks[3].time);
  }
  EXPECT_THAT(profile.ToString(), testing::HasSubstr("evaluate compare at train.py:12:5"));
}

TEST_P(Thunks, AConditionalTakesTheLastBranchWhenOutOfRange) {
  ProgramBuilder b;
  const Buffer index = b.Parameter(S32(1));
  const Buffer out = b.Result(S32(1));
  proto::Thunk choice = Step({index}, {});
  for (const int value : {10, 11}) {
    *choice.mutable_conditional()->add_branches() = InOrder({Copy(b.Constant({value}), out)});
  }
  const auto program = b.Load({choice}, {out});
  const LaunchOptions options = {.profile = std::make_shared<Profile>()};
  for (const int value : {0, 1, 2, -1}) {
    const int last = value == 0 ? 0 : 1;
    EXPECT_EQ(Get(Call(*program, device(), {Put(device(), {value})}, options)), Ints{10 + last});
    EXPECT_EQ(options.profile->branches, (Counts{{-1, 0, 1 - last}, {-1, 1, last}}));
  }
}

TEST_P(Thunks, ACompiledLoopCallsBackCountsAndFails) {
  ProgramBuilder b;
  const Buffer trips = b.Parameter(S32(1));
  const Buffer x = b.Parameter(S32(1), Use::kOverwrite);
  const LaunchOptions options = {.profile = std::make_shared<Profile>()};
  const auto call = [&](const proto::Thunk& callee) {
    return Call(*b.Load({CompiledLoop(trips, callee)}, {x}), device(),
                {Put(device(), {40}), Put(device(), {2})}, options);
  };
  EXPECT_EQ(Get(call(Increment(x, x))), Ints{42});
  EXPECT_EQ(options.profile->branches, (Counts{{7, 0, 40}}));
  EXPECT_THAT(call(Fail())->ready().Await(), FailsWith(Code::kInternal, "running test"));
  EXPECT_EQ(options.profile->branches, (Counts{{7, 0, 0}}));
}

TEST_P(Thunks, SideStreamsRunBesideTheMainOne) {
  ProgramBuilder b;
  const Buffer x = b.Parameter(S32(1));
  const Buffer out = b.Result(S32(1));
  const Buffer unawaited = b.Result(S32(1));
  const Event main_has_moved_on = Event::Pending();
  const auto program =
      b.Load({OnStream(1, b.WaitFor(main_has_moved_on)), OnStream(1, Increment(x, out)),
              b.Hook([&] { main_has_moved_on.Set(absl::OkStatus()); }), WaitForStream(1),
              Increment(out, out), OnStream(2, Increment(out, unawaited))},
             {unawaited});
  EXPECT_EQ(Get(Call(*program, device(), {Put(device(), {1})})), Ints{4});

  const auto failing = b.Load({OnStream(1, Fail())}, {x});
  EXPECT_THAT(Call(*failing, device(), {Put(device(), {1})})->ready().Await(),
              FailsWith(Code::kInternal, "callee"));
}

TEST_P(Thunks, SubnormalsAreFlushedOnlyInsideARun) {
  const auto halve_the_smallest_normal = [] {
    const volatile float smallest = std::numeric_limits<float>::min();
    return std::bit_cast<uint32_t>(smallest / 2);
  };
  ProgramBuilder b;
  const proto::Thunk check = b.Hook([&] { EXPECT_EQ(halve_the_smallest_normal(), 0U); });
  ASSERT_OK(TryLaunch(*b.Load({check, OnStream(1, check)}, {}), device(), {})->done.Await());
  EXPECT_NE(halve_the_smallest_normal(), 0U);
}

// Starts a run that never ends, and waits until it is inside its loop.
Event StartEndlessLoop(ProgramBuilder& b, Executor& executor, bool compiled) {
  const Buffer trips = b.Parameter(S32(1));
  const Buffer again = b.Temporary(kPred);
  b.program().mutable_cost()->set_has_unbounded_loop(true);
  const Event started = Event::Pending();
  const proto::Thunk body = b.Hook([started] { started.Set(absl::OkStatus()); });
  const auto program = b.Load(
      {compiled ? CompiledLoop(trips, body) : While(again, {Memset(again, "\1")}, {body})}, {});
  Event done = TryLaunch(*program, executor, {Put(executor, {-1})})->done;
  EXPECT_OK(started.Await());
  return done;
}

TEST_P(Thunks, ClosingTheDeviceCancelsAnEndlessLoop) {
  for (const bool compiled : {false, true}) {
    ProgramBuilder b;
    auto executor = Open(GetParam())[0];
    const Event done = StartEndlessLoop(b, *executor, compiled);
    executor = nullptr;
    EXPECT_THAT(done.Await(), FailsWith(Code::kCancelled, "closed"));
  }
}

TEST_P(Thunks, CancellingAStuckRunSparesTheNext) {
  using Clock = std::chrono::steady_clock;
  for (const bool compiled : {false, true}) {
    const Clock::time_point before = Clock::now();
    ProgramBuilder b;
    const Event stuck = StartEndlessLoop(b, device(), compiled);
    ProgramBuilder other;
    const Buffer x = other.Parameter(S32(1));
    const Buffer out = other.Result(S32(1));
    const TensorRef next =
        Call(*other.Load({Increment(x, out)}, {out}), device(), {Put(device(), {1})});

    EXPECT_EQ(device().CancelRuns({before, Clock::now()}).in_flight, 0);
    EXPECT_EQ(device().CancelRuns({Clock::now(), before}).cancelled, 0);
    EXPECT_EQ(device().CancelRuns({Clock::now(), Clock::now()}).cancelled, 1);
    EXPECT_THAT(stuck.Await(), FailsWith(Code::kCancelled, "interrupt"));
    EXPECT_EQ(Get(next), Ints{2});
  }
}

TEST(ExitDeathTest, AnEndlessLoopStopsBeforeStaticsAreDestroyed) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_running = [](bool compiled) {
    const auto executor = Open("tilecpu")[0];
    static ProgramBuilder builder;  // The loop calls a hook that this owns.
    StartEndlessLoop(builder, *executor, compiled).OnReady([](const auto&) { std::abort(); });
    std::exit(3);
  };
  EXPECT_EXIT(exit_while_running(false), testing::ExitedWithCode(3), "");
  EXPECT_EXIT(exit_while_running(true), testing::ExitedWithCode(3), "");
}

TEST(Loading, RefusesRacesBetweenStreams) {
  ProgramBuilder b;
  const Buffer x = b.Parameter(S32(1));
  const Buffer y = b.Result(S32(1));
  const Buffer z = b.Result(S32(1));
  const Buffer again = b.Temporary(kPred);
  const auto races = FailsWith(Code::kInvalidArgument, "copy on stream 1 races with");
  const proto::Thunk side = OnStream(1, Copy(x, y));
  EXPECT_OK(b.TryLoad({side, Copy(x, z)}, {}));
  EXPECT_THAT(b.TryLoad({side, Copy(y, z)}, {}), races);
  EXPECT_THAT(b.TryLoad({side, OnStream(2, Copy(x, y))}, {}), races);
  EXPECT_THAT(b.TryLoad({While(again, {}, {Copy(y, z), side})}, {}), races);
  EXPECT_OK(b.TryLoad({While(again, {}, {side, WaitForStream(1), Copy(y, z)})}, {}));
}

TEST(Loading, RefusesBrokenPrograms) {
  ProgramBuilder b;
  const Buffer x = b.Parameter(S32(2));
  const Buffer y = b.Result(S32(2));
  const auto refuses = [&](const proto::Thunk& thunk, const char* why) {
    EXPECT_THAT(b.TryLoad({thunk}, {y}), FailsWith(Code::kInvalidArgument, why));
  };
  Buffer shifted = y;
  shifted.slice.set_offset(4);
  refuses(Copy(x, shifted), "no 8 bytes at offset 4");
  refuses(Copy(y, x), "allocation 0 is read-only");
  refuses(Copy(x, b.Constant({1, 2})), "read-only");
  refuses(Copy(y, y), "apart");
  refuses(Memset(y, "abc"), "3 bytes");
  refuses(While(x, {}, {}), "one pred");
  refuses(OnStream(1, WaitForStream(2)), "only stream 0");
  refuses(Step({}, {}), "no known kind");
  refuses(b.Evaluate(b.ops().Unary(ir::Opcode::kNegate, x.value), {}, y), "do not fit");
  EXPECT_THAT(b.TryLoad({}, {b.Temporary(S32(2))}), FailsWith(Code::kInvalidArgument, "result"));
  b.program().set_version(99);
  EXPECT_THAT(b.TryLoad({}, {}), FailsWith(Code::kFailedPrecondition, "format 99"));
}

TEST(Loading, NamesTheUsersLineAndKeepsTheProgram) {
  ProgramBuilder b;
  const Buffer x = b.Parameter(S32(1));
  const Buffer y = b.Result(S32(1));
  b.ops().set_location(std::make_shared<ir::SourceLocation>("train.py", 12, 5));
  proto::Thunk negate = b.Evaluate(b.ops().Unary(ir::Opcode::kNegate, x.value), {x}, y);
  const auto reloaded = cpu::Load(b.Load({negate}, {y})->ToCompiledProgram()).value();
  const auto executor = Open("tilecpu")[0];
  EXPECT_EQ(Get(Call(*reloaded, *executor, {Put(*executor, {3})})), Ints{-3});
  negate.mutable_library();
  EXPECT_THAT(b.TryLoad({negate}, {y}), FailsWith(Code::kUnimplemented, "negate at train.py:12"));
}

}  // namespace
}  // namespace tilerun::test
