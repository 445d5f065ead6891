#pragma once

#include <vector>

#include "compiler/memory/memory_graph.h"

namespace tilerun::memory {

// Picks, again and again, the ready node that leads to the least memory within `depth` nodes. It
// tries only a few at each step, so the time is linear in the size of the graph.
std::vector<int> LookAheadOrder(const MemoryGraph& graph, int depth);

}  // namespace tilerun::memory
