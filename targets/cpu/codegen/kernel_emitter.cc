#include "targets/cpu/codegen/kernel_emitter.h"

#include <algorithm>
#include <optional>
#include <ranges>
#include <tuple>
#include <variant>

#include "base/arithmetic.h"
#include "targets/cpu/codegen/control_flow.h"
#include "targets/cpu/codegen/conversions.h"
#include "targets/cpu/codegen/lane_folds.h"
#include "targets/cpu/codegen/lane_index.h"
#include "targets/cpu/codegen/scalar_emitter.h"
#include "targets/cpu/codegen/scatter_store.h"

namespace tilerun::codegen {
namespace {

using llvm::Value;
using loops::Index;
using loops::Nest;
using loops::Node;
using loops::NodeId;
using loops::NodeKind;
using loops::Variable;
using loops::VariableId;
using loops::VariableSet;
namespace Intrinsic = llvm::Intrinsic;

// The trips at which a loop's code changes, with 0 and the end.
Dims PartBoundaries(const Variable& variable) {
  Dims boundaries = {0, variable.extent / variable.lane_count, variable.trips()};
  for (const int64_t cut : variable.cuts) {
    boundaries.push_back(cut / variable.lane_count);
    boundaries.push_back(CeilDiv(cut, variable.lane_count));
  }
  for (int64_t trip = 1; variable.unrolled && trip < variable.trips(); ++trip) {
    boundaries.push_back(trip);
  }
  std::ranges::sort(boundaries);
  boundaries.erase(std::ranges::unique(boundaries).begin(), boundaries.end());
  return boundaries;
}

// The iteration that one of `lanes` lanes takes.
int IterationIn(const Variable& variable, int lane, int lanes) {
  const auto [count, per_half] = variable.paired_lanes;
  if (count == 0 || lanes % count != 0) return lane;
  const int within = lane % count;
  const int half = within / per_half;
  const int place = within % per_half;
  const int from_each = per_half / 2;
  return lane - within + place / from_each * (count / 2) + half * from_each + place % from_each;
}

class KernelEmitter {
 public:
  KernelEmitter(llvm::IRBuilderBase& b, const loops::Kernel& kernel, llvm::ArrayRef<Value*> buffers)
      : b_(b),
        kernel_(kernel),
        buffers_(buffers),
        bindings_(kernel.variables.size()),
        emitted_(kernel.nodes.size()) {}

  void Run(StepRange steps) {
    const auto end_trip = [&] {
      if (scan_) scan_->EndTrip();
    };
    BindLoopsOfOneTrip();
    EmitLoops({kernel_.root(), {}, [] {}, end_trip}, 0, steps);
  }

 private:
  using Emitted = std::variant<std::monostate, LaneIndex, LlvmValues>;

  // What goes inside the loops of a nest, besides its stores.
  struct Body {
    const Nest& nest;
    std::span<const NodeId> needs;
    std::function<void()> emit;
    std::function<void()> end_trip;  // After each trip of a loop that is not unrolled.
  };

  // Loops.

  // What depends on those alone, such as a short bias, then leaves the loops around them.
  void BindLoopsOfOneTrip() {
    const std::vector<VariableId>& loops = kernel_.root().variables;
    if (!std::ranges::all_of(loops,
                             [&](VariableId id) { return kernel_.variables[id].may_use_threads; }))
      return;
    for (const VariableId id : std::span(loops).subspan(kernel_.stepped_loops)) {
      if (kernel_.variables[id].trips() == 1) Bind(id, 0, 1, nullptr);
    }
  }

