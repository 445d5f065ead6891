#include <array>

#include "base/shape.h"
#include "base/strided_copy.h"
#include "tests/status_matchers.h"

namespace tilerun {
namespace {

using test::FailsWith;

TEST(Shape, RefusesSizesThatOverflowEvenWhenEmpty) {
  const Shape shape = {ElementType::kF32, {0, int64_t{1} << 40, int64_t{1} << 40}};
  EXPECT_THAT(shape.Validate(), FailsWith(absl::StatusCode::kResourceExhausted, "limit"));
}

TEST(Status, ABrokenInvariantBecomesAnError) {
  const absl::Status status = CatchAll([]() -> absl::Status { TILERUN_UNREACHABLE("no way"); });
  EXPECT_THAT(status, FailsWith(absl::StatusCode::kInternal, "no way"));
}

TEST(StridedCopy, TransposesAndReverses) {
  const std::array<int16_t, 6> source = {1, 2, 3, 4, 5, 6};
  std::array<int16_t, 6> copy = {};
  StridedCopy(Dims{3, 2}, 2, reinterpret_cast<const std::byte*>(&source[2]), Dims{-2, 6},
              reinterpret_cast<std::byte*>(copy.data()), Dims{4, 2});
  EXPECT_THAT(copy, testing::ElementsAre(3, 6, 2, 5, 1, 4));
}

}  // namespace
}  // namespace tilerun
