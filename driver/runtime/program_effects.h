// Internal to driver/.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/ir/ir.h"

namespace tilerun::runtime {

// What a program may do on the host besides computing its results.
struct ProgramEffects {
  static ProgramEffects Of(const ir::Block& main);

  bool any = false;
  // Some outlast the process's queues: a callback, a handler's call, or an update of a table.
  bool lasting = false;
  bool uses_feeds = false;
  bool asks_has_next = false;

  // Where the handles of its feeds come from, so that a run which fails before it reaches a feed
  // can still tell it. A handle that the program computes is not found.
  std::vector<size_t> feed_parameters;
  std::vector<size_t> feed_channels;
  bool computes_feed_handle = false;
};

}  // namespace tilerun::runtime
