#include <algorithm>
#include <numeric>
#include <random>
#include <string>
#include <utility>

#include "compiler/compiler.h"
#include "compiler/ir/builder.h"
#include "driver/sharded/halo_exchange.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"
#include "tests/executor/every_device.h"

namespace tilerun::test {
namespace {

using Cut = ShardLayout::Cut;
using Padding = ShardLayout::Padding;
using ::testing::ElementsAre;

constexpr Code kInvalid = Code::kInvalidArgument;

absl::StatusOr<ShardLayout> Layout(Dims dims, const std::string& sharding, int devices,
                                   std::vector<Cut> cuts = {}) {
  return ShardLayout::Create({ElementType::kS32, std::move(dims)},
                             Sharding::Parse(sharding).value(), devices, std::move(cuts));
}

// 1, 2, 3, ...
Ints Counting(const ShardLayout& layout) {
  Ints values(layout.shape().element_count());
  std::iota(values.begin(), values.end(), 1);
  return values;
}

std::vector<Ints> ValuesOf(const std::vector<HostShard>& shards) {
  std::vector<Ints> all;
  for (const HostShard& shard : shards) {
    std::ranges::copy(shard.bytes, BytesOf(all.emplace_back(shard.shape.element_count())).begin());
  }
  return all;
}

std::vector<Ints> SplitCounting(const ShardLayout& layout, Padding padding) {
  Ints values = Counting(layout);
  return ValuesOf(layout.Split(BytesOf(values), padding).value());
}

ShardedTensor PutCounting(DeviceList devices, const ShardLayout& layout) {
  Ints values = Counting(layout);
  return ShardedTensor::FromHost(devices, layout, BytesOf(values)).value();
}

Ints Whole(const ShardedTensor& tensor) {
  Ints values(tensor.layout().shape().element_count());
  EXPECT_OK(tensor.ToHost(BytesOf(values)));
  return values;
}

TEST(ShardLayout, SplitsIntoUnevenAndEmptyShards) {
  const ShardLayout layout = Layout({5}, "{devices=[4]3,2,1,0}", 4).value();
  EXPECT_THAT(SplitCounting(layout, Padding::kNone),
              ElementsAre(Ints{}, Ints{5}, Ints{3, 4}, Ints{1, 2}));
  EXPECT_THAT(SplitCounting(layout, Padding::kZeros),
              ElementsAre(Ints{0, 0}, Ints{5, 0}, Ints{3, 4}, Ints{1, 2}));
}

TEST(ShardLayout, JoinsWhatItSplit) {
  const std::vector<ShardLayout> layouts = {
      *Layout({}, "{replicated}", 3),
      *Layout({}, "{maximal device=2}", 3),
      *Layout({2, 3}, "{maximal device=1}", 3),
      *Layout({0, 3}, "{devices=[2,2]<=[4]}", 4),
      *Layout({5, 3}, "{devices=[2,2,2]<=[2,4]T(1,0) last_tile_dim_replicate}", 8),
      *Layout({5, 7}, "{devices=[3,2]<=[6]}", 6, {{{0, 4, 1}}, {{2, 5}, 1, 2}})};
  for (const ShardLayout& layout : layouts) {
    for (const Padding padding : {Padding::kNone, Padding::kZeros}) {
      Ints values = Counting(layout);
      Ints joined(values.size());
      ASSERT_OK(layout.Join(layout.Split(BytesOf(values), padding).value(), BytesOf(joined)));
      EXPECT_EQ(joined, values) << layout.sharding().ToString();
    }
  }
}

TEST(ShardLayout, RefusesWhatDoesNotFit) {
  const std::string halves = "{devices=[2]<=[2]}";
  EXPECT_THAT(Layout({4}, halves, 3), FailsWith(kInvalid, "does not suit 3 devices"));
  EXPECT_THAT(Layout({4}, "{manual}", 2), FailsWith(kInvalid, "manual or unreduced"));
  EXPECT_THAT(Layout({4}, halves, 2, {{{5, -1}}}), FailsWith(kInvalid, "add up to 4"));
  EXPECT_THAT(Layout({4}, halves, 2, {{{3, 1}, 2}}), FailsWith(kInvalid, "from 0 to 1"));
  const ShardLayout layout = Layout({4}, halves, 2).value();
  Ints values(3);
  EXPECT_THAT(layout.Split(BytesOf(values), Padding::kNone), FailsWith(kInvalid, "16 bytes"));
  values.resize(4);
  std::vector<HostShard> shards = layout.Split(BytesOf(values), Padding::kNone).value();
  shards[1].bytes.pop_back();
  EXPECT_THAT(layout.Join(shards, BytesOf(values)), FailsWith(kInvalid, "shard 1 must be"));
}

class Sharded : public ::testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(, Sharded, ::testing::Values("tilecpu", "tilesim"));

TEST_P(Sharded, ACallTakesAndGivesShardedTensors) {
  const std::string rows = "{devices=[4,1]<=[4]}";
  const std::string columns = "{devices=[1,4]<=[4]}";
  ir::Module module = {.donations = {{}},
                       .parameter_memory_kinds = {""},
                       .result_memory_kinds = {""},
                       .partition_count = 4,
                       .parameter_shardings = {rows},
                       .result_shardings = {columns}};
  ir::Value* x = module.main.AddArgument({ElementType::kS32, {4, 4}});
  module.main.results = {ir::Builder(module.main).Binary(ir::Opcode::kAdd, x, x)};
  const auto program =
      cpu::Load(compiler::Compile(std::move(module), {}, cpu::CpuTarget()).value()).value();

  const auto devices = Open(GetParam(), 4);
  const std::vector arguments = {PutCounting(devices, *Layout({4, 4}, rows, 4))};
  const std::vector layouts = {*Layout({4, 4}, columns, 4)};
  ASSERT_OK_AND_ASSIGN(const auto results, LaunchSharded(*program, devices, arguments, layouts));
  Ints doubled = Counting(layouts[0]);
  for (int32_t& value : doubled) value *= 2;
  EXPECT_EQ(Whole(results[0]), doubled);

  const std::vector reversed = {PutCounting(devices, *Layout({4, 4}, "{devices=[4,1]3,2,1,0}", 4))};
  EXPECT_THAT(LaunchSharded(*program, devices, reversed, layouts),
              FailsWith(kInvalid, "argument 0: its sharding is"));
  EXPECT_THAT(LaunchSharded(*program, devices, arguments, {}), FailsWith(kInvalid, "1 results"));
}

TEST_P(Sharded, AHaloIsRefreshedAfterAnUpdateInPlace) {
  const auto devices = Open(GetParam(), 2);
  const ShardLayout layout = *Layout({5}, "{devices=[2]<=[2]}", 2, {{{2, 3}, 1, 1}});
  ASSERT_OK_AND_ASSIGN(const HaloExchange exchange, HaloExchange::Compile(layout));
  ShardedTensor tensor = PutCounting(devices, layout);
  ASSERT_OK(exchange.UpdateHalo(tensor));
  EXPECT_THAT(ValuesOf(*tensor.ShardsToHost()),
              ElementsAre(Ints{0, 1, 2, 3, 0}, Ints{2, 3, 4, 5, 0}));

  tensor =
      *ShardedTensor::FromShards(layout, {Put(*devices[0], {7, 1, 9, 3, 0}), tensor.shards()[1]});
  const int64_t before = devices[1]->link_stats().bytes_from_peers;
  ASSERT_OK(exchange.UpdateHalo(tensor));
  EXPECT_THAT(ValuesOf(*tensor.ShardsToHost()),
              ElementsAre(Ints{7, 1, 9, 3, 0}, Ints{9, 3, 4, 5, 0}));
  EXPECT_EQ(devices[1]->link_stats().bytes_from_peers - before,
            devices[1]->description().is_host ? 0 : 4);

  ShardedTensor other = PutCounting(devices, *Layout({5}, "{replicated}", 2));
  EXPECT_THAT(exchange.UpdateHalo(other), FailsWith(kInvalid, "another layout"));
}

// The index in the array of a position in a shard, or -1 for padding and outer halos.
int64_t IndexAt(const ShardLayout& layout, int64_t device, size_t dim, int64_t position) {
  const Cut& cut = layout.cuts()[dim];
  const Sharding::Box box = layout.BoxOf(device);
  const int64_t size = layout.shape().dims[dim];
  const int64_t index = box.start[dim] + position - cut.low_halo;
  if (index >= box.limit[dim] + cut.high_halo) return -1;
  if (cut.periodic) return (index + size) % size;
  return index >= 0 && index < size ? index : -1;
}

TEST_P(Sharded, HalosHoldTheNeighboursBordersAndCorners) {
  const auto devices = Open(GetParam(), 6);
  const std::vector<std::pair<std::string, Dims>> shardings = {
      {"{devices=[3,2]4,0,5,1,3,2}", {3, 2}},
      {"{devices=[1,3,2]<=[2,3]T(1,0) last_tile_dim_replicate}", {1, 3}}};
  for (unsigned seed = 0; seed < 12; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
    const auto& [sharding, tiles] = shardings[seed % 2];
    Dims dims;
    std::vector<Cut> cuts;
    for (const int64_t count : tiles) {
      Dims sizes(count);
      for (int64_t& size : sizes) size = 2 + below(3);
      dims.push_back(std::reduce(sizes.begin(), sizes.end()));
      cuts.push_back({sizes, below(3), below(3), below(2) == 1});
    }
    const ShardLayout layout = *Layout(dims, sharding, 6, cuts);
    ShardedTensor tensor = PutCounting(devices, layout);
    ASSERT_OK(HaloExchange::Compile(layout).value().UpdateHalo(tensor));

    const Dims& shard = layout.shard_shape().dims;
    std::vector<Ints> expected(6);
    for (int device = 0; device < 6; ++device) {
      for (int64_t i = 0; i < Product(shard); ++i) {
        const int64_t row = IndexAt(layout, device, 0, i / shard[1]);
        const int64_t column = IndexAt(layout, device, 1, i % shard[1]);
        const int64_t value = row < 0 || column < 0 ? 0 : row * dims[1] + column + 1;
        expected[device].push_back(static_cast<int32_t>(value));
      }
    }
    EXPECT_EQ(ValuesOf(*tensor.ShardsToHost()), expected) << "seed " << seed;
    EXPECT_EQ(Whole(tensor), Counting(layout)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace tilerun::test
