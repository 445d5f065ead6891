#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/memory/plan.h"

namespace tilerun::codegen {

// How one while step becomes a function: what its own code does, and what it calls back for.
struct LoopPlan {
  struct Counter {
    const ir::Op* op;
    int branch;
  };

  // The step and the buffers must outlive the plan.
  LoopPlan(const memory::Step& loop, const std::vector<memory::Buffer>& buffers);

  const memory::Step& loop;
  const std::vector<memory::Buffer>& buffers;

  std::vector<const memory::Step*> callees;
  std::vector<Counter> counters;

  // Small kernels that stay functions of their own, as LLVM's time grows faster than a function's
  // size. The loop's code calls them by name, and whoever collects the functions gives the names.
  std::vector<const memory::Step*> outlined;
  std::map<const memory::Step*, std::string> symbols;

  // Small buffers that only the function's own code touches. They live on its stack, and so mostly
  // in registers: loaded before the loop if they have a value then, stored after it if carried.
  std::set<memory::BufferId> locals;
  std::set<memory::BufferId> in_lanes;  // Those that an inline kernel with vectors touches.

  // The memory that the function's own code reads, and writes.
  std::set<memory::BufferId> reads;
  std::set<memory::BufferId> writes;

  // Where each of those is. Whoever gives out the allocations fills this in.
  struct Place {
    int allocation = 0;
    int64_t offset = 0;
  };
  std::map<memory::BufferId, Place> places;

  double inline_nodes = 0;  // A measure of its code.
};

}  // namespace tilerun::codegen
