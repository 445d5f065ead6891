// Each op that could raise an exception is followed by ops that look for it. Inside one call of a
// library function, an exception counts only if it shows in what the call returns.

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "targets/sim/numerics/carries.h"
#include "targets/sim/numerics/exceptions.h"
#include "targets/sim/numerics/library_functions.h"
#include "targets/sim/numerics/rewrites.h"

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

Value* Without(Builder& b, Value* flags, Value* cleared) {
  return b.Binary(Opcode::kAnd, flags, b.Unary(Opcode::kNot, cleared));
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

// Runs the op again on zeros, with NaNs in place of what it was given, to see which elements of the
// result those reach. `values` are its operands and then its result.
Value* FlagsBeyondReach(Builder& b, const Op& op, ir::Values values) {
  Value* result = values.back();
  values.pop_back();
  const auto reach = [&](bool of_infinities) {
    ir::Values marked = values;
    for (Value*& x : marked) {
      if (!IsFloatOrComplex(x)) continue;
      Value* is_marked = of_infinities ? b.Unary(Opcode::kNot, IsFinite(b, x)) : IsNan(b, x);
      Value* nan = b.Splat(x->shape, NAN);
      x = b.Select(is_marked, nan, b.Splat(x->shape, 0));
    }
    return IsNan(b, b.Clone(op, marked)->result());
  };
  Value* given = FlagsWhere(b, reach(false), kInvalid);
  given = Raise(b, given, reach(true), kOverflow);
  return OrInto(b, Without(b, FlagsShownBy(b, {result}, result->shape.dims), given), {});
}

// `whole` unless `is_in_doubt`. The closer look takes twice the work of the op, so it is a branch.
Value* LookCloser(Builder& b, const Op& op, Value* whole, Value* is_in_doubt) {
  const ir::Values values = ir::Join(op.operands, {op.result()});
  Op* choice =
      b.Create(Opcode::kCase, ir::Join({b.Convert(is_in_doubt, kFlagsType), whole}, values),
               {&whole->shape, 1});
  choice->regions.resize(2);
  ir::Values arguments;
  for (ir::Block& branch : choice->regions) {
    branch.results = {branch.AddArgument(whole->shape)};
    arguments.clear();
    for (const Value* value : values) arguments.push_back(branch.AddArgument(value->shape));
  }
  Builder closer(choice->regions[1], op.location);
  choice->regions[1].results = {FlagsBeyondReach(closer, op, arguments)};
  return choice->result();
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
  Value* made = Without(b, after, before);
  // A NaN from a sum means that terms overflowed both ways, but from a matrix routine that there
  // is no solution.
  const bool is_routine = ir::IsMatrixRoutine(op);
  if (!is_routine && !ir::IsCollective(op.opcode) && op.results.size() == 1 &&
      op.shape().element_count() > 1) {
    Value* both = b.Binary(Opcode::kAnd, before, after);
    made = LookCloser(b, op, made, b.Compare(ir::Direction::kNe, both, NoFlags(b)));
  }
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
    if (collects_) collected_ = NoFlags(b_);
    for (std::unique_ptr<Op>& owned : ops) {
      Op& op = *owned;
      b_.set_location(op.location);
      Value* loop_flags = ir::IsLoopOrCase(op.opcode) ? InsertIntoRegions(op) : nullptr;
      block_.ops.push_back(std::move(owned));
      if (loop_flags != nullptr || MayRound(op) || IsBulkArithmetic(op)) Schedule(op, loop_flags);
      if (calls_.FateOf(op) == nullptr) CheckSpecialCases(op);
      if (const auto ready = waiting_.extract(&op)) {
        for (const Check& check : ready.mapped()) Insert(check);
      }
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
      if (calls_.Precedes(*last, *outcome->producer)) last = outcome->producer;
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
    if (op.opcode == Opcode::kLog || (check.excuse == nullptr && MayRound(op))) {
      flags = Without(b_, flags, FlagsGivenTo(op, op.shape().dims));
    }
    if (check.excuse != nullptr) {
      if (!check.excuse->keeps_positions) flags = OrInto(b_, flags, {});
      Value* earned = NoFlags(b_, flags->shape.dims);
      for (Value* outcome : check.excuse->outcomes) {
        earned =
            b_.Binary(Opcode::kOr, earned, OrInto(b_, FlagsEarnedBy(outcome), flags->shape.dims));
      }
      flags = b_.Binary(Opcode::kAnd, flags, earned);
    }
    Report(flags, Describe(op));
  }

  // The flags that an infinity among the inputs of the function behind `op` would explain.
  Value* FlagsGivenTo(const Op& op, const Dims& dims) {
    const LibraryCalls::Function function = calls_.Behind(op);
    // logsumexp turns such infinities into zeros, and those back into an infinity.
    const bool excuses =
        op.opcode == Opcode::kLog ||
        std::ranges::all_of(function.ops, [](const Op* each) { return KeepsPositions(*each); });
    if (function.ops.empty() || !excuses) return NoFlags(b_, dims);
    Value* infinite = b_.IntegerSplat({kFlagsType, dims}, kDivideByZero | kOverflow);
    return b_.Binary(Opcode::kAnd, FlagsShownBy(b_, function.inputs, dims), infinite);
  }

  // For each element of a value that leaves its call, the flags that the call may have earned.
  Value* FlagsEarnedBy(Value* outcome) {
    Value*& earned = earned_[outcome];
    const Dims& dims = outcome->shape.dims;
    if (earned == nullptr) {
      Value* shown = FlagsShownBy(b_, {outcome}, dims);
      earned = Without(b_, shown, FlagsGivenTo(*outcome->producer, dims));
    }
    return earned;
  }

  // At a pole or outside its domain, a function may select a constant, and so raise nothing itself.
  void CheckSpecialCases(const Op& last) {
    if (!traps_.trap_invalid() && !traps_.trap_divide_by_zero()) return;
    const LibraryCalls::Function function = calls_.Behind(last);
    if (!IsFunctionByCases(last, function)) return;
    b_.set_location(last.location);
    Value* result = last.result();
    const Dims& dims = result->shape.dims;
    Value* flags = FlagsWhere(b_, b_.Unary(Opcode::kNot, IsFinite(b_, result)), kDivideByZero);
    flags = b_.Select(IsNan(b_, result), b_.IntegerSplat(flags->shape, kInvalid), flags);
    flags = Without(b_, flags, FlagsShownBy(b_, function.inputs, dims));
    Value* overflowed = FollowsOverflow(b_, ir::Join(function.ops, {&last}));
    Report(b_.Select(overflowed, NoFlags(b_, dims), flags),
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
              ir::CallAttributes(ir::Builtin::kTrap, Messages(culprit)));
  }

  ir::Block& block_;
  Builder b_;
  const Traps& traps_;
  const LibraryCalls calls_;
  const bool collects_;
  Value* collected_ = nullptr;
  absl::flat_hash_map<const Value*, Value*> earned_;
  absl::flat_hash_map<const Op*, std::vector<Check>> waiting_;  // By the op that they must follow.
};

}  // namespace

void InsertTraps(ir::Block& main, const Traps& traps) { TrapInserter(main, traps, false).Run(); }

}  // namespace tilerun::numerics
