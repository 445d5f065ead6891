// What depends on no platform, or on a built-in one. suite.h has the tests of every device.

#include <chrono>
#include <cstdlib>
#include <optional>
#include <set>
#include <thread>

#include "base/aligned_bytes.h"
#include "driver/executor/host_backed_device.h"
#include "driver/executor/host_memory_pool.h"
#include "driver/executor/page_source.h"
#include "driver/executor/stream.h"
#include "tests/executor/every_device.h"

namespace tilerun::test {
namespace {

// A third party's device, whose link to the host is broken.
class WriteOnlyDevice : public HostBackedDevice {
 public:
  using HostBackedDevice::HostBackedDevice;
  absl::Status CopyToHost(const std::byte*, std::byte*, int64_t) override {
    return absl::DataLossError("bad parity");
  }
};

TEST(Platforms, AreFoundByName) {
  RegisterBuiltinPlatforms();
  EXPECT_THAT(PlatformNames(), testing::IsSupersetOf({"tilecpu", "tilesim"}));
  EXPECT_THAT(FindPlatform("tpu"), FailsWith(Code::kNotFound, "tilecpu, tilesim"));
  EXPECT_THAT(RegisterPlatform({"tilecpu", nullptr}), FailsWith(Code::kAlreadyExists, "tilecpu"));
}

TEST(Platforms, FollowTheOptions) {
  RegisterBuiltinPlatforms();
  const Platform& sim = *FindPlatform("tilesim").value();
  config::Options options;
  options.set_device_count(2);
  options.add_devices()->set_ordinal(1);
  options.mutable_devices(0)->mutable_sim()->set_memory_bytes(1 << 20);
  ASSERT_OK_AND_ASSIGN(const auto executors, sim.CreateExecutors(options));
  EXPECT_EQ(executors[1]->description().Name(), "tilesim:1");
  EXPECT_EQ(executors[1]->memory_stats().bytes_limit, 1 << 20);
  EXPECT_GT(executors[0]->memory_stats().bytes_limit, 1 << 20);
  options.set_device_count(0);
  EXPECT_THAT(sim.CreateExecutors(options), FailsWith(Code::kInvalidArgument, "device_count"));
}

TEST(Platforms, RefuseADeviceThatIsNotWhatTheyOpened) {
  const auto open = [](const std::optional<DeviceDescription>& description) {
    const auto make = [&](const config::Options&, int) {
      return description ? std::make_unique<HostBackedDevice>(*description) : nullptr;
    };
    return Platform("mine", make).CreateExecutors({});
  };
  EXPECT_OK(open({{.platform = "mine"}}));
  EXPECT_THAT(open(std::nullopt),
              FailsWith(Code::kInvalidArgument, "mine:0: the platform gave no"));
  EXPECT_THAT(open({{.platform = "other"}}),
              FailsWith(Code::kInvalidArgument, "itself as other:0"));
  EXPECT_THAT(open({{.platform = "mine", .ordinal = 3}}),
              FailsWith(Code::kInvalidArgument, "itself as mine:3"));
}

TEST(Platforms, ANewDeviceGetsEverythingAndItsErrorsArrive) {
  RegisterPlatform({"writeonly",
                    [](const config::Options&, int ordinal) {
                      return std::make_unique<WriteOnlyDevice>(
                          DeviceDescription{.platform = "writeonly", .ordinal = ordinal});
                    }})
      .IgnoreError();
  const auto executor = Open("writeonly")[0];
  const auto broken = FailsWith(Code::kDataLoss, "to the host from writeonly:0: bad parity");
  Ints values(kLarge);
  const auto stream = executor->CreateStream();
  const DeviceMemory memory = Filled(*executor, values);
  EXPECT_THAT(executor->CopyToHost(memory, BytesOf(values)), broken);
  ASSERT_OK(stream->CopyToHost(memory, BytesOf(values)));
  EXPECT_THAT(stream->Synchronize(), broken);
  EXPECT_THAT(Put(*executor, values)->CopyToHost(BytesOf(values).data()).Await(), broken);
}

TEST(SimMemory, HoldsExactlyItsSize) {
  const auto sim = Open("tilesim")[0];
  const DeviceMemory most = sim->Allocate(kSimBytes - 100).value();
  EXPECT_THAT(sim->Allocate(101),
              FailsWith(Code::kResourceExhausted,
                        "tilesim:0 is out of memory: 101 bytes were requested, but 16777116 bytes "
                        "(16.00 MiB) of its 16777216 bytes (16.00 MiB) are in use, leaving 100"));
  EXPECT_OK(sim->Allocate(100));
  EXPECT_OK(sim->AllocateHost(kSimBytes));
}

TEST(Events, EndOnceAndCallBack) {
  const Event first = Event::Pending();
  const Event second = Event::Pending();
  const Event both = Event::All(std::vector{first, Event(), second});
  std::vector<absl::Status> heard;
  const auto listen = [&](const absl::Status& status) { heard.push_back(status); };
  both.OnReady(listen);
  second.Set(absl::AbortedError("second"));
  second.Set(absl::OkStatus());
  EXPECT_FALSE(both.IsReady());
  first.Set(absl::OkStatus());
  both.OnReady(listen);
  EXPECT_EQ(heard, std::vector(2, absl::AbortedError("second")));
  EXPECT_TRUE(first.Succeeded());
  EXPECT_FALSE(second.Succeeded());
}

TEST(HostMemoryPools, ReuseAlignAndSpreadBlocks) {
  HostMemoryPool pool(int64_t{1} << 30);
  std::set<uintptr_t> offsets;
  for (const int64_t size : {0, 100, 5000, 1 << 17, 1 << 18, 1 << 20, 5 << 20}) {
    std::byte* data = pool.Allocate(size).value();
    std::fill_n(data, size, std::byte{1});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(data) % kAlignment, 0U);
    if (size >= 1 << 17) offsets.insert(reinterpret_cast<uintptr_t>(data) % 4096);
    pool.Free(data, size);
    if (size < 4096) continue;
    EXPECT_EQ(pool.Allocate(size - 1).value(), data);
    pool.Free(data, size - 1);
  }
  EXPECT_EQ(offsets.size(), 4U);
}

TEST(PageSources, PutSmallBlocksInOneHugePageAndFreeThemAlone) {
  constexpr int64_t kSize = 300'000;
  PageSource pages;
  std::byte* const first = pages.Take(kSize);
  std::byte* const second = pages.Take(kSize);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first) / kHugePage,
            reinterpret_cast<uintptr_t>(second + kSize) / kHugePage);
  std::fill_n(second, kSize, std::byte{2});
  std::fill_n(first, kSize, std::byte{1});
  PageSource::GiveBack(first, kSize);
  EXPECT_EQ(std::count(second, second + kSize, std::byte{2}), kSize);
  PageSource::GiveBack(second, kSize);
}

