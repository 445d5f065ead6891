#include "compiler/memory/pack_arena.h"

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

#include "base/aligned_bytes.h"
#include "base/arithmetic.h"
#include "compiler/ir/threshold.h"
#include "compiler/memory/heap.h"
#include "compiler/memory/timeline.h"

namespace tilerun::memory {
namespace {

using Life = Timeline::Life;

// Whether `next` can take over the memory of `previous`. Writing over an input that is read for the
// last time also keeps less in the cache.
bool CanFollow(const Plan& plan, const Timeline& timeline, BufferId previous, BufferId next) {
  const Life& life = timeline.life(previous);
  const int birth = timeline.life(next).first;
  return life.last < birth || (life.last == birth && life.first < birth &&
                               plan.buffers[previous].size == plan.buffers[next].size &&
                               CanOverwrite(*timeline.moments()[birth], previous, next));
}

constexpr ir::Threshold<int64_t> kLeastLodgedBytes(16 << 10);

// The memory of a result, for as long as nothing else is in it.
struct Vacancy {
  BufferId lodging;
  int64_t capacity;
  int deadline;
  Heap heap;
};

// Going back in time from a result's birth, gives its memory to one temporary of about its size
// after another. Returns the largest of the vacancies before those.
std::vector<Vacancy> LodgeInResults(Plan& plan, const Timeline& timeline) {
  constexpr size_t kMaxVacancies = 16;
  constexpr int kMaxTries = 32;
  std::set<std::tuple<int64_t, int, BufferId>, std::greater<>> homeless;  // Size, death, id.
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    const Buffer& buffer = plan.buffers[id];
    if (buffer.storage == Storage::kTemporary && buffer.size >= kLeastLodgedBytes &&
        timeline.life(id).first >= 0) {
      homeless.emplace(buffer.size, timeline.life(id).last, id);
    }
  }
  std::vector<Vacancy> vacancies;
  for (BufferId lodging = 0; lodging < std::ssize(plan.buffers); ++lodging) {
    if (plan.buffers[lodging].storage != Storage::kResult) continue;
    BufferId tenant = lodging;
    const auto largest_before_tenant = [&] {
      return homeless.lower_bound(
          {plan.buffers[lodging].size, timeline.life(tenant).first, std::ssize(plan.buffers)});
    };
    auto candidate = largest_before_tenant();
    for (int tries = 0; candidate != homeless.end() && tries < kMaxTries; ++tries) {
      if (2 * std::get<0>(*candidate) <= plan.buffers[lodging].size) break;
      if (!CanFollow(plan, timeline, std::get<2>(*candidate), tenant)) {
        ++candidate;
        continue;
      }
      tenant = std::get<2>(homeless.extract(candidate).value());
      plan.buffers[tenant].lodged_in = lodging;
      candidate = largest_before_tenant();
    }
    vacancies.push_back({lodging, plan.buffers[lodging].size, timeline.life(tenant).first});
  }
  std::ranges::stable_sort(vacancies, std::greater(), &Vacancy::capacity);
  vacancies.erase(vacancies.begin() + std::min(vacancies.size(), kMaxVacancies), vacancies.end());
  return vacancies;
}

}  // namespace

void PackArena(Plan& plan) {
  const auto room = [&](BufferId id) { return RoundUp(plan.buffers[id].size, kAlignment); };
  const Timeline timeline(plan);
  std::vector<Vacancy> places = LodgeInResults(plan, timeline);
  const Vacancy& arena = places.emplace_back(
      Vacancy{-1, std::numeric_limits<int64_t>::max(), std::numeric_limits<int>::max()});
  struct Changes {
    std::vector<BufferId> births;
    std::vector<BufferId> deaths;
  };
  std::vector<Changes> changes(timeline.moments().size());
  for (BufferId id = 0; id < std::ssize(plan.buffers); ++id) {
    const Life& life = timeline.life(id);
    if (plan.buffers[id].storage != Storage::kTemporary || plan.buffers[id].lodged_in >= 0 ||
        life.first < 0)
      continue;
    changes[life.first].births.push_back(id);
    changes[life.last].deaths.push_back(id);
  }

  const auto place_of = [&](BufferId id) -> Vacancy& {
    return *std::ranges::find(places, plan.buffers[id].lodged_in, &Vacancy::lodging);
  };
  for (auto& [births, deaths] : changes) {
    for (const BufferId born : births) {
      Buffer& buffer = plan.buffers[born];
      const int death = timeline.life(born).last;
      // Only a kernel overwrites its inputs, and a loop may have very many.
      const bool is_kernel = timeline.moments()[timeline.life(born).first]->dispatch != nullptr;
      const auto can_follow = [&](BufferId id) {
        return CanFollow(plan, timeline, id, born) && death < place_of(id).deadline;
      };
      const auto dying = is_kernel ? std::ranges::find_if(deaths, can_follow) : deaths.end();
      if (dying != deaths.end()) {
        buffer.lodged_in = plan.buffers[*dying].lodged_in;
        buffer.offset = plan.buffers[*dying].offset;
        deaths.erase(dying);
        continue;
      }
      Vacancy& place = *std::find_if(places.begin(), places.end() - 1, [&](const Vacancy& vacancy) {
        return buffer.size >= kLeastLodgedBytes && death < vacancy.deadline &&
               vacancy.heap.HasRoom(room(born), vacancy.capacity);
      });
      buffer.lodged_in = place.lodging;
      buffer.offset = place.heap.Take(room(born));
    }
    for (const BufferId id : deaths) place_of(id).heap.Give(plan.buffers[id].offset, room(id));
  }
  plan.arena_size = arena.heap.end();
}

}  // namespace tilerun::memory
