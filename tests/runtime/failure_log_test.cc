#include "driver/runtime/failure_log.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <string>

#include "driver/runtime/effectful_run.h"
#include "feeds/outfeed.h"

namespace tilerun::runtime {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

TEST(FailureLog, SeeingAFailureCoversOnlyTheRunsLaunchedByThen) {
  FailureLog log;
  const absl::Status error = absl::UnknownError("bad disk");
  const int64_t before = log.now();
  log.Note({.error = error, .launched_at = before});
  log.NoteSeen("UNKNOWN: bad disk, and more");
  log.Note({.error = error, .launched_at = before});
  EXPECT_THAT(log.TakeUnseen(), IsEmpty());
  log.Note({.error = error, .launched_at = log.now()});
  log.NoteSeen("something else");
  EXPECT_THAT(log.TakeUnseen(), ElementsAre(error));
}

TEST(FailureLog, SeeingAFailureCoversItsProgramsRunsLaunchedByThen) {
  FailureLog log;
  const int step = 1;
  const int other = 2;
  const int64_t before = log.now();
  log.Note({.error = absl::UnknownError("step 1"), .launched_at = before, .program = step});
  log.Note({.error = absl::UnknownError("step 2"), .launched_at = before, .program = step});
  log.Note({.error = absl::UnknownError("other"), .launched_at = before, .program = other});
  log.NoteSeen("step 1");
  log.Note({.error = absl::UnknownError("step 3"), .launched_at = before, .program = step});
  log.Note({.error = absl::UnknownError("step 4"), .launched_at = log.now(), .program = step});
  EXPECT_THAT(log.TakeUnseen(),
              ElementsAre(absl::UnknownError("other"), absl::UnknownError("step 4")));
}

TEST(FailureLog, TheRunsOfACallFailAsOne) {
  FailureLog log;
  const auto call = std::make_shared<int>();
  log.Note({.error = absl::UnknownError("mine"), .call = call});
  log.Note({.error = absl::UnknownError("my peer's"), .call = call});
  log.NoteSeen("my peer's");
  log.Note({.error = absl::UnknownError("a late peer's"), .call = call});
  EXPECT_THAT(log.TakeUnseen(), IsEmpty());
}

TEST(FailureLog, ACancelledRunCountsIfItHasEffectsAndNoExcuse) {
  const absl::Status error = absl::CancelledError("stopped");
  FailureLog log;
  log.Note({.error = error});
  EXPECT_THAT(log.TakeUnseen(), IsEmpty());

  using enum feeds::Excuse;
  for (const feeds::Excuse excuse : {kNone, kUserKnows, kNothingLost}) {
    FailureLog own_log;
    const auto feed = std::make_shared<feeds::Outfeed>("feed", feeds::OutfeedOptions());
    feed->set_excuse(excuse);
    EffectfulRun run({});
    run.Use(1, feed);
    own_log.Note({.error = error, .effects = &run});
    EXPECT_EQ(own_log.TakeUnseen().empty(), excuse != kNone);
    EXPECT_EQ(feed->failures().Take(/*even_if_seen=*/true).ok(), excuse == kNothingLost);
  }
}

TEST(FailureLog, KeepsTheFirstOfVeryMany) {
  FailureLog log;
  for (int i = 0; i < 1500; ++i) log.Note({.error = absl::UnknownError(std::to_string(i))});
  const auto unseen = log.TakeUnseen();
  EXPECT_LT(unseen.size(), 1500U);
  EXPECT_EQ(unseen.front(), absl::UnknownError("0"));
}

}  // namespace
}  // namespace tilerun::runtime
