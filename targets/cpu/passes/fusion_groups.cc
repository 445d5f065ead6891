#include "targets/cpu/passes/fusion_groups.h"

#include <algorithm>
#include <limits>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/hash/hash.h"
#include "compiler/ir/bitcasts.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/lower.h"
#include "compiler/loops/scatter_plan.h"
#include "compiler/memory/in_place.h"
#include "compiler/passes/free_ops.h"
#include "targets/cpu/engines.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Elements;
using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr int kNever = std::numeric_limits<int>::max();

// LLVM's time grows faster than a kernel's size.
constexpr ir::Threshold<size_t> kMaxOpsInGroup(320, /*least=*/24);
constexpr int kMaxReductionsInGroup = 8;
constexpr size_t kMaxResultsInGroup = 8;
// How many copies of an op's code may be made, and how long a chain of such ops may be.
constexpr size_t kMaxCopies = 4;
constexpr int kMaxCopiedChain = 4;
// Free ops are copied for every user, and lowered by recursion, so a chain of them must end too.
constexpr int kMaxFreeChain = 32;
// A reduction of more elements needs a kernel that threads can share.
constexpr ir::Threshold<double> kSerialElements(16 << 10);
constexpr ir::Threshold<double> kParallelResults(32, /*least=*/4);
constexpr ir::Threshold<double> kShortReduction(16, /*least=*/2);
constexpr int64_t kLeastVectorWindow = 4;
// A scatter of narrower windows takes one update at a time. Work for that many is quicker before
// it, in vectors, unless each takes so few ops that storing the result would cost as much. That is
// more where the result would not stay in the cache.
constexpr ir::Threshold<double> kLeastVectorUpdates(8);
constexpr int kMostScalarOps = 3;
constexpr int kMostScalarOpsBeyondCache = 6;
// One that has single elements works in vectors, but may have few threads for it.
constexpr int kMostOpsOnFewThreads = 24;
constexpr int kOpsInGather = 3;  // It clamps its index.

// One way in which a group reads a value.
struct Use {
  int group = 0;
  size_t path = 0;         // A hash of the ops between the root and the value that change indices.
  double reads = 0;        // Elements read in one run of the kernel.
  bool one_to_one = true;  // Each element once, in order.
  bool in_reduction = false;
  bool for_one_part = false;  // What makes the other part of a complex number may never run.
  int copied_ops = 0;         // Between the root and the value.
  int free_ops = 0;           // Likewise, but only those since the last op that is not free.
};

struct Demand {
  std::vector<Use> uses;
  int needed_in_memory_at = kNever;  // The position of the first op that cannot fuse it.

  absl::flat_hash_set<std::pair<int, size_t>> paths;  // Of `uses`, with their groups.

  void Add(const Use& use) {
    if (paths.emplace(use.group, use.path).second) uses.push_back(use);
  }
};

bool Reduces(const Op& op) {
  return op.opcode == Opcode::kReduce || op.opcode == Opcode::kReduceWindow ||
         op.opcode == Opcode::kDotGeneral || ir::JoinsElements(op);
}

// How many elements of an operand a reducing op reads for each result.
double ReductionLength(const Op& op) {
  if (op.opcode == Opcode::kDotGeneral) return static_cast<double>(ir::SizesOf(op).inner);
  if (ir::JoinsElements(op)) return static_cast<double>(op.operand_shape(0).dims.back());
  const Dims lengths = op.opcode == Opcode::kReduce
                           ? ir::Pick(op.operand_shape(0).dims, op.Ints(Attr::kDimensions))
                           : op.Ints(Attr::kWindowDimensions);
  return static_cast<double>(Product(lengths));
}

bool TakesAPart(const Op& op) { return op.opcode == Opcode::kReal || op.opcode == Opcode::kImag; }

// A part of a complex array is read as a strided slice is.
bool IsFree(const Op& op) { return passes::IsFreeWhenFused(op) || TakesAPart(op); }

// These add index arithmetic, or make the reading less orderly.
bool OnlyMovesData(const Op& op) {
  return op.opcode == Opcode::kTranspose || op.opcode == Opcode::kReverse ||
         op.opcode == Opcode::kPad || op.opcode == Opcode::kConcatenate ||
         op.opcode == Opcode::kDynamicSlice;
}

