#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/ir/dims.h"
#include "config/chips.h"
#include "config/options.h"
#include "targets/sim/plan/ladder.h"
#include "targets/sim/plan/plan_tiles.h"
#include "targets/sim/plan/product_planner.h"
#include "targets/sim/plan/saturating.h"
#include "targets/sim/plan/tally.h"
#include "targets/sim/plan/tile_loads.h"
#include "tests/status_matchers.h"

namespace tilerun::tiles {
namespace {

using ir::Attr;
using ir::Opcode;
using testing::ElementsAre;

class Tiles : public testing::Test {
 protected:
  config::Chip chip = *config::LoadChip("mk2");
  config::Sim sim = config::WithDefaults({}).sim();
  ir::Module module = {.name = "f"};

  absl::StatusOr<proto::TilePlan> Plan(std::span<const ir::Location> locations = {}) {
    module.donations.resize(module.main.arguments.size());
    return PlanTiles(module.main, module, locations, chip, {});
  }

  CollectiveCost Collective(Opcode opcode, int64_t elements, ir::Attributes attributes) {
    ir::Value* x = module.main.AddArgument({ElementType::kF32, {elements}});
    const ir::Value* y =
        ir::Builder(module.main).CreateOne(opcode, {x}, x->shape, std::move(attributes));
    return CostOnLadder(*y->producer, 8, Machine(chip, sim));
  }