  void EmitLoops(const Body& body, size_t level, StepRange steps) {
    if (level == body.nest.variables.size()) {
      body.emit();
      EmitStores(body.nest);
      return;
    }
    if (kernel_.owner_count > 1 && &body.nest == &kernel_.root() &&
        std::cmp_equal(level, kernel_.stepped_loops)) {
      Own(steps);
    }
    HoistInvariants(body);
    const bool is_innermost_of_root =
        &body.nest == &kernel_.root() && level + 1 == body.nest.variables.size();
    if (is_innermost_of_root) StartScan();

    const VariableId id = body.nest.variables[level];
    if (bound_[id]) return EmitLoops(body, level + 1, steps);
    const Dims boundaries = PartBoundaries(kernel_.variables[id]);
    for (size_t part = 0; part + 1 < boundaries.size(); ++part) {
      const int64_t first = boundaries[part];
      const int64_t end = boundaries[part + 1];
      const auto emit_trip = [&](Value* trip, StepRange inner_steps) {
        InTrip(id, first, end, trip, [&] { EmitLoops(body, level + 1, inner_steps); });
      };
      if (steps.begin != nullptr && std::cmp_less(level, kernel_.stepped_loops)) {
        EmitSteppedLoop(level, first, end, steps, emit_trip);
      } else if (kernel_.variables[id].is_sifted) {
        const auto runs = [&](Value* trip) {
          Value* condition = nullptr;
          InTrip(id, first, end, trip,
                 [&] { condition = ValueIn(*body.nest.stores[0].condition, {}); });
          return condition;
        };
        is_sifted_ = true;
        EmitSiftedLoop(b_, first, end, runs, [&](Value* trip) { emit_trip(trip, {}); });
      } else if (end - first == 1) {
        emit_trip(nullptr, {});
      } else {
        EmitCountedLoop(b_, b_.getInt64(first), b_.getInt64(end), [&](Value* trip) {
          emit_trip(trip, {});
          body.end_trip();
        });
      }
    }
    if (is_innermost_of_root) scan_.reset();
  }

  // What `emit` computes is forgotten after it.
  void InTrip(VariableId id, int64_t first, int64_t end, Value* trip,
              absl::FunctionRef<void()> emit) {
    const size_t outer_count = scope_.size();
    Bind(id, first, end, trip);
    emit();
    bound_.reset(id);
    for (; scope_.size() > outer_count; scope_.pop_back()) emitted_[scope_.back()] = {};
  }

  // Runs those of the trips [first, end) that hold some of `steps`, each with its share of them.
  void EmitSteppedLoop(size_t level, int64_t first, int64_t end, StepRange steps,
                       absl::FunctionRef<void(Value*, StepRange)> emit_trip) {
    int64_t steps_per_trip = kernel_.owner_count;
    for (int inner = static_cast<int>(level) + 1; inner < kernel_.stepped_loops; ++inner) {
      steps_per_trip *= kernel_.variables[kernel_.root().variables[inner]].trips();
    }
    Value* stride = b_.getInt64(steps_per_trip);
    const auto at_least = [&](Value* x, int64_t low) {
      return b_.CreateBinaryIntrinsic(Intrinsic::smax, x, b_.getInt64(low));
    };
    const auto at_most = [&](Value* x, int64_t high) {
      return b_.CreateBinaryIntrinsic(Intrinsic::smin, x, b_.getInt64(high));
    };
    Value* first_trip = at_least(b_.CreateUDiv(steps.begin, stride), first);
    Value* rounded_up = b_.CreateAdd(steps.end, b_.getInt64(steps_per_trip - 1));
    EmitCountedLoop(
        b_, first_trip, at_most(b_.CreateUDiv(rounded_up, stride), end), [&](Value* trip) {
          Value* done = b_.CreateMul(trip, stride);
          Value* begin = at_least(b_.CreateSub(steps.begin, done), 0);
          emit_trip(trip, {begin, at_most(b_.CreateSub(steps.end, done), steps_per_trip)});
        });
  }

  // `trip` is somewhere in [first, end).
  void Bind(VariableId id, int64_t first, int64_t end, Value* trip) {
    const Variable& variable = kernel_.variables[id];
    const int64_t start = first * variable.lane_count;
    const auto lanes = static_cast<int>(std::min(variable.lane_count, variable.extent - start));
    LaneIndex index = {.range = {start, (end - 1) * variable.lane_count + lanes - 1}};
    if (lanes > 1) index.layout = {{id, lanes}};
    if (end - first > 1) {
      index.base =
          variable.lane_count == 1 ? trip : b_.CreateMul(trip, b_.getInt64(variable.lane_count));
      index.base_multiple = variable.lane_count;
    }
    for (int lane = 0; lane < lanes; ++lane)
      index.offsets.push_back((index.base ? 0 : start) + IterationIn(variable, lane, lanes));
    bindings_[id] = std::move(index);
    bound_.set(id);
  }

  // Emits what a body needs that no further loop affects.
  void HoistInvariants(const Body& body) {
    std::vector<bool> seen(kernel_.nodes.size());
    const std::function<void(NodeId)> visit = [&](NodeId id) {
      if (seen[id]) return;
      seen[id] = true;
      if ((kernel_.dependencies[id] & ~bound_).none()) {
        Emit(id);
      } else {
        kernel_.ForEachUse(kernel_.nodes[id], visit);
      }
    };
    std::ranges::for_each(body.needs, visit);
    for (const loops::Store& store : body.nest.stores) loops::Kernel::ForEachUse(store, visit);
  }

