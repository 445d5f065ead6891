// Where the compute threads run.
#pragma once

#include <vector>

namespace tilerun::tasks {

// The place of one thread.
struct Seat {
  bool operator==(const Seat&) const = default;

  int cache = 0;          // Seats with one number share their last cache and their memory.
  std::vector<int> cpus;  // Those behind that cache. If empty, the system chooses among all.
};

// Seats on the CPUs that this thread may use: one for each physical core, cache by cache and
// starting with this thread's, and then their siblings. Where the machine is unknown, has one cache
// or has more cores than there are threads, the system chooses.
std::vector<Seat> SeatsOnThisMachine(int count);

// The same on a machine in hwloc's synthetic form, such as "package:2 l3:2 core:4 pu:2".
std::vector<Seat> SeatsOn(const char* machine, const std::vector<int>& usable_cpus, int own_cpu,
                          int count);

// If the system refuses, the thread stays where it may be.
void MoveThisThreadTo(const Seat& seat);

}  // namespace tilerun::tasks
