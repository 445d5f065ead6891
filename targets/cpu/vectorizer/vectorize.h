#pragma once

#include "compiler/loops/kernel.h"
#include "targets/cpu/machine.h"

namespace tilerun::vectorizer {

using loops::Index;
using loops::Kernel;
using loops::kMaxLoadGap;
using loops::Nest;
using loops::Node;
using loops::NodeId;
using loops::NodeKind;
using loops::Store;
using loops::Variable;
using loops::VariableId;
using loops::VariableSet;

// The most elements that are worth a register each.
inline constexpr int64_t kMaxScalarPoints = 32;

// The cost of the dearest op that is worth repeating for each of those.
inline int DearestScalarOp() { return loops::ScalarOp{ir::Opcode::kSqrt}.Cost(); }

// How a program uses a kernel.
struct Usage {
  double repeats = 1;  // In one run, at a guess. The more, the more code the kernel is worth.
  // The code around it takes arrays of up to this size apart, element by element.
  int64_t scalar_points = 0;
};

// Decides how a kernel runs: the order of its loops, which iterations share a vector, what is
// unrolled or split, and how threads divide it. The choice follows from the arguments alone, never
// from the number of threads.
void Vectorize(Kernel& kernel, const CpuMachine& machine, Usage usage);

// Into how many parts work of this length is worth dividing among threads.
int64_t TasksFor(double cycles);

}  // namespace tilerun::vectorizer
