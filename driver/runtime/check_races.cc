#include "driver/runtime/check_races.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace tilerun::runtime {
namespace {

// The thunks that have started on side streams, and may still be running.
using InFlight = std::vector<const Thunk*>;

void AddOnce(InFlight& in_flight, const Thunk* thunk) {
  if (std::ranges::count(in_flight, thunk) == 0) in_flight.push_back(thunk);
}

// The allocation in which one writes bytes that the other uses.
std::optional<uint32_t> FindClash(const std::vector<Access>& earlier,
                                  const std::vector<Access>& later) {
  for (const Access& first : earlier) {
    for (const Access& second : later) {
      if ((first.writes || second.writes) && first.slice.Overlaps(second.slice)) {
        return first.slice.allocation;
      }
    }
  }
  return std::nullopt;
}

absl::Status CheckPair(const Thunk& earlier, const Thunk& later) {
  if (earlier.stream_id() == later.stream_id()) return absl::OkStatus();
  const std::optional<uint32_t> clash = FindClash(earlier.accesses(), later.accesses());
  if (!clash) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s on stream %d races with %s on stream %d for allocation %d", earlier.Annotation(),
      earlier.stream_id(), later.Annotation(), later.stream_id(), *clash));
}

absl::Status CheckAgainst(const InFlight& in_flight, const Thunk& thunk) {
  for (const Thunk* earlier : in_flight) TILERUN_RETURN_IF_ERROR(CheckPair(*earlier, thunk));
  return absl::OkStatus();
}

absl::Status Follow(const Thunk& thunk, InFlight& in_flight) {
  std::erase_if(in_flight, [&](const Thunk* earlier) {
    return std::ranges::count(thunk.awaited_streams(), earlier->stream_id()) > 0;
  });
  if (thunk.stream_id() != 0) AddOnce(in_flight, &thunk);
  if (thunk.IsStraightLine()) {
    for (const auto& nested : thunk.nested()) TILERUN_RETURN_IF_ERROR(Follow(*nested, in_flight));
    return absl::OkStatus();
  }
  // The nested thunks may run in any order, any number of times: go round until nothing is new.
  for (size_t known = -1; std::exchange(known, in_flight.size()) != in_flight.size();) {
    TILERUN_RETURN_IF_ERROR(CheckAgainst(in_flight, thunk));
    // But a collective lasts only until its done half, which stands later in the same list.
    InFlight open;
    for (const auto& nested : thunk.nested()) {
      InFlight after = in_flight;
      for (const Thunk* started : std::exchange(open, {})) AddOnce(after, started);
      TILERUN_RETURN_IF_ERROR(Follow(*nested, after));
      for (const Thunk* started : after)
        AddOnce(started->NeedsThread() ? in_flight : open, started);
    }
    for (const Thunk* started : open) AddOnce(in_flight, started);
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckRaces(const Thunk& root) {
  InFlight in_flight;
  return Follow(root, in_flight);
}

absl::Status CheckOrder(ThunkList thunks, const Predecessors& order) {
  std::vector<std::vector<Access>> accesses;
  for (int later = 0; later < std::ssize(thunks); ++later) {
    accesses.push_back(AllAccesses(*thunks[later]));
    std::vector<bool> is_ahead(later + 1);
    is_ahead[later] = true;
    for (int earlier = later; earlier >= 0; --earlier) {
      if (is_ahead[earlier]) {
        for (const int before : order[earlier]) is_ahead[before] = true;
      } else if (const auto clash = FindClash(accesses[earlier], accesses[later])) {
        return absl::InternalError(absl::StrFormat("%s may race with %s for allocation %d",
                                                   thunks[earlier]->Annotation(),
                                                   thunks[later]->Annotation(), *clash));
      }
    }
  }
  return absl::OkStatus();
}

}  // namespace tilerun::runtime
