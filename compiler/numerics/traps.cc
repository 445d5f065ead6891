// Each op that could raise an exception is followed by ops that look for it. Inside one call of a
// library function, an exception counts only if it shows in what the call returns.

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/numerics/carries.h"
#include "compiler/numerics/exceptions.h"
#include "compiler/numerics/library_functions.h"
#include "compiler/numerics/rewrites.h"

namespace tilerun::numerics {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using Traps = config::FloatingPoint;

// The bits of what tilerun.trap is given. Of several exceptions it reports the lowest.
enum Flag : uint8_t { kInvalid = 1, kDivideByZero = 2, kOverflow = 4 };
constexpr ElementType kFlagsType = ElementType::kS32;

std::string Messages(const std::string& culprit) {
  return absl::StrFormat(
      "trap_invalid: %1$s made a NaN from operands that hold none\n"
      "trap_divide_by_zero: %1$s divided by zero\n"
      "trap_overflow: %1$s overflowed",
      culprit);
}

std::string Describe(const Op& op) {
  if (ir::IsLoopOrCase(op.opcode)) return "a function";
  return absl::StrFormat("%s of %s",
                         op.opcode == Opcode::kCustomCall ? op.String(Attr::kCallTargetName)
                                                          : std::string(Name(op.opcode)),
                         op.shape().ToString());
}

Value* NoFlags(Builder& b, const Dims& dims = {}) { return b.IntegerSplat({kFlagsType, dims}, 0); }

Value* FlagsWhere(Builder& b, Value* condition, int flags) {
  const Dims& dims = condition->shape.dims;
  Value* raised = b.IntegerSplat({kFlagsType, dims}, flags);
  return b.Select(condition, raised, NoFlags(b, dims));
}

Value* Raise(Builder& b, Value* flags, Value* condition, int more) {
  return b.Binary(Opcode::kOr, flags, FlagsWhere(b, condition, more));
}

Value* Lower(Builder& b, Value* flags, Value* condition, int cleared) {
  return b.Binary(Opcode::kAnd, flags, b.Unary(Opcode::kNot, FlagsWhere(b, condition, cleared)));
}

// The flags that these values would bear out: by element if they have `dims`, and else as a whole.
Value* FlagsShownBy(Builder& b, const ir::Values& values, const Dims& dims) {
  Value* shown = NoFlags(b, dims);
  for (Value* x : values) {
    if (!IsFloatOrComplex(x)) continue;
    Value* flags = FlagsWhere(b, b.Unary(Opcode::kNot, IsFinite(b, x)), kDivideByZero | kOverflow);
    shown = b.Binary(Opcode::kOr, shown, OrInto(b, Raise(b, flags, IsNan(b, x), kInvalid), dims));
  }
  return shown;
}

Value* ElementwiseFlags(Builder& b, const Op& op, const Traps& traps) {
  Value* flags = NoFlags(b, op.shape().dims);
  if (traps.trap_invalid()) flags = Raise(b, flags, WasInvalid(b, op), kInvalid);
  if (traps.trap_divide_by_zero() && HasPole(op.opcode)) {
    flags = Raise(b, flags, DividedByZero(b, op), kDivideByZero);
  }
  return traps.trap_overflow() ? Raise(b, flags, Overflowed(b, op), kOverflow) : flags;
}

Value* BulkFlags(Builder& b, const Op& op) {
  Value* before = FlagsShownBy(b, op.operands, {});
  if (ir::IsCollective(op.opcode)) {
    before = b.CreateOne(Opcode::kAllReduce, {before}, before->shape,
                         {{Attr::kGroupSize, op.Int(Attr::kGroupSize)},
                          {Attr::kReplicaGroups, op.Ints(Attr::kReplicaGroups)}});
    before->producer->regions.push_back(ir::BinaryRegion(Opcode::kOr, kFlagsType));
  }
  Value* after = FlagsShownBy(b, ir::ResultsOf(op), {});
  Value* made = b.Binary(Opcode::kAnd, after, b.Unary(Opcode::kNot, before));
  // A NaN from a sum means that terms overflowed both ways, but from a matrix routine that there
  // is no solution.
  const bool is_routine = op.opcode == Opcode::kCholesky || op.opcode == Opcode::kCustomCall;
  return b.Binary(Opcode::kAnd, made,
                  b.IntegerSplat(made->shape, is_routine ? kInvalid : kInvalid | kOverflow));
}

// Whether a loop or a branch does arithmetic, and none but that of the function that it is part of.
bool IsOfLibraryAlone(const Op& owner) {
  bool does_arithmetic = false;
  bool is_alone = true;
  for (const ir::Block& region : owner.regions) {
    ir::Walk(region, [&](const Op& op) {
      if (!MayRound(op) && !IsBulkArithmetic(op)) return;
      does_arithmetic = true;
      is_alone = is_alone && ComeFromOneCall(op, owner);
    });
  }
  return does_arithmetic && is_alone;
}

class TrapInserter {
 public:
  // With `collects`, exceptions fail nothing here, and Run returns their flags.
  TrapInserter(ir::Block& block, const Traps& traps, bool collects)
      : block_(block), b_(block), traps_(traps), calls_(block), collects_(collects) {}

