// A kernel: a nest of loops around a graph of scalar expressions. It stands between a fusion, which
// speaks of whole arrays, and LLVM IR, which speaks of vectors.
//
// Nodes say what to compute and never where. Each runs in the outermost loop that binds all the
// variables it depends on, and has one lane for each point in the lanes of those variables.
#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/functional/function_ref.h"
#include "base/arithmetic.h"
#include "compiler/ir/ir.h"
#include "compiler/loops/index.h"
#include "compiler/loops/scalar_op.h"

namespace tilerun::loops {

using VariableId = int32_t;
inline constexpr int kMaxVariables = 256;
using VariableSet = std::bitset<kMaxVariables>;

enum class NodeKind : uint8_t {
  // Atoms of an Index.
  kVariable,   // The variable numbered `immediate`.
  kQuotient,   // index / immediate; `index` is never negative.
  kRemainder,  // index % immediate, likewise.
  kClamp,      // `index`, held within [0, immediate].
  kStart,      // The integer operands[0], held within [0, immediate].

  // Values.
  kConstant,    // The bits in `immediate`.
  kIndexValue,  // `index` as an s32 or s64.
  kInRange,     // Whether `index` is within [0, immediate].
  kOwned,       // Whether it is in the part of that range that the running steps own.
  kLoad,        // The element at `index` of the buffer numbered `immediate`.
  kCompute,     // `op` on the operands.
  kReduce,      // Folds the nest numbered `immediate`. Operands: the inits, then the elements.
  kResult,      // The result numbered `immediate` of the kReduce or kScan in operands[0].
  kScan,        // The running fold along the innermost root loop. Operands as a kReduce's.
};

constexpr bool IsAtom(NodeKind kind) { return kind <= NodeKind::kStart; }

struct Node {
  NodeKind kind = NodeKind::kConstant;
  ElementType type = ElementType::kS64;
  absl::InlinedVector<NodeId, 3> operands;
  Index index;
  int64_t immediate = 0;
  ScalarOp op;

  bool operator==(const Node&) const = default;

  template <typename H>
  friend H AbslHashValue(H hash, const Node& node) {
    return H::combine(std::move(hash), node.kind, node.operands, node.index, node.immediate,
                      node.op);
  }
};

struct Variable {
  int64_t extent = 0;
  NodeId node = 0;
  bool may_use_lanes = true;  // False if its iterations must run one after another.
  bool may_use_threads = true;
  // Its iterations are first sifted by the condition of the root's stores, and only the rest run.
  bool is_sifted = false;

  // Chosen by Vectorize.
  int64_t lane_count = 1;  // Iterations that run at once, in lanes.
  bool unrolled = false;
  // If set, the iterations of each `count` lanes come as they do when two vectors of complex
  // numbers are parted within each `per_half` lanes, which is the cheap way to shuffle.
  struct {
    int count = 0;
    int per_half = 0;
  } paired_lanes;
  Dims cuts;  // Iterations at which a condition changes; the loop is split there.

  int64_t trips() const { return CeilDiv(extent, lane_count); }
};

// Elements of one load that are at most this far apart are read in one piece.
inline constexpr int64_t kMaxLoadGap = 4;

// A real element, or the real and the imaginary part of a complex one.
using Parts = absl::InlinedVector<NodeId, 2>;

struct Store {
  int buffer = 0;
  Index offset;
  Parts parts;  // They go side by side.
  // Only a scatter's store has one; where it fails, nothing changes. Such a store happens in each
  // iteration, in the order of the loops that threads may not share.
  std::optional<NodeId> condition;
  const ir::Block* combiner = nullptr;  // If not null, joins the parts to those that were there.
};

// Loops, outermost first. Their stores happen after all the loads of the same iteration.
struct Nest {
  std::vector<VariableId> variables;
  std::vector<Store> stores;
  // Of a kReduce or kScan; it outlives the kernel. Null adds products, which need not round. That,
  // or one with two arguments, folds each of several values apart.
  const ir::Block* combiner = nullptr;
};

struct Kernel {
  std::vector<Shape> buffers;  // The fusion's operands, then its results, in real types.
  Dims part_counts;            // By buffer: 2 if it holds complex numbers, else 1.
  int input_count = 0;
  // Each trip of the stepped loops is so many steps, which own equal parts of a kOwned's range.
  int64_t owner_count = 1;
  std::vector<Variable> variables;
  std::vector<Nest> nests;  // The root, then one for each kReduce.

  std::vector<Node> nodes;                // Each after those it uses, variables apart.
  std::vector<NodeId> live;               // Those that some store needs, in order.
  std::vector<VariableSet> dependencies;  // Of each node.

  // Chosen by Vectorize.
  std::vector<VariableId> lane_order;  // The variables in lanes; the last has adjacent lanes.
  int stepped_loops = 0;               // How many outer root loops threads may share.
  int64_t step_count = 1;              // Their trips and the owners, multiplied.
  double cycles = 0;                   // An estimate for one run on one thread.

  const Nest& root() const { return nests[0]; }

  // Visits the nodes that a node or a store uses directly.
  void ForEachUse(const Node& node, absl::FunctionRef<void(NodeId)> visit) const;
  static void ForEachUse(const Store& store, absl::FunctionRef<void(NodeId)> visit);

  VariableSet DependenciesOf(const Index& index) const;

  // For logs: "loops 512 4096/16, sums 8/8u" gives extents, lanes, and which loops are unrolled.
  std::string Describe() const;

  // Recomputes `live` and `dependencies`.
  void Analyze();

  // Whether a result may be given the memory of an operand: each element is read, if at all, in the
  // iteration that overwrites it.
  bool CanOverwrite(int operand, int result) const;
};

}  // namespace tilerun::loops