// Whether an element of the result takes more than `most` plain ops to make from stored arrays.
bool TakesMoreOps(const Op& last, int most) {
  absl::flat_hash_set<const Op*> seen;
  for (std::vector<const Op*> open = {&last}; !open.empty() && most >= 0;) {
    const Op* op = open.back();
    open.pop_back();
    if (op == nullptr || !seen.insert(op).second || !IsGenerated(*op) || loops::MustBeRoot(*op))
      continue;
    if (seen.size() > kMaxOpsInGroup || (Reduces(*op) && ReductionLength(*op) > 1)) return true;
    const std::optional<loops::ScalarOp> scalar = loops::ScalarOp::From(*op);
    if (scalar && op->opcode != Opcode::kConvert) most -= scalar->Cost();
    if (op->opcode == Opcode::kGather) most -= kOpsInGather;
    if (Reduces(*op)) --most;
    // What a broadcast repeats is computed once.
    if (op->opcode == Opcode::kBroadcastInDim) continue;
    for (const Value* operand : op->operands) open.push_back(operand->producer);
  }
  return most < 0;
}

int MostScalarOps(const Op& root) {
  if (root.opcode != Opcode::kScatter) return kNever;
  const loops::ScatterPlan plan(root);
  const Value* updates = root.operands.back();
  if (plan.in_lanes) {
    const bool is_shared = plan.has_enough_parts() || Elements(updates) <= kSerialElements;
    return is_shared ? kNever : kMostOpsOnFewThreads;
  }
  if (plan.window_elements >= kLeastVectorWindow ||
      static_cast<double>(plan.parts * plan.windows) < kLeastVectorUpdates) {
    return kNever;
  }
  return Elements(updates) > kSerialElements ? kMostScalarOpsBeyondCache : kMostScalarOps;
}

// How a group that uses `op` thereby uses one of its operands.
Use Through(const Op& op, size_t operand, Use use) {
  use.free_ops = IsFree(op) ? use.free_ops + 1 : 0;
  use.for_one_part = use.for_one_part || TakesAPart(op);
  if (ir::IsElementwise(op.opcode) || loops::ScalarOp::From(op) || op.opcode == Opcode::kReshape) {
    return use;
  }
  // A gather of single elements reads its indices as an elementwise op would.
  if (op.opcode == Opcode::kGather && operand == 1 &&
      op.operand_shape(1).element_count() == op.shape().element_count() &&
      Product(op.Ints(Attr::kSliceSizes)) == 1) {
    return use;
  }
  use.path = absl::HashOf(use.path, &op,
                          op.opcode == Opcode::kReduce ? operand / op.results.size() : operand);
  const Value* value = op.operands[operand];
  const bool is_data =
      Reduces(op) && (op.opcode == Opcode::kDotGeneral || operand < op.results.size());
  if (is_data) {
    use.reads *= ReductionLength(op);
    use.in_reduction = true;
  } else if (op.opcode == Opcode::kConcatenate || (op.opcode == Opcode::kPad && operand == 0) ||
             (op.opcode == Opcode::kGather && operand == 1)) {
    use.reads *= std::min(Elements(value) / Elements(op.result()), 1.0);
  } else if (op.opcode == Opcode::kScatter && operand == op.results.size()) {
    const Dims outer = loops::WindowMap::OfScatter(op).OuterPositions();
    use.reads = Elements(value) *
                static_cast<double>(Product(ir::Pick(op.operands.back()->shape.dims, outer)));
  }
  const bool in_order =
      (op.opcode == Opcode::kReduce && !use.for_one_part) || loops::MustBeRoot(op);
  use.one_to_one = use.one_to_one && in_order && use.reads == Elements(value) && use.reads > 1 &&
                   op.opcode != Opcode::kScatter && op.opcode != Opcode::kGather;
  return use;
}

class Grouper {
 public:
  Grouper(const ir::Block& block, const CpuMachine& machine)
      : block_(block), cached_elements_(static_cast<double>(machine.l1_bytes) / 16) {}

