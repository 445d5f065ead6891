#include "base/tasks/topology.h"

#include <hwloc.h>
#include <sched.h>

#include <algorithm>
#include <map>
#include <memory>
#include <tuple>

namespace tilerun::tasks {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;

// Of this machine if `machine` is null. Null if that fails.
Topology Load(const char* machine) {
  hwloc_topology_t raw = nullptr;
  if (hwloc_topology_init(&raw) != 0) return {nullptr, hwloc_topology_destroy};
  Topology topology(raw, hwloc_topology_destroy);
  // The less it reads, the sooner a process starts. Its x86 part would visit every CPU.
  hwloc_topology_set_all_types_filter(raw, HWLOC_TYPE_FILTER_KEEP_NONE);
  for (const hwloc_obj_type_t type : {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_CORE}) {
    hwloc_topology_set_type_filter(raw, type, HWLOC_TYPE_FILTER_KEEP_ALL);
  }
  hwloc_topology_set_type_filter(raw, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  hwloc_topology_set_components(raw, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  hwloc_topology_set_flags(raw, HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                                    HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
  if ((machine != nullptr && hwloc_topology_set_synthetic(raw, machine) != 0) ||
      hwloc_topology_load(raw) != 0) {
    topology.reset();
  }
  return topology;
}

// The smallest part of the machine around a CPU that is more than its core: a last cache, a node of
// memory or a package.
const hwloc_obj* NeighbourhoodOf(const hwloc_obj* cpu) {
  const hwloc_obj* around = cpu->parent;
  return around->type == HWLOC_OBJ_CORE ? around->parent : around;
}

struct Cpu {
  int sibling = 0;  // How many usable CPUs of its core come before it.
  int cache = 0;
  int number = 0;
};

std::vector<Cpu> ListCpus(hwloc_topology* topology, const std::vector<int>& usable) {
  std::vector<Cpu> cpus;
  std::map<const hwloc_obj*, int> caches;
  std::map<const hwloc_obj*, int> siblings;
  for (hwloc_obj* cpu = nullptr;
       (cpu = hwloc_get_next_obj_by_type(topology, HWLOC_OBJ_PU, cpu)) != nullptr;) {
    const int number = static_cast<int>(cpu->os_index);
    if (std::ranges::count(usable, number) == 0) continue;
    const int cache = caches.try_emplace(NeighbourhoodOf(cpu), caches.size()).first->second;
    const int sibling = cpu->parent->type == HWLOC_OBJ_CORE ? siblings[cpu->parent]++ : 0;
    cpus.push_back({sibling, cache, number});
  }
  return cpus;
}

}  // namespace

std::vector<Seat> SeatsOn(const char* machine, const std::vector<int>& usable_cpus, int own_cpu,
                          int count) {
  std::vector<Seat> seats(count);
  // Two CPUs leave nothing to choose.
  const Topology topology = usable_cpus.size() > 2 ? Load(machine) : Topology(nullptr, nullptr);
  if (topology == nullptr) return seats;
  std::vector<Cpu> cpus = ListCpus(topology.get(), usable_cpus);
  // With fewer threads than cores, as under a quota, the system knows better which cores are free.
  if (cpus.empty() || count < std::ranges::count(cpus, 0, &Cpu::sibling)) return seats;
  const int cache_count = std::ranges::max(cpus, {}, &Cpu::cache).cache + 1;
  if (cache_count == 1) return seats;

  const auto own = std::ranges::find(cpus, own_cpu, &Cpu::number);
  const int own_cache = own == cpus.end() ? 0 : own->cache;
  std::vector<Seat> by_cache(cache_count);
  for (Cpu& cpu : cpus) {
    cpu.cache = (cpu.cache - own_cache + cache_count) % cache_count;
    by_cache[cpu.cache].cache = cpu.cache;
    by_cache[cpu.cache].cpus.push_back(cpu.number);
  }
  std::ranges::sort(cpus, {}, [](const Cpu& cpu) { return std::tuple(cpu.sibling, cpu.cache); });
  for (int seat = 0; seat < count; ++seat) seats[seat] = by_cache[cpus[seat % cpus.size()].cache];
  return seats;
}

std::vector<Seat> SeatsOnThisMachine(int count) {
  std::vector<int> usable;
  if (cpu_set_t mask; sched_getaffinity(0, sizeof(mask), &mask) == 0) {
    for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
      if (CPU_ISSET(cpu, &mask)) usable.push_back(cpu);
    }
  }
  return SeatsOn(nullptr, usable, sched_getcpu(), count);
}

void MoveThisThreadTo(const Seat& seat) {
  if (seat.cpus.empty()) return;
  cpu_set_t mask;
  CPU_ZERO(&mask);
  for (const int cpu : seat.cpus) CPU_SET(cpu, &mask);
  sched_setaffinity(0, sizeof(mask), &mask);
}

}  // namespace tilerun::tasks
