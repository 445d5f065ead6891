#include "driver/runtime/effectful_run.h"

#include <algorithm>
#include <mutex>
#include <utility>

#include "driver/collectives/team.h"

namespace tilerun::runtime {
namespace {

struct List {
  std::mutex mutex;
  int64_t launches = 0;
  std::vector<const EffectfulRun*> runs;
};

// Never destroyed, as programs may run while the process exits.
List& TheList() {
  static auto* const list = new List;
  return *list;
}

bool HasDevice(const EffectfulRun::Facts& call, const std::string& name) {
  if (call.roster == nullptr) return call.device == name;
  return std::ranges::count(call.roster->devices, name, &collectives::Roster::Device::name) > 0;
}

bool OverlapAndDiffer(const EffectfulRun::Facts& first, const EffectfulRun::Facts& second) {
  if (first.roster == second.roster) return false;
  if (first.roster == nullptr) return HasDevice(second, first.device);
  if (second.roster == nullptr) return HasDevice(first, second.device);
  constexpr auto kName = &collectives::Roster::Device::name;
  const auto& devices = first.roster->devices;
  return !std::ranges::equal(devices, second.roster->devices, {}, kName, kName) &&
         std::ranges::any_of(
             devices, [&](const std::string& name) { return HasDevice(second, name); }, kName);
}

}  // namespace

std::vector<EffectfulRun::Facts> EffectfulRun::InFlight() {
  List& list = TheList();
  const std::scoped_lock lock(list.mutex);
  std::vector<Facts> facts;
  facts.reserve(list.runs.size());
  for (const EffectfulRun* run : list.runs) facts.push_back(run->facts_);
  return facts;
}

EffectfulRun::EffectfulRun(Facts facts) : facts_(std::move(facts)) {
  List& list = TheList();
  const std::scoped_lock lock(list.mutex);
  facts_.number = ++list.launches;
  list.runs.push_back(this);
}

EffectfulRun::~EffectfulRun() {
  List& list = TheList();
  std::unique_lock lock(list.mutex);
  std::erase(list.runs, this);
  lock.unlock();
  ended_.Set(absl::OkStatus());
}

void EffectfulRun::Use(feeds::Handle handle, const std::shared_ptr<feeds::Feed>& feed) {
  const std::scoped_lock lock(TheList().mutex);
  if (std::ranges::count(feeds_, feed) > 0) return;
  feeds_.push_back(feed);
  facts_.feeds.push_back(handle);
}

void EffectfulRun::UseUnknownFeed() {
  const std::scoped_lock lock(TheList().mutex);
  uses_unknown_feed_ = true;
}

std::vector<std::shared_ptr<feeds::Feed>> EffectfulRun::used_feeds() const {
  const std::scoped_lock lock(TheList().mutex);
  return feeds_;
}

bool EffectfulRun::MustFollow(const EffectfulRun& earlier) const {
  if (earlier.facts_.is_nested || earlier.facts_.lane == facts_.lane) return false;
  const bool share = std::ranges::find_first_of(feeds_, earlier.feeds_) != feeds_.end();
  if (earlier.facts_.device != facts_.device) {
    return share && OverlapAndDiffer(earlier.facts_, facts_);
  }
  return share || earlier.uses_unknown_feed_ || (uses_unknown_feed_ && !earlier.feeds_.empty());
}

std::vector<Event> EffectfulRun::Predecessors() const {
  std::vector<Event> ends;
  List& list = TheList();
  const std::scoped_lock lock(list.mutex);
  if (facts_.is_nested || (feeds_.empty() && !uses_unknown_feed_)) return ends;
  for (const EffectfulRun* earlier : list.runs) {
    if (earlier == this) break;
    if (!MustFollow(*earlier)) continue;
    if (earlier->ended_ == Event()) earlier->ended_ = Event::Pending();
    ends.push_back(earlier->ended_);
  }
  return ends;
}

}  // namespace tilerun::runtime