  // From the last op to the first, so that all the uses of a value are known when it is reached.
  std::vector<FusionGroup> Run() {
    position_ = static_cast<int>(block_.ops.size());
    for (const Value* result : block_.results) NeedInMemory(result, position_);
    while (position_-- > 0) Visit(*block_.ops[position_]);
    return std::move(groups_);
  }

 private:
  struct GroupState {
    int position = 0;
    double parallel_elements = 0;
    int most_scalar_ops = kNever;  // Behind each operand of a scatter.
    int reductions = 0;
  };

  void NeedInMemory(const Value* value, int position) {
    int& needed_at = demands_[value].needed_in_memory_at;
    needed_at = std::min(needed_at, position);
  }

  void Visit(const Op& op) {
    for (const auto& result : op.results) {
      if (const std::optional<int> operand = memory::UpdatedOperand(op, result->index)) {
        overwritten_at_.try_emplace(ir::BaseOf(op.operands[*operand]), position_);
      }
    }
    if (!IsGenerated(op)) {
      for (const Value* operand : op.operands) NeedInMemory(operand, position_);
      return;
    }

    Demand demand;
    ir::Values wanted;
    for (const auto& result : op.results) {
      const auto found = demands_.extract(result.get());
      if (found || loops::MustBeRoot(op)) wanted.push_back(result.get());
      if (!found) continue;
      for (const Use& use : found.mapped().uses) demand.Add(use);
      demand.needed_in_memory_at =
          std::min(demand.needed_in_memory_at, found.mapped().needed_in_memory_at);
    }
    const bool needed_in_memory = demand.needed_in_memory_at != kNever;

    const bool fused = MayFuse(op, demand.uses) &&
                       (IsFree(op) || (!needed_in_memory && IsWorthFusing(op, demand.uses)));
    if (fused) {
      for (Use use : demand.uses) {
        if (demand.uses.size() > 1 && !IsFree(op)) ++use.copied_ops;
        AddToGroup(op, use);
      }
      if (!needed_in_memory) return;
    }
    if (op.opcode == Opcode::kConstant) return;
    if (op.opcode == Opcode::kReshape) {
      NeedInMemory(op.operands[0], position_);
    } else if (const Use* storing = fused ? nullptr : FindStoringGroup(op, demand, wanted.size())) {
      ir::Values& results = groups_[storing->group].results;
      results.insert(results.end(), wanted.begin(), wanted.end());
      AddToGroup(op, *storing);
    } else {
      StartGroup(op, std::move(wanted));
    }
  }

  void StartGroup(const Op& op, ir::Values results) {
    const Value* looped = op.result();
    if (op.opcode == Opcode::kDynamicUpdateSlice) looped = op.operands[1];
    if (op.opcode == Opcode::kScatter) looped = op.operands.back();
    const bool serial = op.opcode == Opcode::kScatter || op.opcode == Opcode::kScan;
    groups_.push_back({.results = std::move(results)});
    states_.push_back({.position = position_,
                       .parallel_elements = serial ? 1 : Elements(looped),
                       .most_scalar_ops = MostScalarOps(op)});
    AddToGroup(op, {.group = static_cast<int>(groups_.size()) - 1, .reads = Elements(looped)});
  }