  Value* Run() {
    std::vector<std::unique_ptr<Op>> ops = std::exchange(block_.ops, {});
    for (const auto& op : ops) positions_.emplace(op.get(), positions_.size());
    if (collects_) collected_ = NoFlags(b_);
    for (std::unique_ptr<Op>& owned : ops) {
      Op& op = *owned;
      b_.set_location(op.location);
      Value* loop_flags = ir::IsLoopOrCase(op.opcode) ? InsertIntoRegions(op) : nullptr;
      block_.ops.push_back(std::move(owned));
      if (loop_flags != nullptr || MayRound(op) || IsBulkArithmetic(op)) Schedule(op, loop_flags);
      if (const auto ready = waiting_.extract(&op)) {
        for (const Check& check : ready.mapped()) Insert(check);
      }
      if (calls_.FateOf(op) == nullptr) CheckSpecialCases(op);
    }
    return collected_;
  }

 private:
  struct Check {
    const Op* op;
    Value* loop_flags;                 // Null unless the op is a loop or a branch.
    const LibraryCalls::Fate* excuse;  // Null if every exception counts.
  };

  // Returns a new result with the flags of the regions, unless they fail the run themselves.
  Value* InsertIntoRegions(Op& op) {
    if (!IsOfLibraryAlone(op)) {
      for (ir::Block& region : op.regions) TrapInserter(region, traps_, false).Run();
      return nullptr;
    }
    if (op.opcode == Opcode::kCase) {
      for (ir::Block& branch : op.regions) {
        Value* flags = TrapInserter(branch, traps_, true).Run();
        branch.results.push_back(flags);
      }
      return op.AddResult({kFlagsType, {}});
    }
    ir::Block& body = op.regions[1];
    Value* of_trip = TrapInserter(body, traps_, true).Run();
    Value* flags = AddCarry(op, NoFlags(b_));
    body.results.back() =
        Builder(body, op.location).Binary(Opcode::kOr, body.results.back(), of_trip);
    return flags;
  }

  // A sum that overflowed and then went into a root or a quotient has spoilt a finite result, so
  // only a select excuses an op whose elements are mixed.
  void Schedule(const Op& op, Value* loop_flags) {
    const LibraryCalls::Fate* fate = calls_.FateOf(op);
    if (fate != nullptr && loop_flags == nullptr && !fate->meets_select &&
        !(fate->keeps_positions && KeepsPositions(op))) {
      fate = nullptr;
    }
    const Op* last = &op;
    for (const Value* outcome : fate != nullptr ? fate->outcomes : ir::Values()) {
      if (positions_.at(outcome->producer) > positions_.at(last)) last = outcome->producer;
    }
    waiting_[last].push_back({&op, loop_flags, fate});
  }

