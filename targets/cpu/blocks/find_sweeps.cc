#include <algorithm>
#include <map>
#include <optional>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/blocks/op_layouts.h"
#include "targets/cpu/blocks/sweep.h"
#include "targets/cpu/engines.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ValueSet = absl::flat_hash_set<const Value*>;

// A deeper product costs more to repeat than its result does to keep.
constexpr int64_t kMostDepth = 256;
// Without a batch, a block's few rows must pay for packing all of the other operand.
constexpr ir::Threshold<int64_t> kLeastGrowthWithoutBatch(8);
constexpr int kMostSweeps = 3;
constexpr int kMostNodes = 1000;

bool IsFold(const Op& op) {
  return (op.opcode == Opcode::kDotGeneral || op.opcode == Opcode::kReduce) &&
         op.results.size() == 1 && loops::CanLower(op) && !IsComplex(op.shape().type);
}

// Whether the results of a fold's parts can be folded in turn, each from the init.
bool FoldsInParts(const Op& op) {
  if (op.opcode == Opcode::kDotGeneral) return op.shape().type != ElementType::kPred;
  const std::optional<Opcode> combine = ir::SoleBinaryOp(op.regions[0]);
  if (combine == Opcode::kAdd) return ir::SplatNumber(op.operands[1]) == 0;
  return combine == Opcode::kMaximum || combine == Opcode::kMinimum || combine == Opcode::kOr ||
         combine == Opcode::kAnd;
}

// What is known of a value that follows from the scores, block by block.
struct Member {
  Layout layout;
  Layout folded;           // Of the dimensions that its op folds.
  int sweep = 0;           // The first that can compute it.
  bool is_wide = false;    // As large as the scores, so that it is computed again and not kept.
  bool ends_wide = false;  // It folds a wide value, or transposes such a fold.
  bool is_partial = false;
};

// Follows the scores forwards, and then what is wanted of them backwards.
class Finder {
 public:
  // `cuts` has the sizes of the parts of each of the dot's dimensions. Blocks read `kept`.
  Finder(const ir::Block& block, const Op& dot, int row_side, const std::vector<Dims>& cuts,
         const ValueSet& kept)
      : block_(block), dot_(dot), kept_(kept) {
    const int64_t batch = std::ssize(dot.Ints(Attr::kLhsBatchingDimensions));
    const int64_t left = std::ssize(ir::SideOf(dot, 0).free);
    Dims sides[] = {ir::Sequence(left, batch),
                    ir::Sequence(dot.shape().rank() - batch - left, batch + left)};
    // Blocks are cut from the last of the rows.
    std::ranges::stable_sort(sides[row_side], {}, [&](int64_t d) { return dot.shape().dims[d]; });
    Layout layout(dot.shape().rank());
    const auto label = [&](const Dims& dims) {
      for (const int64_t d : dims) {
        for (const int64_t size : cuts[d]) {
          layout[d].push_back({static_cast<Label>(scores_.sizes.size()), size});
          scores_.sizes.push_back(size);
        }
      }
      return static_cast<Label>(scores_.sizes.size());
    };
    scores_.first_row = label(ir::Sequence(batch));
    scores_.first_column = label(sides[row_side]);
    label(sides[1 - row_side]);
    scores_.depth = ir::SizesOf(dot).inner;
    scores_.element_bytes = ByteWidth(dot.shape().type);
    members_[dot.result()] = {.layout = layout, .is_wide = true};
  }

  Sweeps Run() {
    const auto first = std::ranges::find(block_.ops, &dot_, &std::unique_ptr<Op>::get);
    for (const auto& op : std::span(first + 1, block_.ops.end())) Follow(*op);
    used_.insert(block_.results.begin(), block_.results.end());
    for (const auto& op : std::views::reverse(block_.ops)) {
      if (!Want(*op)) return {};
    }
    std::erase_if(sweeps_, [](const Sweep& sweep) { return sweep.outputs.empty(); });
    return {scores_, std::move(sweeps_)};
  }

  // Cuts a part of the scores in two where a reshape needed that. Returns whether one did.
  bool Refine(std::vector<Dims>& cuts) const {
    const Layout& layout = members_.at(dot_.result()).layout;
    for (size_t d = 0; d < layout.size(); ++d) {
      const auto part = std::ranges::find(layout[d], cut_.label, &Part::label);
      if (part == layout[d].end()) continue;
      const auto place = cuts[d].begin() + (part - layout[d].begin());
      *place /= cut_.size;
      cuts[d].insert(place, cut_.size);
      return true;
    }
    return false;
  }

  // Adds the other products that blocks would repeat though they are computed whole too, as two
  // kernels may round their sums differently. Returns whether there were any.
  bool KeepSharedProducts(ValueSet& kept) const {
    const size_t before = kept.size();
    for (const Value* product : repeated_products_) {
      if (used_.contains(product)) kept.insert(product);
    }
    return kept.size() > before;
  }

 private:
  const Member* MemberFor(const Value* value) const {
    const auto found = members_.find(value);
    return found != members_.end() ? &found->second : nullptr;
  }

