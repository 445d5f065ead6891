#include "targets/cpu/blocks/hidden_columns.h"

#include <algorithm>
#include <ranges>

#include "compiler/eval/convert.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "targets/cpu/blocks/op_layouts.h"

namespace tilerun::cpu {
namespace {

using ir::Opcode;
using Kind = HiddenColumns::Check::Kind;

// A mask that hides scores gives them at most this.
constexpr double kLow = -1e4;
// A moderate score added to this changes nothing.
constexpr double kAbsorbing = -1e30;

// The value of a float that is the same everywhere.
std::optional<double> NumberOf(const ir::Value* value) {
  const Literal* splat = ir::SplatOf(value);
  if (splat == nullptr || !IsFloat(value->shape.type)) return std::nullopt;
  double number = 0;
  eval::Convert(value->shape.type, splat->data(), ElementType::kF64,
                reinterpret_cast<std::byte*>(&number), 1);
  return number;
}

Opcode OpcodeOf(const Node& node) {
  return node.is_read ? Opcode::kUndefined : node.value->producer->opcode;
}

bool OnlyMoves(Opcode opcode) {
  return opcode == Opcode::kBroadcastInDim || opcode == Opcode::kReshape ||
         opcode == Opcode::kTranspose;
}

int SourceOf(const Sweep& sweep, int id) {
  while (OnlyMoves(OpcodeOf(sweep.nodes[id]))) id = sweep.nodes[id].operands[0];
  return id;
}

// Works out what each node is in the hidden columns.
class Prover {
 public:
  Prover(const Sweep& sweep, Label column, int mask, bool hides_where_true)
      : sweep_(sweep),
        column_(column),
        facts_(sweep.nodes.size()),
        proof_{mask, hides_where_true, std::vector(sweep.nodes.size(), -1)} {}

  std::optional<HiddenColumns> Run() {
    for (int id = 0; id < std::ssize(facts_); ++id) {
      if (!Visit(id)) return std::nullopt;
    }
    // Its hidden columns keep the zeros that they start with.
    const auto suits = [&](const Sweep::Output& output) {
      return !HasColumns(output.node) || (output.is_partial && facts_[output.node].is_zero);
    };
    return std::ranges::all_of(sweep_.outputs, suits) ? std::optional(proof_) : std::nullopt;
  }

 private:
  struct Facts {
    bool is_uniform = false;  // The same in all hidden columns.
    bool is_zero = false;
    bool is_absorbing = false;
    bool is_moderate = false;  // Given the checks so far.
  };

  bool HasColumns(int id) const { return Has(sweep_.nodes[id].layout, column_); }

  // Returns false if the node needs the hidden columns.
  bool Visit(int id) {
    const Node& node = sweep_.nodes[id];
    const std::vector<int>& operands = node.operands;
    const Opcode opcode = OpcodeOf(node);
    const bool folds = opcode == Opcode::kDotGeneral || opcode == Opcode::kReduce;
    Facts& facts = facts_[id];
    if (!HasColumns(id)) {
      const std::optional<double> number = NumberOf(node.value);
      facts = {true, number == 0, number && *number <= kAbsorbing};
      return !folds || !HasColumns(operands[0]) || SumsZeros(id) || KeepsMaximum(id);
    }
    if (folds) {
      // Each column of the result may then draw on all the columns.
      const Dims folded = FoldedDims(*node.value->producer, 0);
      if (Has(ir::Pick(sweep_.nodes[operands[0]].layout, folded), column_)) return false;
      facts.is_zero = SumsZeros(id);
    } else if (opcode == Opcode::kSelect && SourceOf(sweep_, operands[0]) == proof_.mask) {
      StandIn(id, operands[proof_.hides_where_true ? 1 : 2]);
    } else if (!operands.empty()) {
      VisitPointwise(id);
    }
    return true;
  }

  void StandIn(int id, int operand) {
    proof_.stand_ins[id] = operand;
    facts_[id] = facts_[operand];
  }

