#include <thread>

#include "tests/executor/every_device.h"

namespace tilerun::test {
namespace {

TILERUN_ON_EVERY_DEVICE(Arrays);

TEST_P(Arrays, GoToAndFromAnyStrides) {
  Ints host = {0, 1, 2, 3, 4, 5};
  const Shape shape = {ElementType::kS32, {3, 2}};
  const auto put = [&](int first, const Dims& strides) {
    return TensorControl::FromHost(device(), shape, &BytesOf(host)[4L * first], strides).value();
  };
  EXPECT_EQ(Get(put(0, {4, 12})), (Ints{0, 3, 1, 4, 2, 5}));
  EXPECT_EQ(Get(put(5, {-8, 0})), (Ints{5, 5, 3, 3, 1, 1}));
  ASSERT_OK(put(0, {8, 4})->CopyToHost(BytesOf(host).data(), Dims{4, 12}).Await());
  EXPECT_EQ(host, (Ints{0, 2, 4, 1, 3, 5}));
  EXPECT_EQ(device().link_stats(), IfLinked({.bytes_from_host = 72, .bytes_to_host = 72}));
}

TEST_P(Arrays, KeepEveryBitOfWideAndEmptyValues) {
  int64_t value = INT64_MIN + 1;
  auto* bytes = reinterpret_cast<std::byte*>(&value);
  ASSERT_OK_AND_ASSIGN(const TensorRef wide,
                       TensorControl::FromHost(device(), {ElementType::kS64, {}}, bytes));
  value = 0;
  ASSERT_OK(wide->CopyToHost(bytes).Await());
  EXPECT_EQ(value, INT64_MIN + 1);
  EXPECT_EQ(Get(Put(device(), {})->CopyTo(peer()).value()), Ints());
}

TEST_P(Arrays, RefuseBadDescriptions) {
  const std::byte data{};
  EXPECT_THAT(TensorControl::FromHost(device(), S32(-1), &data),
              FailsWith(Code::kInvalidArgument, "negative"));
  EXPECT_THAT(TensorControl::FromHost(device(), S32(1), nullptr),
              FailsWith(Code::kInvalidArgument, "null"));
  EXPECT_THAT(TensorControl::FromHost(device(), S32(1), &data, Dims{4, 4}),
              FailsWith(Code::kInvalidArgument, "2 strides"));
  EXPECT_THAT(TensorControl::FromHost(device(), S32(1L << 45), &data, Dims{0}),
              FailsWith(Code::kResourceExhausted, "allocating s32[35184372088832]"));
}

TEST_P(Arrays, UseAfterDeleteIsAnErrorButCopiesInFlightFinish) {
  const TensorRef array = Put(device(), Ints(kLarge, 3));
  Ints out(kLarge);
  const Event copied = array->CopyToHost(BytesOf(out).data());
  array->Delete();
  array->Delete();
  const auto deleted = FailsWith(Code::kInvalidArgument, "has been deleted");
  EXPECT_TRUE(array->IsDeleted());
  EXPECT_THAT(array->ready().Await(), deleted);
  EXPECT_THAT(array->CopyToHost(BytesOf(out).data()).Await(), deleted);
  EXPECT_THAT(array->CopyTo(peer()), deleted);
  EXPECT_THAT(array->UnsafeAddress(), deleted);
  ASSERT_OK(copied.Await());
  EXPECT_EQ(out, Ints(kLarge, 3));
  EXPECT_EQ(bytes_in_use(), 0);
}

TEST_P(Arrays, TravelBetweenDevicesPlatformsAndResidencies) {
  const auto stranger = Open(is_host() ? "tilesim" : "tilecpu")[0];
  for (const int count : {4, kLarge}) {
    TensorRef array = Put(device(), Ints(count, 7));
    for (Executor* stop : {&peer(), stranger.get(), &device()})
      array = array->CopyTo(*stop).value();
    array = array->CopyTo(peer(), Residency::kHost).value();
    EXPECT_EQ(array->residency(), Residency::kHost);
    EXPECT_EQ(Get(array), Ints(count, 7));
  }
  constexpr int64_t kBytes = 4L * (4 + kLarge);
  EXPECT_EQ(device().link_stats(),
            IfLinked({.bytes_from_host = 2 * kBytes, .bytes_to_host = kBytes}));
  EXPECT_EQ(peer().link_stats(), IfLinked({.bytes_to_host = kBytes, .bytes_from_peers = kBytes}));
}

TEST_P(Arrays, ALongChainOfCopiesNeverRunsOutOfMemory) {
  TensorRef array = Put(device(), Ints(kSimBytes / 8, 1));
  for (int hop = 0; hop < 12; ++hop) {
    ASSERT_OK_AND_ASSIGN(array, array->CopyTo(hop % 3 == 0 ? peer() : device()));
  }
  EXPECT_EQ(Get(array), Ints(kSimBytes / 8, 1));
}

TEST_P(Arrays, InHostMemoryTakeNoneOfTheDevices) {
  const TensorRef array = Put(device(), {1, 2}, Residency::kHost);
  EXPECT_EQ(Get(array), (Ints{1, 2}));
  EXPECT_EQ(bytes_in_use(), 0);
  EXPECT_EQ(device().link_stats(), LinkStats());
}

TEST_P(Arrays, AnExternalReferenceOutlivesTheArrayAndItsDevice) {
  auto executor = Open(GetParam())[0];
  if (!is_host()) {
    EXPECT_THAT(Put(*executor, {1})->AddExternalReference(),
                FailsWith(Code::kFailedPrecondition, executor->description().Name()));
  }
  const Residency residency = is_host() ? Residency::kDevice : Residency::kHost;
  TensorRef array = Put(*executor, Ints(2048, 5), residency);
  ASSERT_OK_AND_ASSIGN(const ExternalReference view, array->AddExternalReference());
  array->Delete();
  array = nullptr;
  executor = nullptr;
  const TensorRef other = Put(device(), Ints(2048, 6), residency);
  EXPECT_EQ(reinterpret_cast<const int32_t*>(view.data())[2047], 5);
}

TEST_P(Arrays, WrapForeignMemoryAndReleaseItOnce) {
  Ints host = {1, 2};
  std::byte* data = BytesOf(host).data();
  int releases = 0;
  const auto release = [&] {
    ++releases;
    EXPECT_EQ(Get(Put(device(), {9})), Ints{9});  // No lock is held here.
  };
  if (!is_host()) {
    EXPECT_THAT(TensorControl::WrapForeign(device(), S32(2), data, release),
                FailsWith(Code::kFailedPrecondition, "its own memory"));
  }
  const Residency residency = is_host() ? Residency::kDevice : Residency::kHost;
  EXPECT_THAT(TensorControl::WrapForeign(device(), S32(1), data + 1, release, residency),
              FailsWith(Code::kInvalidArgument, "aligned"));
  ASSERT_OK_AND_ASSIGN(const TensorRef array,
                       TensorControl::WrapForeign(device(), S32(2), data, release, residency));
  EXPECT_EQ(array->UnsafeAddress().value(), data);
  EXPECT_EQ(Get(array), host);
  EXPECT_EQ(releases, 0);
  array->Delete();
  EXPECT_EQ(releases, 1);
}

TEST_P(Arrays, FourBitIntegersArePackedAndSoNeverShared) {
  std::vector<uint8_t> host = {0x1, 0xfe, 0x3};
  bool is_released = false;
  ASSERT_OK_AND_ASSIGN(const TensorRef array, TensorControl::WrapForeign(
                                                  device(), {ElementType::kS4, {3}},
                                                  reinterpret_cast<std::byte*>(host.data()),
                                                  [&] { is_released = true; }, Residency::kHost));
  EXPECT_TRUE(is_released);
  EXPECT_EQ(*array->UnsafeAddress().value(), std::byte{0xe1});
  EXPECT_THAT(array->AddExternalReference(), FailsWith(Code::kFailedPrecondition, "two elements"));
  ASSERT_OK_AND_ASSIGN(const TensorRef copy, array->CopyTo(device()));
  std::vector<uint8_t> reversed(3);
  EXPECT_OK(copy->CopyToHost(reinterpret_cast<std::byte*>(&reversed[2]), Dims{-1}).Await());
  EXPECT_EQ(reversed, (std::vector<uint8_t>{0x3, 0xe, 0x1}));
}

TEST_P(Arrays, TuplesNest) {
  const TensorRef leaf = Put(device(), {1});
  const TensorRef inner = TensorControl::Tuple(device(), {leaf}).value();
  const TensorRef outer = TensorControl::Tuple(device(), {Put(device(), {2}), inner}).value();
  EXPECT_THAT(TensorControl::Tuple(peer(), {leaf}), FailsWith(Code::kInvalidArgument, "element 0"));
  EXPECT_THAT(outer->UnsafeAddress(), FailsWith(Code::kInvalidArgument, "tuple"));
  const TensorRef copy = outer->CopyTo(peer()).value();
  outer->Delete();
  EXPECT_TRUE(leaf->IsDeleted());
  EXPECT_EQ(bytes_in_use(), 0);
  EXPECT_OK(copy->ready().Await());
  EXPECT_EQ(Get(copy->elements()[1]->elements()[0]), Ints{1});
}

TEST_P(Arrays, DeletingRacesSafelyWithReading) {
  for (int round = 0; round < 40; ++round) {
    const int count = round % 2 == 0 ? 8 : kLarge / 8;
    const TensorRef array = Put(device(), Ints(count, round));
    const std::jthread deleter([&] { array->Delete(); });
    Ints out(count);
    const absl::Status status = array->CopyToHost(BytesOf(out).data()).Await();
    EXPECT_EQ(out, Ints(count, status.ok() ? round : 0)) << status;
  }
}

}  // namespace
}  // namespace tilerun::test
