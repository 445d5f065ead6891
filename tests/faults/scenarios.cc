#include "tests/faults/scenarios.h"

#include <atomic>
#include <functional>
#include <string>
#include <thread>
#include <tuple>
#include <utility>

#include "base/status.h"
#include "compiler/compiler.h"
#include "driver/executor/stream.h"
#include "driver/executor/timer.h"
#include "feeds/host_embedding.h"
#include "feeds/infeed.h"
#include "feeds/outfeed.h"
#include "feeds/registry.h"
#include "feeds/rendezvous.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"
#include "tests/faults/programs.h"

namespace tilerun::test {
namespace {

using Ints = std::vector<int32_t>;

constexpr int64_t kBytes = kCount * sizeof(int32_t);
// Enough to be copied on another thread.
constexpr int64_t kLargeCount = 5 * kCount;

std::span<std::byte> BytesOf(Ints& values) { return std::as_writable_bytes(std::span(values)); }

absl::StatusOr<TensorRef> Put(Executor& device, int32_t value, Dims dims = {kCount}) {
  const Dims strides(dims.size(), 0);
  return TensorControl::FromHost(device, {ElementType::kS32, std::move(dims)},
                                 reinterpret_cast<const std::byte*>(&value), strides);
}

absl::StatusOr<Ints> Get(const TensorRef& array) {
  Ints values(array->shape().element_count());
  TILERUN_RETURN_IF_ERROR(array->CopyToHost(BytesOf(values).data()).Await());
  return values;
}

absl::StatusOr<TensorRef> Call(const Executable& executable,
                               const std::vector<TensorControl*>& arguments,
                               const LaunchOptions& options = {}) {
  TILERUN_ASSIGN_OR_RETURN(const LaunchResult launch,
                           executable.Launch(arguments[0]->executor(), arguments, options));
  return launch.results[0];
}

absl::StatusOr<Ints> MoveArrays(const Bench& bench) {
  TILERUN_ASSIGN_OR_RETURN(TensorRef array, Put(*bench.devices[0], 7, {kLargeCount}));
  TILERUN_ASSIGN_OR_RETURN(array, array->CopyTo(*bench.devices[1]));
  TILERUN_ASSIGN_OR_RETURN(array, array->CopyTo(*bench.devices[1], Residency::kHost));
  TILERUN_ASSIGN_OR_RETURN(array, array->CopyTo(*bench.devices[0]));
  return Get(array);
}

absl::StatusOr<Ints> LendMemory(const Bench& bench) {
  auto lent = std::make_unique<Ints>(kCount, 7);
  std::function<void()> release = [held = lent.get()] { delete held; };
  TILERUN_ASSIGN_OR_RETURN(
      TensorRef array,
      TensorControl::WrapForeign(*bench.devices[0], {ElementType::kS32, {kCount}},
                                 BytesOf(*lent).data(), std::move(release), Residency::kHost));
  std::ignore = lent.release();
  TILERUN_ASSIGN_OR_RETURN(array, array->CopyTo(*bench.devices[1]));
  return Get(array);
}

absl::StatusOr<Ints> UseStreams(const Bench& bench) {
  Executor& device = *bench.devices[0];
  Ints values(kCount, 7);
  Ints copied(kCount);
  TILERUN_ASSIGN_OR_RETURN(const DeviceMemory first, device.Allocate(kBytes));
  TILERUN_ASSIGN_OR_RETURN(const DeviceMemory second, device.Allocate(kBytes));
  const std::unique_ptr<Stream> in = device.CreateStream();
  const std::unique_ptr<Stream> out = device.CreateStream();
  Timer timer(*in);
  TILERUN_RETURN_IF_ERROR(in->CopyFromHost(BytesOf(values), first));
  timer.Stop();
  out->WaitFor(*in);
  TILERUN_RETURN_IF_ERROR(out->Copy(first, second));
  TILERUN_RETURN_IF_ERROR(out->CopyToHost(second, BytesOf(copied)));
  TILERUN_RETURN_IF_ERROR(out->Synchronize());
  TILERUN_RETURN_IF_ERROR(timer.Elapsed().status());
  return copied;
}

// The second run overwrites an array that a copy is still to read.
absl::StatusOr<Ints> DonateInTurn(const Bench& bench) {
  TILERUN_ASSIGN_OR_RETURN(TensorRef x, Put(*bench.devices[0], 1));
  TILERUN_ASSIGN_OR_RETURN(x, Call(*bench.executable, {x.get()}));
  TILERUN_ASSIGN_OR_RETURN(TensorRef copy, x->CopyTo(*bench.devices[1]));
  TILERUN_ASSIGN_OR_RETURN(
      x, Call(*bench.executable, {x.get()}, {.profile = std::make_shared<Profile>()}));
  TILERUN_ASSIGN_OR_RETURN(copy, Call(*bench.executable, {copy.get()}));
  TILERUN_ASSIGN_OR_RETURN(Ints values, Get(x));
  TILERUN_ASSIGN_OR_RETURN(const Ints others, Get(copy));
  values.insert(values.end(), others.begin(), others.end());
  return values;
}

absl::StatusOr<Ints> RunOnce(const Bench& bench) {
  TILERUN_ASSIGN_OR_RETURN(TensorRef x, Put(*bench.devices[0], 2));
  TILERUN_ASSIGN_OR_RETURN(x, Call(*bench.executable, {x.get()}));
  return Get(x);
}

absl::StatusOr<Ints> CompileAndRun(const Bench& bench) {
  config::Options options;
  options.set_engine(config::EVALUATOR);
  TILERUN_ASSIGN_OR_RETURN(auto compiled,
                           compiler::Compile(LargeConstants(), options, cpu::CpuTarget()));
  TILERUN_ASSIGN_OR_RETURN(auto executable, cpu::Load(std::move(compiled)));
  TILERUN_ASSIGN_OR_RETURN(Ints values, RunOnce({bench.devices, std::move(executable)}));
  for (int i = 0; i < kCount; ++i) values[i] -= i;
  return values;
}

// Has the feed open for as long as it lives.
class OpenFeed {
 public:
  explicit OpenFeed(const std::shared_ptr<feeds::Feed>& feed)
      : feed_(feed), handle_(feeds::Register(feed, "").value()) {}
  ~OpenFeed() {
    feed_->Close();
    feeds::Unregister(handle_, *feed_);
  }