  void EmitStores(const Nest& nest) {
    std::vector<std::tuple<int, LaneIndex, LlvmValues>> ready;
    std::vector<ScatterStore> scatters;
    for (const loops::Store& store : nest.stores) {
      if (store.condition) {
        scatters.push_back(Prepare(store));
        continue;
      }
      LaneIndex offset = IndexOf(store.offset);
      LlvmValues parts = ValuesIn(store.parts, offset.layout);
      llvm::Type* element = MemoryType(b_, kernel_.buffers[store.buffer].type);
      if (llvm::Type* type = parts[0]->getType(); type->getScalarType() != element)
        parts[0] = b_.CreateZExt(parts[0], type->getWithNewType(element));
      ready.emplace_back(store.buffer, std::move(offset), std::move(parts));
    }
    for (const auto& [buffer, offset, parts] : ready)
      offset.Store(b_, parts, buffers_[buffer], /*condition=*/nullptr);
    for (const ScatterStore& store : scatters) {
      const bool lanes_may_collide =
          store.offset.varying != nullptr ||
          std::ranges::any_of(store.offset.layout, [&](const LaneAxis& axis) {
            return !kernel_.variables[axis.variable].may_use_threads;
          });
      lanes_may_collide ? store.EmitInOrder(b_) : store.Emit(b_);
    }
  }

  ScatterStore Prepare(const loops::Store& store) {
    const Layout layout = LayoutOf(bound_);
    LaneIndex offset = LaneIndex::Constant(layout, 0);
    offset.AddScaled(b_, IndexOf(store.offset), 1);
    const NodeId fits = store.condition.value();
    Value* condition =
        is_sifted_ ? b_.getTrue() : ValueIn(fits, LayoutOf(fits).empty() ? Layout() : layout);
    return {.combiner = {store.combiner, kernel_.buffers[store.buffer].type},
            .buffer = buffers_[store.buffer],
            .offset = std::move(offset),
            .updates = ValuesIn(store.parts, layout),
            .condition = condition == b_.getTrue() ? nullptr : condition};
  }

  // Lanes.

  Layout LayoutOf(const VariableSet& variables) const {
    Layout layout;
    for (const VariableId id : kernel_.lane_order) {
      if (variables[id] && !bindings_[id].layout.empty()) layout.push_back(bindings_[id].layout[0]);
    }
    return layout;
  }

  Layout LayoutOf(NodeId id) const { return LayoutOf(kernel_.dependencies[id]); }

  LaneIndex IndexOf(const Index& index) {
    LaneIndex sum = LaneIndex::Constant(LayoutOf(kernel_.DependenciesOf(index)), index.constant);
    for (const auto [atom, scale] : index.terms) {
      sum.AddScaled(b_, std::get<LaneIndex>(Emit(atom)), scale);
    }
    return sum;
  }

  Value* ValueIn(NodeId id, const Layout& layout) {
    return Spread(b_, std::get<LlvmValues>(Emit(id))[0], LayoutOf(id), layout);
  }

  LlvmValues ValuesIn(std::span<const NodeId> ids, const Layout& layout) {
    LlvmValues values;
    for (const NodeId id : ids) values.push_back(ValueIn(id, layout));
    return values;
  }

  // Nodes.

  const Emitted& Emit(NodeId id) {
    if (std::holds_alternative<std::monostate>(emitted_[id])) {
      const Node& node = kernel_.nodes[id];
      if (IsAtom(node.kind)) {
        emitted_[id] = EmitAtom(node, LayoutOf(id));
      } else if (node.kind == NodeKind::kReduce) {
        emitted_[id] = EmitReduce(id);
      } else if (node.kind == NodeKind::kScan) {
        emitted_[id] = EmitScan(node, LayoutOf(id));
      } else {
        emitted_[id] = LlvmValues{EmitValue(node, LayoutOf(id))};
      }
      scope_.push_back(id);
    }
    return emitted_[id];
  }

  LaneIndex EmitAtom(const Node& node, const Layout& layout) {
    switch (node.kind) {
      case NodeKind::kVariable:
        return bindings_[node.immediate];
      case NodeKind::kQuotient:
        return IndexOf(node.index).Quotient(b_, node.immediate);
      case NodeKind::kRemainder:
        return IndexOf(node.index).Remainder(b_, node.immediate);
      case NodeKind::kClamp:
        return IndexOf(node.index).Clamp(b_, node.immediate);
      default:
        return EmitStart(node, layout);
    }
  }