  void AddToGroup(const Op& op, const Use& use) {
    std::vector<const Op*>& ops = groups_[use.group].ops;
    if (ops.empty() || ops.back() != &op) ops.push_back(&op);
    if (Reduces(op)) ++states_[use.group].reductions;
    const size_t updated = ir::UpdatedArrayCount(op);
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (i < updated) {
        NeedInMemory(op.operands[i], position_);
      } else {
        demands_[op.operands[i]].Add(Through(op, i, use));
      }
    }
  }

  bool MayFuse(const Op& op, std::span<const Use> uses) const {
    return !loops::MustBeRoot(op) && std::ranges::all_of(uses, [&](const Use& use) {
      return !DelaysAnUpdate(op, states_[use.group].position) && HasRoom(op, use);
    });
  }

  // Reading a part of an array after its update would force a copy of all of it.
  bool DelaysAnUpdate(const Op& op, int position) const {
    if (op.opcode == Opcode::kReshape) return false;
    return std::ranges::any_of(op.operands, [&](const Value* operand) {
      // Or each part's product would be a kernel of its own, and read the array again.
      const Op* product = ir::ProducerIf(operand, Opcode::kDotGeneral);
      if (op.opcode == Opcode::kComplex && product != nullptr && DelaysAnUpdate(*product, position))
        return true;
      if (ir::SplatOf(operand) != nullptr) return false;  // Each user makes its own.
      const Value* array = ir::BaseOf(operand);
      if (array->producer != nullptr && TakesAPart(*array->producer))
        array = ir::BaseOf(array->producer->operands[0]);
      const auto found = overwritten_at_.find(array);
      return found != overwritten_at_.end() && found->second <= position &&
             Elements(operand) >= Elements(op.result()) && Elements(operand) > 1;
    });
  }

  bool HasRoom(const Op& op, const Use& use) const {
    if (IsFree(op)) return op.operands.empty() || use.free_ops < kMaxFreeChain;
    if (groups_[use.group].ops.size() >= kMaxOpsInGroup) return false;
    const GroupState& state = states_[use.group];
    if (state.most_scalar_ops != kNever && TakesMoreOps(op, state.most_scalar_ops)) return false;
    if (!Reduces(op)) return true;
    const double length = ReductionLength(op);
    const bool keeps_threads = use.reads * length <= kSerialElements ||
                               (state.parallel_elements >= kParallelResults && !use.in_reduction) ||
                               (length <= kShortReduction && use.reads >= kSerialElements);
    return state.reductions < kMaxReductionsInGroup && keeps_threads;
  }

  // Whether computing the op wherever it is used beats storing it.
  bool IsWorthFusing(const Op& op, std::span<const Use> uses) const {
    const double elements = Elements(op.result());
    double reads = 0;
    for (const Use& use : uses) reads += use.reads;
    if (uses.size() == 1 && reads <= elements) return true;

    const bool may_copy =
        uses.size() <= kMaxCopies &&
        std::ranges::all_of(uses, [](const Use& use) { return use.copied_ops < kMaxCopiedChain; });
    if (!may_copy) return false;
    if (OnlyMovesData(op)) {
      return reads <= kMaxCopies * elements ||
             (uses.size() == 1 && op.operands.size() == 1 && reads <= cached_elements_);
    }
    const std::optional<loops::ScalarOp> scalar = loops::ScalarOp::From(op);
    if (!scalar || elements <= cached_elements_) return false;
    if (reads <= elements) return true;
    // Recomputing from one array reads no more than a stored result would.
    const auto arrays = std::ranges::count_if(op.operands, [](const Value* operand) {
      return !ir::ProducerIf(operand, Opcode::kBroadcastInDim) &&
             !ir::ProducerIf(operand, Opcode::kIota);
    });
    return scalar->Cost() == 1 && arrays <= 1 &&
           std::ranges::all_of(uses, [&](const Use& use) { return use.reads <= elements; });
  }

  // The first group to use a value can compute it, and store it on the way for all later users.
  const Use* FindStoringGroup(const Op& op, const Demand& demand, size_t result_count) const {
    if (demand.uses.empty()) return nullptr;
    const Use& first = *std::ranges::min_element(
        demand.uses, {}, [&](const Use& use) { return states_[use.group].position; });
    const bool suits = first.one_to_one && first.reads == Elements(op.result()) &&
                       std::ranges::count(demand.uses, first.group, &Use::group) == 1 &&
                       states_[first.group].position < demand.needed_in_memory_at &&
                       groups_[first.group].results.size() + result_count <= kMaxResultsInGroup;
    return suits && MayFuse(op, {&first, 1}) ? &first : nullptr;
  }

  const ir::Block& block_;
  // Smaller arrays stay in the nearest cache, so keeping them costs less than code to recompute
  // them.
  const ir::Threshold<double> cached_elements_;
  int position_ = 0;
  std::vector<FusionGroup> groups_;
  std::vector<GroupState> states_;  // By group.
  absl::flat_hash_map<const Value*, Demand> demands_;
  absl::flat_hash_map<const Value*, int> overwritten_at_;
};

}  // namespace

std::vector<FusionGroup> ChooseFusionGroups(const ir::Block& block, const CpuMachine& machine) {
  return Grouper(block, machine).Run();
}

}  // namespace tilerun::cpu
