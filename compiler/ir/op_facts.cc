#include "compiler/ir/op_facts.h"

#include "base/status.h"

namespace tilerun::ir {
namespace {

using Class = ElementCost::Class;

constexpr ElementCost kPlain = {Class::kPlain, 0, 1};
constexpr ElementCost Quotient(int plain_ops) { return {Class::kQuotient, 0, plain_ops}; }
constexpr ElementCost Root(int plain_ops) { return {Class::kRoot, 0, plain_ops}; }
constexpr ElementCost Math(int basic_functions, int plain_ops) {
  return {Class::kMath, basic_functions, plain_ops};
}

constexpr OpFacts kFacts[] = {
#define TILERUN_ELEMENTWISE(id, name, arity, domain, yield, dialect, cost, poles) \
  {Opcode::id, OpKind::kElementwise, Yield::yield, Dialect::dialect,              \
   ElementwiseFacts{arity, Domain::domain, cost, Poles::poles}},
#define TILERUN_STRUCTURED(id, name, kind, yield, dialect) \
  {Opcode::id, OpKind::kind, Yield::yield, Dialect::dialect, std::nullopt},
#include "compiler/ir/ops.inc"
};

}  // namespace

std::span<const OpFacts> AllOpFacts() { return kFacts; }

const OpFacts& FactsOf(Opcode opcode) { return kFacts[static_cast<size_t>(opcode)]; }

const ElementwiseFacts& ElementwiseFactsOf(Opcode opcode) {
  const std::optional<ElementwiseFacts>& facts = FactsOf(opcode).elementwise;
  TILERUN_CHECK(facts.has_value());
  return *facts;
}

bool Includes(Domain domain, ElementType type) {
  switch (domain) {
    case Domain::kAny:
      return true;
    case Domain::kBits:
      return IsInteger(type) || type == ElementType::kPred;
    case Domain::kFloats:
      return IsFloat(type);
    case Domain::kInexact:
      return IsFloat(type) || IsComplex(type);
    case Domain::kIntegers:
      return IsInteger(type);
    case Domain::kNumbers:
      return type != ElementType::kPred;
    case Domain::kParts:
      return type == ElementType::kF32 || type == ElementType::kF64;
    case Domain::kReals:
      return IsInteger(type) || IsFloat(type);
    case Domain::kSigned:
      return IsSigned(type) || IsFloat(type) || IsComplex(type);
  }
  TILERUN_UNREACHABLE("an op has no domain");
}

std::optional<Opcode> MathFunctionNamed(std::string_view name, std::string_view prefix) {
  if (!name.starts_with(prefix)) return std::nullopt;
  const std::optional<Opcode> opcode = OpcodeNamed(name.substr(prefix.size()));
  if (!opcode || !IsElementwise(*opcode)) return std::nullopt;
  const bool is_algebraic =
      opcode == Opcode::kAbs || opcode == Opcode::kFma || opcode == Opcode::kSqrt;
  return is_algebraic || ElementwiseFactsOf(*opcode).cost.cost_class == Class::kMath ? opcode
                                                                                     : std::nullopt;
}

}  // namespace tilerun::ir