  void Insert(const Check& check) {
    const Op& op = *check.op;
    Value* flags = check.loop_flags;
    if (flags == nullptr && !traps_.trap_invalid() && !traps_.trap_overflow() &&
        !HasPole(op.opcode)) {
      return;
    }
    b_.set_location(op.location);
    if (flags == nullptr)
      flags = MayRound(op) ? ElementwiseFlags(b_, op, traps_) : BulkFlags(b_, op);
    if (op.opcode == Opcode::kLog) flags = ExcuseGivenInfinities(op, flags);
    if (check.excuse != nullptr) {
      if (!check.excuse->keeps_positions) flags = OrInto(b_, flags, {});
      Value* shown = FlagsShownBy(b_, check.excuse->outcomes, flags->shape.dims);
      flags = b_.Binary(Opcode::kAnd, flags, shown);
    }
    Report(flags, Describe(op));
  }

  // logsumexp turns the infinities that it is given into zeros, and those back into an infinity.
  Value* ExcuseGivenInfinities(const Op& log, Value* flags) {
    const LibraryCalls::Function function = calls_.Behind(log);
    if (function.ops.empty()) return flags;
    Value* given = FlagsShownBy(b_, function.inputs, flags->shape.dims);
    Value* is_given = b_.Compare(ir::Direction::kNe, given, NoFlags(b_, flags->shape.dims));
    return Lower(b_, flags, is_given, kDivideByZero);
  }

  // At a pole or outside its domain, a function may select a constant, and so raise nothing itself.
  void CheckSpecialCases(const Op& last) {
    const Op* select = &last;
    if (last.opcode == Opcode::kConvert) select = last.operands[0]->producer;
    if (select == nullptr || select->opcode != Opcode::kSelect ||
        (select != &last && calls_.FateOf(*select) == nullptr) ||
        !IsFloatOrComplex(last.result()) || !IsFloatOrComplex(select->result())) {
      return;
    }
    const LibraryCalls::Function function = calls_.Behind(*select);
    ir::Values causes = function.inputs;
    for (const Op* op : function.ops) {
      // A function of whole arrays selects constants for what the user masks out or asks to fill.
      if (op->opcode == Opcode::kGather || op->opcode == Opcode::kReduce) return;
      if (MayRound(*op) && op->opcode != Opcode::kConvert) causes.push_back(op->result());
    }
    if (causes.size() == function.inputs.size()) return;  // A plain `where`, of the user's values.
    b_.set_location(last.location);
    Value* result = select->result();
    Value* flags = FlagsWhere(b_, b_.Unary(Opcode::kNot, IsFinite(b_, result)), kDivideByZero);
    flags = b_.Select(IsNan(b_, result), b_.IntegerSplat(flags->shape, kInvalid), flags);
    Value* explained = FlagsShownBy(b_, causes, result->shape.dims);
    Report(b_.Binary(Opcode::kAnd, flags, b_.Unary(Opcode::kNot, explained)),
           "a function of " + last.shape().ToString());
  }

  void Report(Value* flags, const std::string& culprit) {
    const int chosen = (traps_.trap_invalid() ? kInvalid : 0) |
                       (traps_.trap_divide_by_zero() ? kDivideByZero : 0) |
                       (traps_.trap_overflow() ? kOverflow : 0);
    flags =
        b_.Binary(Opcode::kAnd, OrInto(b_, flags, {}), b_.IntegerSplat({kFlagsType, {}}, chosen));
    if (collects_) {
      collected_ = b_.Binary(Opcode::kOr, collected_, flags);
      return;
    }
    b_.Create(Opcode::kCustomCall, {flags}, {},
              {{Attr::kCallTargetName, std::string("tilerun.trap")},
               {Attr::kBackendConfig, Messages(culprit)},
               {Attr::kHasSideEffect, int64_t{1}}});
  }

  ir::Block& block_;
  Builder b_;
  const Traps& traps_;
  const LibraryCalls calls_;
  const bool collects_;
  Value* collected_ = nullptr;
  absl::flat_hash_map<const Op*, size_t> positions_;
  absl::flat_hash_map<const Op*, std::vector<Check>> waiting_;  // By the op that they must follow.
};

}  // namespace

void InsertTraps(ir::Block& main, const Traps& traps) { TrapInserter(main, traps, false).Run(); }

}  // namespace tilerun::numerics