  LaneIndex EmitStart(const Node& node, const Layout& layout) {
    const ElementType type = kernel_.nodes[node.operands[0]].type;
    // Vectors of s32 are half as many, and AVX2 has no least of two s64.
    const bool is_narrow = BitWidth(type) <= 32 && llvm::isInt<32>(node.immediate);
    Value* start = EmitConvert(b_, ValueIn(node.operands[0], layout), type,
                               is_narrow ? ElementType::kS32 : ElementType::kS64);
    const auto constant = [&](int64_t value) {
      return llvm::ConstantInt::get(start->getType(), value);
    };
    if (IsSigned(type)) start = b_.CreateBinaryIntrinsic(Intrinsic::smax, start, constant(0));
    start = b_.CreateBinaryIntrinsic(Intrinsic::umin, start, constant(node.immediate));
    start = b_.CreateZExt(start, start->getType()->getWithNewBitWidth(64));
    return LaneIndex::Computed(layout, start, {0, node.immediate});
  }

  // `owners` is what is left of the steps inside the stepped loops.
  void Own(StepRange owners) {
    const NodeId id = *std::ranges::find(kernel_.live, NodeKind::kOwned,
                                         [&](NodeId live) { return kernel_.nodes[live].kind; });
    const auto first_row = [&](Value* owner) {
      Value* row = b_.CreateUDiv(b_.CreateMul(owner, b_.getInt64(kernel_.nodes[id].immediate + 1)),
                                 b_.getInt64(kernel_.owner_count));
      return b_.CreateTrunc(row, b_.getInt32Ty());
    };
    first_owned_ = first_row(owners.begin ? owners.begin : b_.getInt64(0));
    owned_count_ = b_.CreateSub(
        first_row(owners.end ? owners.end : b_.getInt64(kernel_.owner_count)), first_owned_);
  }

  Value* EmitOwned(const Node& node, const Layout& layout) {
    const LaneIndex row = IndexOf(node.index);
    Value* rows = Spread(b_, row.ToValue(b_, 32), row.layout, layout);
    return b_.CreateICmpULT(b_.CreateSub(rows, Spread(b_, first_owned_, {}, layout)),
                            Spread(b_, owned_count_, {}, layout));
  }

  Value* EmitValue(const Node& node, const Layout& layout) {
    switch (node.kind) {
      case NodeKind::kConstant:
        return ConstantFromBits(b_, node.type, node.immediate);
      case NodeKind::kIndexValue:
        return IndexOf(node.index).ToValue(b_, BitWidth(node.type));
      case NodeKind::kInRange:
        return IndexOf(node.index).InRange(b_, node.immediate);
      case NodeKind::kOwned:
        return EmitOwned(node, layout);
      case NodeKind::kResult:
        return std::get<LlvmValues>(Emit(node.operands[0]))[node.immediate];
      case NodeKind::kLoad: {
        const LaneIndex offset = IndexOf(node.index);
        llvm::Type* element = MemoryType(b_, node.type);
        Value* buffer = buffers_[node.immediate];
        Value* value = kernel_.part_counts[node.immediate] == 1
                           ? offset.Load(b_, element, buffer)
                           : offset.LoadPart(b_, element, buffer, node.index.constant % 2 != 0);
        if (node.type == ElementType::kPred) value = b_.CreateIsNotNull(value);
        return Spread(b_, value, offset.layout, layout);
      }
      default:
        return EmitCompute(node, layout);
    }
  }

  Value* EmitCompute(const Node& node, const Layout& layout) {
    if (node.op.opcode == ir::Opcode::kSelect) {
      Value* condition = std::get<LlvmValues>(Emit(node.operands[0]))[0];
      // Within one part of a loop, a pad or a concatenate mostly has one side only.
      if (const auto* known = llvm::dyn_cast<llvm::Constant>(condition)) {
        if (known->isAllOnesValue()) return ValueIn(node.operands[1], layout);
        if (known->isNullValue()) return ValueIn(node.operands[2], layout);
      }
    }
    return EmitScalarOp(b_, node.op, ValuesIn(node.operands, layout));
  }

  // Reductions and scans.

