#include "compiler/memory/spread_arena.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "tests/compiler/stages.h"

namespace tilerun::test {
namespace {

// The arena's size before and after, in arrays, for `count` sorts that are each reduced at once.
// Each is of the last one's array if `chained`.
std::pair<int64_t, int64_t> ArraysInArena(int count, int64_t elements, bool chained) {
  std::string text =
      absl::Substitute("func.func @main(%x: tensor<$0xui32>, %init: tensor<ui32>) {\n", elements);
  std::string results;
  for (int i = 0; i < count; ++i) {
    absl::SubstituteAndAppend(
        &text,
        "%s$0 = stablehlo.custom_call @tilerun.sort($1) {dimension = 0, key_count = 1} : "
        "tensor<$2xui32>\n"
        "%r$0 = \"stablehlo.reduce\"(%s$0, %init) $3 {dimensions = [0]} : tensor<ui32>\n",
        i, chained && i > 0 ? absl::StrCat("%s", i - 1) : "%x", elements,
        Combiner("maximum", "ui32"));
    absl::StrAppend(&results, i > 0 ? ", %r" : "%r", i);
  }
  const ir::Block main = Parsed(absl::StrCat(text, "func.return ", results, " }"));
  memory::Plan plan = PlanOf(main);
  const int64_t before = plan.arena_size;
  memory::SpreadArena(plan);
  return {before / (4 * elements), plan.arena_size / (4 * elements)};
}

using Sizes = std::pair<int64_t, int64_t>;

TEST(SpreadArena, IndependentLongStepsGetPlacesOfTheirOwn) {
  EXPECT_EQ(ArraysInArena(4, 1 << 16, /*chained=*/false), Sizes(1, 4));
}

TEST(SpreadArena, KeepsToItsBudget) {
  EXPECT_EQ(ArraysInArena(8, 1 << 20, /*chained=*/false), Sizes(1, 3));
  EXPECT_EQ(ArraysInArena(8, 1 << 24, /*chained=*/false), Sizes(1, 1));
}

TEST(SpreadArena, ShortStepsAndChainsGoOnSharing) {
  EXPECT_EQ(ArraysInArena(4, 16, /*chained=*/false), Sizes(1, 1));
  const auto [before, after] = ArraysInArena(6, 1 << 16, /*chained=*/true);
  EXPECT_EQ(after, before);
}

}  // namespace
}  // namespace tilerun::test