  void VisitPointwise(int id) {
    const std::vector<int>& operands = sweep_.nodes[id].operands;
    const Opcode opcode = OpcodeOf(sweep_.nodes[id]);
    const auto is_zero = [&](size_t i) { return facts_[operands[i]].is_zero; };
    Facts& facts = facts_[id];
    facts.is_uniform = std::ranges::all_of(operands, [&](int i) { return facts_[i].is_uniform; });
    if (OnlyMoves(opcode) || opcode == Opcode::kConvert) {
      facts.is_zero = is_zero(0);
      facts.is_absorbing =
          facts_[operands[0]].is_absorbing && IsFloat(sweep_.nodes[id].value->shape.type);
    } else if (opcode == Opcode::kExponential || opcode == Opcode::kExp2) {
      facts.is_zero = facts.is_uniform;
      if (facts.is_zero) proof_.checks.push_back({Kind::kIsZero, id});
    } else if (opcode == Opcode::kNegate || opcode == Opcode::kAdd || opcode == Opcode::kSubtract) {
      facts.is_zero = is_zero(0) && is_zero(operands.size() - 1);
    } else if (opcode == Opcode::kSelect) {
      facts.is_zero = is_zero(1) && is_zero(2);
    } else if (opcode == Opcode::kMultiply || opcode == Opcode::kFma) {
      facts.is_zero = (opcode == Opcode::kMultiply || is_zero(2)) && HasZeroFactor(operands);
    } else if (opcode == Opcode::kDivide) {
      facts.is_zero = is_zero(0) && RequireDivisor(operands[1]);
    }
    if (opcode != Opcode::kAdd && opcode != Opcode::kFma) return;
    for (size_t i = opcode == Opcode::kFma ? 2 : 0; i < operands.size(); ++i) {
      const auto is_absorbed = [&](int other) {
        return other == operands[i] || RequireModerate(other);
      };
      if (facts_[operands[i]].is_absorbing && std::ranges::all_of(operands, is_absorbed)) {
        return StandIn(id, operands[i]);
      }
    }
  }

  bool HasZeroFactor(const std::vector<int>& factors) {
    return (facts_[factors[0]].is_zero && RequireModerate(factors[1])) ||
           (facts_[factors[1]].is_zero && RequireModerate(factors[0]));
  }

  bool SumsZeros(int id) {
    const Node& node = sweep_.nodes[id];
    const ir::Op& op = *node.value->producer;
    if (op.opcode == Opcode::kDotGeneral) return HasZeroFactor(node.operands);
    return ir::SoleBinaryOp(op.regions[0]) == Opcode::kAdd && facts_[node.operands[0]].is_zero &&
           facts_[node.operands[1]].is_zero;
  }

  bool KeepsMaximum(int id) {
    const Node& node = sweep_.nodes[id];
    const ir::Op& op = *node.value->producer;
    const bool keeps = op.opcode == Opcode::kReduce && facts_[node.operands[0]].is_uniform &&
                       ir::SoleBinaryOp(op.regions[0]) == Opcode::kMaximum;
    if (keeps) proof_.checks.push_back({Kind::kIsAtMostOther, node.operands[0], id});
    return keeps;
  }

  bool RequireDivisor(int id) {
    if (facts_[id].is_uniform) proof_.checks.push_back({Kind::kHasModerateInverse, id});
    return facts_[id].is_uniform;
  }

  // Adds the checks that keep a node from being infinite or NaN in the hidden columns, if some do.
  bool RequireModerate(int id) {
    const Node& node = sweep_.nodes[id];
    Facts& facts = facts_[id];
    if (facts.is_zero || facts.is_moderate || !IsFloat(node.value->shape.type)) return true;
    const Opcode opcode = OpcodeOf(node);
    constexpr Opcode kTame[] = {Opcode::kAdd,    Opcode::kConvert,  Opcode::kDotGeneral,
                                Opcode::kFma,    Opcode::kMultiply, Opcode::kNegate,
                                Opcode::kSelect, Opcode::kSubtract, Opcode::kTanh};
    // Such a narrow type overflows at moderate numbers.
    const bool is_narrow =
        BitWidth(node.value->shape.type) < 32 && node.value->shape.type != ElementType::kBF16;
    if (facts.is_uniform) {
      proof_.checks.push_back({Kind::kIsModerate, id});
    } else if (node.is_read) {
      proof_.moderate_reads.push_back(id);
    } else if (opcode == Opcode::kDivide) {
      if (is_narrow || !RequireModerate(node.operands[0]) || !RequireDivisor(node.operands[1]))
        return false;
    } else if (!(OnlyMoves(opcode) || (std::ranges::count(kTame, opcode) > 0 && !is_narrow)) ||
               !std::ranges::all_of(node.operands, [&](int i) { return RequireModerate(i); })) {
      return false;
    }
    return facts.is_moderate = true;
  }

  const Sweep& sweep_;
  const Label column_;
  std::vector<Facts> facts_;  // By node.
  HiddenColumns proof_;
};

}  // namespace

std::optional<HiddenColumns> FindHiddenColumns(const Scores& scores, const Sweep& sweep) {
  const Label column = scores.first_column;
  if (column + 1 != std::ssize(scores.sizes)) return std::nullopt;
  for (const Node& node : std::views::reverse(sweep.nodes)) {
    if (OpcodeOf(node) != Opcode::kSelect) continue;
    const int mask = SourceOf(sweep, node.operands[0]);
    if (sweep.nodes[mask].follows_scores || !Has(sweep.nodes[mask].layout, column)) continue;
    for (const int side : {1, 2}) {
      if (!(NumberOf(sweep.nodes[node.operands[side]].value).value_or(0) <= kLow)) continue;
      if (auto proof = Prover(sweep, column, mask, side == 1).Run()) return proof;
    }
  }
  return std::nullopt;
}

}  // namespace tilerun::cpu
