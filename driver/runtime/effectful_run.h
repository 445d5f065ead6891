// The launched runs that must not be dropped, as they do more than compute results. Internal to
// driver/ and plugin/.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "driver/executor/event.h"
#include "feeds/registry.h"

namespace tilerun {
struct Lane;
namespace collectives {
struct Roster;
}  // namespace collectives
}  // namespace tilerun

namespace tilerun::runtime {

// Lists a run for as long as it lives. Any thread may call.
class EffectfulRun {
 public:
  struct Facts {
    int64_t number = 0;  // Counts the process's launches of such runs.
    std::string program;
    std::string device;
    std::shared_ptr<const collectives::Roster> roster;  // Null if the call has no other device.
    const Lane* lane = nullptr;
    int64_t thread = 0;      // The kernel's id of the one that launched it.
    bool is_nested = false;  // Launched by a thread that other runs wait for.
    bool has_unbounded_loop = false;
    bool has_lasting_effects = false;  // As ProgramEffects has these two.
    bool asks_has_next = false;
    std::vector<feeds::Handle> feeds;
  };

  // Of all devices, the oldest first.
  static std::vector<Facts> InFlight();

  // Sets the number.
  explicit EffectfulRun(Facts facts);
  ~EffectfulRun();
  EffectfulRun(const EffectfulRun&) = delete;
  EffectfulRun& operator=(const EffectfulRun&) = delete;

  // Notes that the run uses this feed, or is going to.
  void Use(feeds::Handle handle, const std::shared_ptr<feeds::Feed>& feed);
  // Notes that it may use any.
  void UseUnknownFeed();
  std::vector<std::shared_ptr<feeds::Feed>> used_feeds() const;

  // The ends of the earlier runs that this one must wait for, to use its feeds in the order of the
  // launches: those on other lanes of its device, and those of calls whose lists of devices overlap
  // with its own and differ.
  std::vector<Event> Predecessors() const;

 private:
  bool MustFollow(const EffectfulRun& earlier) const;

  // The list's lock guards all four.
  mutable Event ended_;  // Pending once another run waits for it.
  Facts facts_;
  std::vector<std::shared_ptr<feeds::Feed>> feeds_;
  bool uses_unknown_feed_ = false;
};

}  // namespace tilerun::runtime
