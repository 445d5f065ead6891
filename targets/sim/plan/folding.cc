#include "targets/sim/plan/folding.h"

#include <algorithm>
#include <ranges>

#include "absl/container/flat_hash_set.h"
#include "compiler/ir/control_flow.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// Keeping this much alive for longer is not worth a step to avoid.
constexpr int64_t kSmallBytes = 16 << 10;

struct Use {
  const Op* absorber = nullptr;  // Null if several steps, or the block's end, read the value.
  bool absorbs = false;          // Whether the absorber could compute the value as it goes.
};

bool IsView(const Op& op) {
  const ir::OpKind kind = ir::KindOf(op.opcode);
  return kind == ir::OpKind::kSource || kind == ir::OpKind::kView || op.opcode == Opcode::kDeviceId;
}

bool Absorbs(const Op& op, size_t operand) {
  if (ir::IsLoopOrCase(op.opcode)) return false;
  return IsPointwise(op) || op.opcode == Opcode::kReduce ||
         (op.opcode == Opcode::kDynamicUpdateSlice ? operand > 0
                                                   : op.operand_shape(operand).rank() == 0);
}

// What would be freed if nothing read `source` any more.
int64_t FreeableBytes(const Value* source) {
  return source->producer == nullptr || IsView(*source->producer) ? 0 : source->shape.byte_size();
}

class OpFolder {
 public:
  Absorbers Run(const ir::Block& block) {
    for (const auto& op : block.ops) {
      if (IsView(*op) && !op->operands.empty()) {
        const Value* source = Source(op->operands[0]);
        sources_[op->result()] = source;
      }
      if (IsPointwise(*op) && std::ranges::all_of(op->operands, [&](const Value* operand) {
            return NeedsNoArray(Source(operand));
          })) {
        generated_.insert(op->result());
      }
    }
    for (const Value* result : block.results) {
      uses_[result] = {};
      read_later_.insert(Source(result));
    }
    for (const auto& op : std::views::reverse(block.ops)) Visit(*op);
    return std::move(absorbers_);
  }

 private:
  // The array that `value` is a view of.
  const Value* Source(const Value* value) const {
    const auto found = sources_.find(value);
    return found == sources_.end() ? value : found->second;
  }

  bool NeedsNoArray(const Value* source) const {
    const Op* op = source->producer;
    return source->shape.element_count() <= 1 || generated_.contains(source) ||
           (op != nullptr && op->opcode == Opcode::kIota);
  }

  void Visit(const Op& op) {
    const Use use = op.results.size() == 1 ? uses_[op.result()] : Use();
    const bool is_next = use.absorber != nullptr && use.absorber == next_step_;
    if (IsView(op)) {
      // A small slice is copied out, so that it does not keep a large array alive.
      const bool copied =
          op.opcode == Opcode::kSlice && !is_next &&
          !read_later_.contains(Source(op.operands[0])) &&
          FreeableBytes(Source(op.operands[0])) / 4 > op.shape().byte_size() + kSmallBytes;
      if (!copied) {
        for (const Value* operand : op.operands)
          Note(operand, {use.absorber, use.absorbs && KeepsLayout(op)});
        return;
      }
    }
    int64_t freed = 0;
    for (const Value* operand : op.operands) {
      const Value* source = Source(operand);
      if (read_later_.insert(source).second && !generated_.contains(source)) {
        freed = Plus(freed, FreeableBytes(source));
      }
    }
    const bool folds = IsPointwise(op) && use.absorbs &&
                       (is_next || freed <= op.shape().byte_size() + kSmallBytes);
    const Op* absorber = folds ? use.absorber : &op;
    if (!folds) next_step_ = &op;
    absorbers_[&op] = absorber;
    for (size_t i = 0; i < op.operands.size(); ++i)
      Note(op.operands[i], {absorber, Absorbs(op, i)});
  }

  void Note(const Value* value, Use use) {
    const auto [entry, added] = uses_.try_emplace(value, use);
    Use& known = entry->second;
    if (added) return;
    known =
        known.absorber == use.absorber ? Use{use.absorber, known.absorbs && use.absorbs} : Use();
  }

  Absorbers absorbers_;
  absl::flat_hash_map<const Value*, const Value*> sources_;  // Of views.
  absl::flat_hash_map<const Value*, Use> uses_;
  absl::flat_hash_set<const Value*> read_later_;
  // Made from iotas and scalars alone, as random bits are. Making them late keeps nothing alive.
  absl::flat_hash_set<const Value*> generated_;
  const Op* next_step_ = nullptr;
};

}  // namespace

Absorbers FoldOps(const ir::Block& block) { return OpFolder().Run(block); }

bool IsPointwise(const Op& op) {
  return ir::IsElementwise(op.opcode) || op.opcode == Opcode::kPad ||
         op.opcode == Opcode::kConcatenate;
}

bool KeepsLayout(const Op& op) {
  return op.opcode == Opcode::kReshape || op.opcode == Opcode::kBitcastConvert ||
         (op.opcode == Opcode::kBroadcastInDim &&
          op.shape().element_count() == op.operand_shape(0).element_count() &&
          std::ranges::is_sorted(op.Ints(ir::Attr::kBroadcastDimensions)));
}

}  // namespace tilerun::tiles