  absl::StatusOr<TensorRef> HandleOn(Executor& device) const { return Put(device, handle_, {}); }

 private:
  const std::shared_ptr<feeds::Feed> feed_;
  const feeds::Handle handle_;
};

absl::StatusOr<Ints> UseFeeds(const Bench& bench) {
  Executor& device = *bench.devices[0];
  Ints element(kCount, 2);
  TILERUN_ASSIGN_OR_RETURN(
      const auto infeed,
      feeds::Infeed::Create("the infeed of the test", {kElementSignature, {kBytes}},
                            {.io_batch = 1},
                            feeds::ArraySource{.arrays = {BytesOf(element).data()}, .length = 3}));
  const auto outfeed = std::make_shared<feeds::Outfeed>(
      "the outfeed of the test", feeds::OutfeedOptions{.capacity_bytes = 3 * kBytes});
  const OpenFeed source(infeed);
  const OpenFeed sink(outfeed);
  TILERUN_ASSIGN_OR_RETURN(const TensorRef in, source.HandleOn(device));
  TILERUN_ASSIGN_OR_RETURN(const TensorRef out, sink.HandleOn(device));
  TILERUN_ASSIGN_OR_RETURN(TensorRef x, Put(device, 1));
  TILERUN_ASSIGN_OR_RETURN(x, Call(*bench.executable, {x.get(), in.get(), out.get()}));
  TILERUN_RETURN_IF_ERROR(x->ready().Await());
  Ints last(kCount);
  for (int i = 0; i < 3; ++i) outfeed->Take(std::array{BytesOf(last).data()}, 1);
  return last;
}

// An update that fails must change no row, so it can be tried again.
absl::StatusOr<Ints> UpdateEmbedding(const Bench&) {
  constexpr int kRows = 20;
  const std::atomic<bool> never = false;
  std::vector<float> rows(kRows, 1);
  const std::vector<float> changes(kRows, 2);
  Ints indices(kRows);
  for (int i = 0; i < kRows; ++i) indices[i] = i;
  feeds::HostEmbedding table("the table",
                             {reinterpret_cast<std::byte*>(rows.data()),
                              kRows,
                              {"f32[]", {sizeof(float)}},
                              ElementType::kF32},
                             /*accumulate=*/true);
  const auto update = [&] {
    return table.Update(indices, reinterpret_cast<const std::byte*>(changes.data()), never);
  };
  if (!CatchAll(update).ok()) TILERUN_RETURN_IF_ERROR(update());
  TILERUN_RETURN_IF_ERROR(table.Notify(never));
  return Ints(rows.begin(), rows.end());
}

[[noreturn]] void EchoForEver() {
  for (feeds::Rendezvous& host = feeds::Rendezvous::Shared();;) {
    feeds::Rendezvous::Message call = host.Take();
    host.Answer(call.key, std::move(call.bytes));
  }
}

ir::Module CallbackWithHost() {
  [[maybe_unused]] static const bool started = (std::thread(EchoForEver).detach(), true);
  feeds::Rendezvous::Shared();
  return HostCallback();
}

absl::StatusOr<Ints> CallHost(const Bench& bench) {
  constexpr std::array<int64_t, 1> kFunctions = {0};
  TILERUN_ASSIGN_OR_RETURN(TensorRef x, Put(*bench.devices[0], 7));
  for (int call = 0; call < 2; ++call) {
    TILERUN_ASSIGN_OR_RETURN(x, Call(*bench.executable, {x.get()}, {.host_functions = kFunctions}));
  }
  return Get(x);
}

absl::StatusOr<Ints> SumTwice(const Bench& bench) {
  std::array<TensorRef, 2> shards;
  for (int i = 0; i < 2; ++i) {
    TILERUN_ASSIGN_OR_RETURN(shards[i], Put(*bench.devices[i], i + 1));
  }
  for (int call = 0; call < 2; ++call) {
    const std::array arguments = {shards[0].get(), shards[1].get()};
    TILERUN_ASSIGN_OR_RETURN(
        const std::vector<LaunchResult> runs,
        bench.executable->LaunchTogether({{bench.devices[0].get(), std::span(arguments).first(1)},
                                          {bench.devices[1].get(), std::span(arguments).last(1)}}));
    shards = {runs[0].results[0], runs[1].results[0]};
  }
  TILERUN_RETURN_IF_ERROR(shards[0]->ready().Await());
  return Get(shards[1]);
}

constexpr Scenario kScenarios[] = {
    {"arrays", MoveArrays, 7},
    {"lending", LendMemory, 7},
    {"streams", UseStreams, 7},
    {"evaluated_loop", DonateInTurn, 64, DoublingLoop, config::EVALUATOR},
    {"compiled_loop", DonateInTurn, 64, DoublingLoop, config::JIT},
    {"library", RunOnce, 4 * kSide, LibraryCalls},
    // The compiler's hash tables, and LLVM, do not survive an allocation of their own that fails.
    {.name = "compile", .work = CompileAndRun, .expected = 7, .min_host_bytes = kBytes},
    {"feeds", UseFeeds, 7, FeedLoop, config::EVALUATOR},
    {"embedding", UpdateEmbedding, 3},
    {"callbacks", CallHost, 7, CallbackWithHost, config::EVALUATOR},
    {"collectives", SumTwice, 6, AllReduce, config::EVALUATOR},
};

}  // namespace

std::span<const Scenario> Scenarios() { return kScenarios; }

}  // namespace tilerun::test