  int64_t PermuteCycles(Dims pairs, int64_t elements = 0) {
    return Collective(Opcode::kCollectivePermute, elements,
                      {{Attr::kSourceTargetPairs, std::move(pairs)}})
        .cycles;
  }
};

TEST_F(Tiles, LoadsMatchAPlainSumForEachTile) {
  std::mt19937_64 random(1);
  for (const int tiles : {1, 2, 7, 16}) {
    chip.set_tiles(tiles);
    const Machine machine(chip, sim);
    TileLoads loads(tiles);
    std::vector<Placement> alive;
    for (int change = 0; change < 200; ++change) {
      if (alive.empty() || random() % 3 > 0) {
        const auto bytes = static_cast<int64_t>(random() % 3000);
        loads.Add(alive.emplace_back(
            Placement{static_cast<int64_t>(random() % tiles), machine.SpreadOf(bytes), bytes}));
      } else {
        loads.Remove(alive.front());
        alive.erase(alive.begin());
      }
      std::vector<double> expected(tiles);
      double total = 0;
      for (const Placement& placement : alive) {
        for (int t = 0; t < tiles; ++t) expected[t] += Real(placement.BytesOn(t, tiles));
      }
      for (const double load : expected) total += load;
      ASSERT_EQ(loads.ByTile(), expected);
      ASSERT_EQ(loads.fullest(), std::ranges::max(expected));
      ASSERT_EQ(loads.total(), total);
    }
  }
}

TEST_F(Tiles, ProductsKeepTheirBudgetAndNeverBeatThePeak) {
  std::mt19937_64 random(2);
  const auto size = [&](int bits) {
    return static_cast<int64_t>(1 + random() % (1U << random() % bits));
  };
  const Machine machine(chip, sim);
  ProductPlanner planner(machine);
  for (int trial = 0; trial < 300; ++trial) {
    const MatrixProduct product = {size(12), size(16), size(16), size(16)};
    const int64_t budget = 100 + size(20);
    const ProductPlan& plan = planner.Plan(product, budget);
    SCOPED_TRACE(trial);
    EXPECT_LE(plan.buffer_bytes, budget);
    EXPECT_LE(plan.over_tiles.count(), chip.tiles());
    EXPECT_GT(plan.phases.compute * 16 * Real(plan.over_tiles.count()),
              Real(product.groups * product.rows * product.inner * product.columns));
  }
}

TEST_F(Tiles, RealCountsReplaceAssumedOnes) {
  const Shape pred = {ElementType::kPred, {}};
  ir::Op* loop =
      ir::Builder(module.main).Create(Opcode::kWhile, {module.main.AddArgument(pred)}, {{pred}});
  loop->regions.resize(2);
  for (ir::Block& region : loop->regions) {
    region.results = {ir::Builder(region).Unary(Opcode::kNot, region.AddArgument(pred))};
  }
  module.main.results = {loop->result()};
  ASSERT_OK_AND_ASSIGN(proto::TilePlan plan, Plan());
  loop->id = 7;
  BindRegions(module.main, plan);

  ASSERT_TRUE(NeedsCounts(plan));
  EXPECT_THAT(TallyRun(plan).step_runs, ElementsAre(1, 2, 1, 1));  // while, not, not, return
  EXPECT_THAT(TallyRun(plan, {{{7, 0, 40}}}).step_runs, ElementsAre(1, 41, 40, 1));
  EXPECT_EQ(Total(TallyRun(plan, {{{7, 0, kMaxCount}}}).cycles), kMaxCount);
}

TEST_F(Tiles, ARefusalCarriesThePlan) {
  const std::vector<ir::Location> locations = {
      nullptr, std::make_shared<ir::SourceLocation>(ir::SourceLocation{"a.py", 3, 4, "neg", 1})};
  ir::Value* x = module.main.AddArgument({ElementType::kU8, {kMaxArrayBytes}});
  module.main.results = {ir::Builder(module.main, locations[1]).Unary(Opcode::kNegate, x)};
  const absl::Status status = Plan(locations).status();
  EXPECT_THAT(status, test::FailsWith(absl::StatusCode::kResourceExhausted, "negate at a.py:3:4"));

  const proto::TilePlan plan = AttachedPlan(status).value_or(proto::TilePlan());
  EXPECT_EQ(plan.memory().peak_bytes(), 2 * kMaxArrayBytes);
  EXPECT_THAT(plan.refusal(), testing::HasSubstr("negate"));
  EXPECT_THAT(plan.SerializeAsString(), testing::Not(testing::HasSubstr("a.py")));
}

TEST_F(Tiles, EachHopOnTheLadderCosts) {
  const int64_t direct = PermuteCycles({0, 1});
  const double hop = 160e-9 * 1.325e9;
  EXPECT_NEAR(Real(PermuteCycles({1, 2}) - direct), hop, 1);
  EXPECT_NEAR(Real(PermuteCycles({7, 0}) - direct), 3 * hop, 1);

  const Dims chain = {0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 6, 7};
  sim.set_order(config::Sim::SNAKE);
  EXPECT_EQ(PermuteCycles(chain), direct);
  EXPECT_GT(PermuteCycles({7, 0}), direct);
  sim.set_order(config::Sim::HOOF);
  EXPECT_EQ(PermuteCycles(ir::Join(chain, {7, 0})), direct);
}

TEST_F(Tiles, MessagesShareALink) {
  const int64_t elements = 1 << 24;
  const double alone = Real(PermuteCycles({0, 2}, elements));
  EXPECT_NEAR(alone, 4 * elements / (2 * 13.6e9) * 1.325e9, alone / 100);
  EXPECT_NEAR(Real(PermuteCycles({0, 4, 2, 6}, elements)), 2 * alone, alone / 100);
}

TEST_F(Tiles, CollectivesSendWhatARingWould) {
  const ir::Attributes fours = {{Attr::kReplicaGroups, ir::Sequence(8)}, {Attr::kGroupSize, 4}};
  EXPECT_EQ(Collective(Opcode::kAllGather, 100, fours).sent_bytes, 1200);
  EXPECT_EQ(Collective(Opcode::kReduceScatter, 100, fours).sent_bytes, 300);
  EXPECT_EQ(Collective(Opcode::kAllReduce, 100, fours).sent_bytes, 600);
  EXPECT_EQ(Collective(Opcode::kAllToAll, 100, fours).sent_bytes, 300);
  EXPECT_EQ(Collective(Opcode::kCollectiveBroadcast, 100, fours).sent_bytes, 400);
}

}  // namespace
}  // namespace tilerun::tiles
