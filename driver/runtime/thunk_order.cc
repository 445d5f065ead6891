#include "driver/runtime/thunk_order.h"

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>
#include <utility>

#include "compiler/ir/builtins.h"
#include "compiler/ir/op_facts.h"

namespace tilerun::runtime {
namespace {

// For each byte, the thunk that wrote it last and those that have read it since.
class LastUsers {
 public:
  // Appends the earlier thunks that this access must follow.
  void Note(int thunk, const Access& access, std::vector<int>& earlier) {
    const Slice& slice = access.slice;
    const auto first = Split({slice.allocation, slice.offset});
    const auto end = Split({slice.allocation, slice.offset + slice.size});
    for (auto range = first; range != end; ++range) {
      Users& users = range->second;
      if (users.writer >= 0) earlier.push_back(users.writer);
      if (access.writes) {
        earlier.insert(earlier.end(), users.readers.begin(), users.readers.end());
      } else if (users.readers.empty() || users.readers.back() != thunk) {
        users.readers.push_back(thunk);
      }
    }
    if (!access.writes) return;
    ranges_.erase(std::next(first), end);
    first->second = {.writer = thunk};
  }

 private:
  using Address = std::pair<uint32_t, int64_t>;
  struct Users {
    int writer = -1;
    std::vector<int> readers;
  };
  using Ranges = std::map<Address, Users>;  // Each lasts until the next begins.

  Ranges::iterator Split(Address at) {
    const auto next = ranges_.upper_bound(at);
    return ranges_.try_emplace(next, at, std::prev(next)->second);
  }

  Ranges ranges_ = {{{0, 0}, {}}};
};

bool HasEffect(const ir::Op& op) {
  return ir::HasSideEffect(op) || ir::IsCollective(op.opcode) ||
         ir::FamilyOf(op) == ir::Family::kFeed || ir::FamilyOf(op) == ir::Family::kRunState;
}

}  // namespace

bool KeepsItsPlace(const Thunk& thunk) {
  return thunk.stream_id() != 0 || !thunk.awaited_streams().empty() ||
         (thunk.op() != nullptr && HasEffect(*thunk.op())) ||
         std::ranges::any_of(thunk.nested(),
                             [](const auto& nested) { return KeepsItsPlace(*nested); });
}

std::vector<Access> AllAccesses(const Thunk& thunk) {
  std::vector<Access> accesses = thunk.accesses();
  for (const std::unique_ptr<Thunk>& nested : thunk.nested()) {
    std::ranges::copy(AllAccesses(*nested), std::back_inserter(accesses));
  }
  return accesses;
}

Predecessors OrderByAccesses(ThunkList thunks) {
  Predecessors order(thunks.size());
  LastUsers last_users;
  for (int thunk = 0; thunk < std::ssize(thunks); ++thunk) {
    std::vector<int>& earlier = order[thunk];
    for (const Access& access : AllAccesses(*thunks[thunk]))
      last_users.Note(thunk, access, earlier);
    std::erase(earlier, thunk);
    std::ranges::sort(earlier);
    earlier.erase(std::unique(earlier.begin(), earlier.end()), earlier.end());
  }
  return order;
}

}  // namespace tilerun::runtime
