// What a profile says of each piece of a program's work, before anything is timed.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "compiler/ir/ir.h"
#include "driver/runtime/loaded_program.h"

namespace tilerun::cpu {

struct KernelFacts {
  std::string name;   // "dot_general", "fusion of tanh, reduce"
  std::string kind;   // Its thunk's, or "inline".
  std::string shape;  // Of its first result.
  // Of one call. A flop on 8 bytes counts twice, as a vector holds half as many.
  double flops = 0;
  double bytes = 0;
  double argument_bytes = 0;  // The part of those that is in the program's arguments and constants.
  // The lines of its ops, the dearest first, each with its share of the arithmetic.
  std::vector<std::pair<ir::Location, double>> lines;

  int parent = -1;  // The position of the thunk that it is nested or inline in.
  // For an inline kernel: the count that says how often it ran, and its modelled cycles.
  std::pair<int, int> counter = {-1, 0};
  double cycles = 0;

  bool is_inline() const { return counter.first >= 0; }
};

// One for each thunk, in the order of a Profile, and then the inline kernels.
std::vector<KernelFacts> DescribeKernels(const runtime::LoadedProgram& program);

}  // namespace tilerun::cpu