  // How many sweeps must have ended before the whole of a value is there.
  int SweepsBefore(const Value* value) const {
    if (const Member* member = MemberFor(value)) return member->sweep + 1;
    const auto found = waits_.find(value);
    return found != waits_.end() ? found->second : 0;
  }

  Layout WithoutColumns(const Layout& layout) const {
    return WithLabelsBelow(layout, scores_.first_column);
  }

  void Follow(const Op& op) {
    if (std::optional<Member> member = Join(op)) {
      members_[op.result()] = *std::move(member);
      return;
    }
    const bool has_effect = ir::HasSideEffect(op);
    int waits = has_effect ? effects_wait_ : 0;
    for (const Value* operand : op.operands) waits = std::max(waits, SweepsBefore(operand));
    if (has_effect) effects_wait_ = waits;
    for (size_t i = 0; waits > 0 && i < op.results.size(); ++i) waits_[op.result(i)] = waits;
  }

  // The operand whose layout decides the op's: a wide one before any other, with the most labels.
  std::optional<int> Leader(const Op& op) const {
    std::optional<int> leader;
    std::pair<bool, int64_t> best;
    for (int i = 0; i < std::ssize(op.operands); ++i) {
      const Member* member = MemberFor(op.operands[i]);
      if (member == nullptr || member->is_partial) continue;
      const std::pair rank = {
          member->is_wide, std::ranges::count_if(Flattened(member->layout),
                                                 [](Part part) { return part.label != kNoLabel; })};
      if (leader && rank <= best) continue;
      leader = i;
      best = rank;
    }
    return leader;
  }

  std::optional<Member> Join(const Op& op) {
    const std::optional<int> leader = Leader(op);
    if (!leader || !(IsPointwise(op) || IsFold(op))) return std::nullopt;
    const Member& lead = members_.at(op.operands[*leader]);
    Part cut;
    const std::optional<Layout> layout = ResultLayout(op, *leader, lead.layout, cut);
    if (lead.is_wide && cut_.label == kNoLabel) cut_ = cut;
    if (!layout) return std::nullopt;

    Member member = {*layout, ir::Pick(lead.layout, FoldedDims(op, *leader))};
    for (Label label = 0; label < scores_.first_column; ++label)
      member.is_partial |= !Has(*layout, label);
    member.ends_wide =
        lead.is_wide ? IsFold(op) : lead.ends_wide && op.opcode == Opcode::kTranspose;
    member.is_wide = !member.ends_wide &&
                     op.shape().element_count() >= dot_.shape().element_count() &&
                     (IsPointwise(op) || MakesScores(op));
    if (member.is_partial && !(member.ends_wide && FoldsInParts(op))) return std::nullopt;
    if (op.opcode == Opcode::kDotGeneral && !member.ends_wide && !member.is_wide)
      return std::nullopt;

    const std::optional<Layouts> wanted = OperandLayouts(op, member.layout, member.folded);
    if (!wanted) return std::nullopt;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const Member* other = MemberFor(op.operands[i]);
      const bool is_in_block = other != nullptr && Serves(*other, (*wanted)[i]);
      if (other != nullptr && other->is_wide && !is_in_block) return std::nullopt;
      member.sweep =
          std::max(member.sweep, is_in_block ? other->sweep : SweepsBefore(op.operands[i]));
    }
    return member;
  }

  // Whether a member's own block is the one that `layout` describes.
  bool Serves(const Member& member, const Layout& layout) const {
    return !member.is_partial && WithoutColumns(member.layout) == WithoutColumns(layout);
  }

  // Returns false if the op is used, and cannot be had.
  bool Want(const Op& op) {
    const auto is_used = [&](const auto& result) { return used_.contains(result.get()); };
    if (std::ranges::none_of(op.results, is_used) && !ir::HasSideEffect(op)) return true;
    const Member* member = op.results.size() == 1 ? MemberFor(op.result()) : nullptr;
    if (member == nullptr || !(member->is_wide || member->ends_wide)) {
      used_.insert(op.operands.begin(), op.operands.end());
      return true;
    }
    // Scores that are kept anyway gain nothing. A later wide value may be the gradient of a bias.
    if (member->sweep >= kMostSweeps || (member->is_wide && member->sweep == 0)) return false;
    const std::optional<int> node = Compute(member->sweep, op.result(), member->layout, 0);
    if (node) sweeps_[member->sweep].outputs.push_back({*node, member->is_partial});
    return node.has_value();
  }

  // Whether a value that does not follow from the scores is better made in each block than kept.
  bool IsMadeInBlock(const Op& op, const Layout& layout) const {
    if (op.opcode == Opcode::kConstant) return op.shape().rank() == 0;
    if (op.opcode == Opcode::kIota) {
      return loops::CanLower(op) && layout[op.Int(Attr::kIotaDimension)].size() <= 1;
    }
    if (!IsPointwise(op) && (!MakesScores(op) || kept_.contains(op.result()))) return false;
    const bool widens = op.opcode == Opcode::kConvert &&
                        BitWidth(op.operand_shape(0).type) < BitWidth(op.shape().type);
    return op.opcode == Opcode::kBroadcastInDim || widens || HasRowsAndColumns(layout);
  }

  bool HasRowsAndColumns(const Layout& layout) const {
    const Parts parts = Flattened(layout);
    const auto has_label = [&](Label first, int64_t end) {
      return std::ranges::any_of(
          parts, [&](Part part) { return part.label >= first && part.label < end; });
    };
    return has_label(scores_.first_row, scores_.first_column) &&
           has_label(scores_.first_column, std::ssize(scores_.sizes));
  }

  std::optional<int> NodeFor(int sweep, Value* value, const Layout& layout, int depth) {
    const Member* member = MemberFor(value);
    if (member != nullptr && Serves(*member, layout) &&
        (member->is_wide || member->sweep == sweep)) {
      return Compute(sweep, value, layout, depth);
    }
    if (member != nullptr && member->is_wide) return std::nullopt;
    const Op* op = value->producer;
    if (member == nullptr && op != nullptr && IsMadeInBlock(*op, layout) &&
        OperandLayouts(*op, layout)) {
      if (op->opcode == Opcode::kDotGeneral) repeated_products_.push_back(value);
      return Compute(sweep, value, layout, depth);
    }
    // Blocks would need it stored, which costs more than the scores. Without them it can fuse.
    if (op != nullptr && IsGenerated(*op) && HasRowsAndColumns(layout) &&
        value->shape.byte_size() > 2 * dot_.shape().byte_size()) {
      return std::nullopt;
    }
    used_.insert(value);
    return Add(sweep, {.value = value, .layout = layout, .is_read = true});
  }

  std::optional<int> Compute(int sweep, Value* value, const Layout& layout, int depth) {
    if (const auto known = nodes_.find({sweep, value, layout}); known != nodes_.end())
      return known->second;
    const Op& op = *value->producer;
    const Member* member = MemberFor(value);
    const std::optional<Layouts> layouts =
        OperandLayouts(op, layout, member != nullptr ? member->folded : Layout());
    if (!layouts || depth + std::ssize(sweeps_[sweep].nodes) > kMostNodes) return std::nullopt;
    Node node = {.value = value, .layout = layout, .follows_scores = member != nullptr};
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const std::optional<int> operand = NodeFor(sweep, op.operands[i], (*layouts)[i], depth + 1);
      if (!operand) return std::nullopt;
      node.operands.push_back(*operand);
    }
    return Add(sweep, std::move(node));
  }

  int Add(int sweep, Node node) {
    std::vector<Node>& nodes = sweeps_[sweep].nodes;
    const auto [entry, added] = nodes_.try_emplace({sweep, node.value, node.layout}, nodes.size());
    if (added) nodes.push_back(std::move(node));
    return entry->second;
  }

  const ir::Block& block_;
  const Op& dot_;
  const ValueSet& kept_;
  Scores scores_;
  absl::flat_hash_map<const Value*, Member> members_;
  absl::flat_hash_map<const Value*, int> waits_;  // SweepsBefore of other values, unless it is 0.
  int effects_wait_ = 0;                          // Side effects keep their order.
  Part cut_;
  ValueSet used_;                                // Whole.
  std::vector<const Value*> repeated_products_;  // Those that do not follow from the scores.
  std::vector<Sweep> sweeps_ = std::vector<Sweep>(kMostSweeps);
  std::map<std::tuple<int, const Value*, Layout>, int> nodes_;
};

