// What holds of each op on any machine. ops.inc states it, with no default for any fact.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "base/element_type.h"
#include "base/export.h"
#include "compiler/ir/opcode.h"

namespace tilerun::ir {

enum class OpKind : uint8_t {
  kElementwise,
  kSource,         // Makes an array from no operand.
  kView,           // Reads one array at indices that follow from the result's.
  kAssembly,       // Takes each element from one of several arrays, by its index.
  kLookup,         // Reads an array at indices that are data.
  kUpdate,         // Changes parts of its first operands, one for each result.
  kFold,           // Combines many elements by a region.
  kProduct,        // Sums products of the elements of two arrays.
  kMatrixRoutine,  // Factors or solves each of a batch of matrices.
  kTransform,      // Takes each line of an array to its spectrum, or back.
  kOrdering,       // Ranks the elements of each line.
  kControl,        // Runs regions that hold ops on arrays.
  kMarker,         // Computes nothing, and keeps other ops apart or in order.
  kCall,           // See builtins.h.
  kFusion,
  kCollective,
  kSharding,
};

// Where the elements of an op's results come from.
enum class Yield : uint8_t {
  kPicked,    // Each is an element of an operand, but for the sign.
  kExact,     // They are new, and never rounded.
  kRounded,   // They are new, and may be rounded.
  kCombined,  // The op's last region decides.
  kUnknown,   // From code that may do anything.
};

// Whether the oldest StableHLO that JAX may have has the op.
enum class Dialect : uint8_t { kHlo, kOwn };

// The types of the operands that an elementwise op takes.
enum class Domain : uint8_t {
  kAny,
  kBits,     // Integers and pred.
  kFloats,   // Real ones.
  kInexact,  // Floats and complex numbers.
  kIntegers,
  kNumbers,  // All but pred.
  kParts,    // Those of complex numbers: f32 and f64.
  kReals,    // Integers and floats.
  kSigned,   // Signed integers, floats and complex numbers.
};

// The finite operands for which an infinite result is exact, and not an overflow.
enum class Poles : uint8_t {
  kNone,
  kAtZero,  // These four speak of the first operand.
  kAtMinusOne,
  kAtUnits,  // 1 and -1.
  kAtI,      // i and -i.
  kLastAtZero,
  kLastWhole,       // The last operand is whole, and not positive.
  kOneOrLastWhole,  // Likewise, or the first is 1.
  kEveryInfinity,
};

// The work for one element, which each target turns into time.
struct ElementCost {
  enum class Class : uint8_t { kPlain, kQuotient, kRoot, kMath };

  Class cost_class;
  // On hardware with basic functions, such as an exponential or a logarithm, how many of those. The
  // plain arithmetic around them counts as one more for each dozen ops.
  int basic_functions;
  // On hardware without them, as many multiplies and adds as would take as long.
  int plain_ops;
};

struct ElementwiseFacts {
  int arity;
  Domain domain;
  ElementCost cost;
  Poles poles;
};

struct OpFacts {
  Opcode opcode;
  OpKind kind;
  Yield yield;
  Dialect dialect;
  std::optional<ElementwiseFacts> elementwise;
};

// In the order of Opcode.
TILERUN_API std::span<const OpFacts> AllOpFacts();

TILERUN_API const OpFacts& FactsOf(Opcode opcode);
// `opcode` must be elementwise.
TILERUN_API const ElementwiseFacts& ElementwiseFactsOf(Opcode opcode);

inline OpKind KindOf(Opcode opcode) { return FactsOf(opcode).kind; }
inline bool IsElementwise(Opcode opcode) { return KindOf(opcode) == OpKind::kElementwise; }
inline bool IsCollective(Opcode opcode) { return KindOf(opcode) == OpKind::kCollective; }

TILERUN_API bool Includes(Domain domain, ElementType type);

// If `name` is `prefix` and the name of a math function, its op.
TILERUN_API std::optional<Opcode> MathFunctionNamed(std::string_view name, std::string_view prefix);

}  // namespace tilerun::ir