TEST(HostMemoryPools, KeepTheCacheAndTheTotalBounded) {
  constexpr int64_t kLimit = 64 << 20;
  HostMemoryPool pool(kLimit);
  for (int64_t size = 4096; size < kLimit / 2; size += size / 7) {
    pool.Free(pool.Allocate(size).value(), size);
    ASSERT_LE(pool.cached_bytes(), kLimit / 8);
  }
  std::byte* all = pool.Allocate(kLimit).value();
  EXPECT_EQ(pool.cached_bytes(), 0);
  EXPECT_THAT(pool.Allocate(4096), FailsWith(Code::kResourceExhausted, "4096 bytes"));
  pool.Free(all, kLimit);
}

TEST(HostMemoryPools, GiveBackWhatLiesUnusedEachTime) {
  constexpr int64_t kSize = 8 << 20;
  HostMemoryPool pool(int64_t{1} << 30, /*tick=*/std::chrono::milliseconds(1));
  std::byte* kept = pool.Allocate(kSize).value();
  for (int round = 0; round < 3; ++round) {
    pool.Free(pool.Allocate(kSize).value(), kSize);
    while (pool.cached_bytes() > 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  kept[kSize - 1] = std::byte{1};
  pool.Free(kept, kSize);
}

TEST(HostMemoryPools, KeepWhatALoopReuses) {
  constexpr int64_t kSize = 8 << 20;
  HostMemoryPool pool(int64_t{1} << 30, /*tick=*/std::chrono::milliseconds(100));
  std::byte* const unused = pool.Allocate(2 * kSize).value();
  std::byte* reused = pool.Allocate(kSize).value();
  reused[0] = std::byte{1};
  pool.Free(unused, 2 * kSize);
  while (pool.cached_bytes() > 0) {
    pool.Free(reused, kSize);
    reused = pool.Allocate(kSize).value();
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  EXPECT_EQ(reused[0], std::byte{1});  // A new block would hold zeros.
  pool.Free(reused, kSize);
}

TEST(ExitDeathTest, AStreamThatWaitsForEverDoesNotHoldUpExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_while_waiting = [] {
    static const auto stream = Open("tilesim")[0]->CreateStream();
    Hold(*stream);
    stream->HostCallback([]() -> absl::Status { std::abort(); });
    std::exit(3);
  };
  EXPECT_EXIT(exit_while_waiting(), testing::ExitedWithCode(3), "");
}

}  // namespace
}  // namespace tilerun::test