Sweeps FindWithRows(const ir::Block& block, const Op& dot, int row_side) {
  std::vector<Dims> cuts;
  for (const int64_t size : dot.shape().dims) cuts.push_back(size > 1 ? Dims{size} : Dims());
  for (ValueSet kept;;) {
    Finder finder(block, dot, row_side, cuts, kept);
    Sweeps found = finder.Run();
    if (!finder.Refine(cuts) && !finder.KeepSharedProducts(kept)) return found;
  }
}

}  // namespace

bool MakesScores(const Op& op) {
  if (op.opcode != Opcode::kDotGeneral || !IsFloat(op.shape().type) || !IsLibraryCall(op))
    return false;
  const auto [batches, rows, depth, columns] = ir::SizesOf(op);
  const int64_t side = std::min(rows, columns);
  return depth <= kMostDepth && side >= (batches > 1 ? 1 : kLeastGrowthWithoutBatch) * depth;
}

Sweeps FindSweeps(const ir::Block& block, const Op& dot) {
  Sweeps best;
  // Fewer sweeps are better, and then fewer partial results, which keep threads from sharing rows.
  const auto cost = [](const Sweeps& found) {
    int64_t partial = 0;
    for (const Sweep& sweep : found.sweeps) {
      partial += std::ranges::count(sweep.outputs, true, &Sweep::Output::is_partial);
    }
    return std::tuple(found.sweeps.empty(), found.sweeps.size(), partial);
  };
  for (const int row_side : {0, 1}) {
    Sweeps found = FindWithRows(block, dot, row_side);
    if (cost(found) < cost(best)) best = std::move(found);
    if (cost(best) == std::tuple(false, 1, 0)) break;
  }
  return best;
}

}  // namespace tilerun::cpu