  // The layouts that the elements of a reduction come in: whole vectors and partial ones.
  std::vector<Layout> ElementLayouts(const VariableSet& outer, const Nest& nest) const {
    std::vector<Layout> layouts(1);
    for (const VariableId id : kernel_.lane_order) {
      const Variable& variable = kernel_.variables[id];
      Dims sizes;
      if (outer[id]) sizes = {LaneCount(bindings_[id].layout)};
      if (std::ranges::count(nest.variables, id) > 0) {
        sizes = {variable.lane_count, variable.extent % variable.lane_count};
        std::erase(sizes, 0);
      }
      if (sizes.empty()) continue;
      for (const Layout& shorter : std::exchange(layouts, {})) {
        for (const int64_t size : sizes) {
          Layout& layout = layouts.emplace_back(shorter);
          if (size > 1) layout.push_back({id, static_cast<int>(size)});
        }
      }
    }
    return layouts;
  }

  LlvmValues EmitReduce(NodeId id) {
    const Node& node = kernel_.nodes[id];
    const Nest& nest = kernel_.nests[node.immediate];
    const std::span<const NodeId> operands = node.operands;
    const std::span<const NodeId> elements = operands.last(operands.size() / 2);
    const Layout outer = LayoutOf(id);
    VariableSet inside = kernel_.dependencies[id];
    int64_t steps = 1;
    for (const VariableId variable : nest.variables) {
      inside.set(variable);
      steps *= kernel_.variables[variable].trips();
    }

    LaneReduction reduction(b_, {nest.combiner, node.type},
                            ValuesIn(operands.first(elements.size()), outer), outer,
                            ElementLayouts(kernel_.dependencies[id], nest), steps);
    const auto is_product = [&](NodeId element) {
      const Node& term = kernel_.nodes[element];
      return term.kind == NodeKind::kCompute && term.op.opcode == ir::Opcode::kMultiply;
    };
    const bool adds_products = nest.combiner == nullptr &&
                               std::ranges::all_of(elements, is_product) &&
                               (node.type == ElementType::kF32 || node.type == ElementType::kF64);
    const auto accumulate = [&] {
      const Layout layout = LayoutOf(inside);
      if (!adds_products) return reduction.Accumulate(ValuesIn(elements, layout), layout);
      LlvmValues factors;
      for (const NodeId element : elements)
        factors.append(ValuesIn(kernel_.nodes[element].operands, layout));
      reduction.AddProducts(factors, layout);
    };
    EmitLoops({nest, elements, accumulate, [&] { reduction.EndTrip(); }}, 0, {});
    return reduction.Finish();
  }

  // Just outside the scanned loop, sets the running value to the scan's init.
  void StartScan() {
    if (kernel_.root().combiner == nullptr) return;
    const NodeId id = *std::ranges::find(kernel_.live, NodeKind::kScan,
                                         [&](NodeId live) { return kernel_.nodes[live].kind; });
    const std::span<const NodeId> operands = kernel_.nodes[id].operands;
    // With an init for each line, it goes on from a longer sum, and must lose as little as that.
    int64_t steps = kernel_.variables[kernel_.root().variables.back()].trips();
    if (kernel_.dependencies[operands[0]].any()) steps = std::max<int64_t>(steps, 1 << 20);
    scan_.emplace(b_, Combiner{kernel_.root().combiner, kernel_.nodes[id].type},
                  ValuesIn(operands.first(operands.size() / 2), LayoutOf(bound_)), steps);
  }

  LlvmValues EmitScan(const Node& node, const Layout& layout) {
    const LlvmValues elements =
        ValuesIn(std::span(node.operands).last(node.operands.size() / 2), layout);
    TILERUN_CHECK(scan_.has_value());
    return scan_->Advance(elements, layout, kernel_.root().variables.back());
  }

  llvm::IRBuilderBase& b_;
  const loops::Kernel& kernel_;
  llvm::ArrayRef<Value*> buffers_;
  VariableSet bound_;
  std::vector<LaneIndex> bindings_;  // By variable; meaningful while it is bound.
  std::vector<Emitted> emitted_;     // By node; cleared when the loop that it is in ends.
  std::vector<NodeId> scope_;        // What `emitted_` holds, oldest first.
  std::optional<LaneScan> scan_;     // Within the loop of a scan.
  Value* first_owned_ = nullptr;     // Both are i32.
  Value* owned_count_ = nullptr;
  bool is_sifted_ = false;  // The conditions of the root's stores have been tested.
};

}  // namespace

void EmitKernel(llvm::IRBuilderBase& b, const loops::Kernel& kernel, llvm::ArrayRef<Value*> buffers,
                StepRange steps) {
  KernelEmitter(b, kernel, buffers).Run(steps);
}

}  // namespace tilerun::codegen
