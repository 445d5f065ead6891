// Rules for elementwise ops, data movement and control flow.

#include <algorithm>

#include "base/arithmetic.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/op_rules.h"

namespace tilerun::ir::rules {
namespace {

bool IsResultType(Opcode opcode, ElementType operand, ElementType result) {
  using enum Opcode;
  switch (opcode) {
    case kConvert:
      return true;
    case kCompare:
    case kIsFinite:
      return result == ElementType::kPred;
    case kAbs:
    case kImag:
    case kReal:
      return result == RealType(operand);
    case kComplex:
      return IsComplex(result) && RealType(result) == operand;
    default:
      return result == operand;
  }
}

// For any two ranges of pointers to values.
bool SameShapes(const auto& first, const auto& second) {
  return std::ranges::equal(first, second,
                            [](const auto& a, const auto& b) { return a->shape == b->shape; });
}

Fault StartIndices(std::span<Value* const> starts, const Shape& array, const Dims& sizes) {
  TILERUN_REQUIRE(std::ssize(starts) == array.rank() && std::ssize(sizes) == array.rank(),
                  "it needs one start and one size for each dimension");
  for (int64_t d = 0; d < array.rank(); ++d) {
    TILERUN_REQUIRE(
        IsInteger(starts[0]->shape.type) && IsScalarOf(starts[d]->shape, starts[0]->shape.type),
        "the starts must be integer scalars of one type");
    TILERUN_REQUIRE(sizes[d] <= array.dims[d], "the slice is larger than the array");
  }
  return nullptr;
}

}  // namespace

bool AreDistinctDims(int64_t rank, std::initializer_list<std::span<const int64_t>> lists) {
  static_assert(kMaxRank <= 64);
  uint64_t seen = 0;
  for (const std::span<const int64_t> list : lists) {
    for (const int64_t dimension : list) {
      if (!InRange(dimension, rank) || (seen >> dimension & 1) != 0) return false;
      seen |= uint64_t{1} << dimension;
    }
  }
  return true;
}

std::optional<int64_t> PaddedSize(int64_t size, int64_t holes, int64_t low, int64_t high) {
  const Wide dilated = size + Wide{std::max<int64_t>(size - 1, 0)} * holes;
  if (holes < 0 || !IsModest(holes) || !IsModest(dilated) || !IsModest(low) || !IsModest(high)) {
    return std::nullopt;
  }
  return static_cast<int64_t>(dilated) + low + high;
}

Fault Elementwise(const Op& op) {
  const ElementType type = op.operands.back()->shape.type;
  for (size_t i = 0; i < op.operands.size(); ++i) {
    const bool is_condition = op.opcode == Opcode::kSelect && i == 0;
    TILERUN_REQUIRE(op.operand_shape(i).dims == op.shape().dims,
                    "operands and the result must have the same dimensions");
    TILERUN_REQUIRE(op.operand_shape(i).type == (is_condition ? ElementType::kPred : type),
                    "an operand has the wrong element type");
  }
  TILERUN_REQUIRE(Includes(ElementwiseFactsOf(op.opcode).domain, type),
                  "it is not defined on this element type");
  TILERUN_REQUIRE(IsResultType(op.opcode, type, op.shape().type),
                  "the result has the wrong element type");
  if (op.opcode == Opcode::kCompare) {
    TILERUN_REQUIRE(
        InRange(op.Int(Attr::kComparisonDirection), static_cast<int64_t>(Direction::kLt) + 1),
        "the direction is unknown");
  }
  if (op.opcode == Opcode::kReducePrecision) {
    TILERUN_REQUIRE(op.Int(Attr::kExponentBits) >= 1 && op.Int(Attr::kExponentBits) <= INT32_MAX &&
                        InRange(op.Int(Attr::kMantissaBits), INT32_MAX),
                    "a number of bits is out of range");
  }
  return nullptr;
}

Fault AfterAll(const Op& op) {
  TILERUN_REQUIRE(op.shape().type == ElementType::kToken, "the result must be a token");
  for (const Value* operand : op.operands) {
    TILERUN_REQUIRE(operand->shape.type == ElementType::kToken, "operands must be tokens");
  }
  return nullptr;
}

Fault BitcastConvert(const Op& op) {
  const bool widens = BitWidth(op.shape().type) > BitWidth(op.operand_shape(0).type);
  const Shape& wide = widens ? op.shape() : op.operand_shape(0);
  const Shape& narrow = widens ? op.operand_shape(0) : op.shape();
  TILERUN_REQUIRE(IsComplex(wide.type) == IsComplex(narrow.type),
                  "it cannot convert between real and complex");
  TILERUN_REQUIRE(BitWidth(wide.type) % BitWidth(narrow.type) == 0,
                  "one width must be a multiple of the other");
  const int64_t ratio = BitWidth(wide.type) / BitWidth(narrow.type);
  TILERUN_REQUIRE(narrow.dims == (ratio == 1 ? wide.dims : Join(wide.dims, {ratio})), kWrongResult);
  return nullptr;
}

Fault BroadcastInDim(const Op& op) {
  const Shape& x = op.operand_shape(0);
  const Dims& mapping = op.Ints(Attr::kBroadcastDimensions);
  TILERUN_REQUIRE(std::ssize(mapping) == x.rank() && AreDistinctDims(op.shape().rank(), {mapping}),
                  "broadcast_dimensions must give each dimension its own place in the result");
  TILERUN_REQUIRE(x.type == op.shape().type, kWrongResult);
  for (int64_t d = 0; d < x.rank(); ++d) {
    TILERUN_REQUIRE(x.dims[d] == 1 || x.dims[d] == op.shape().dims[mapping[d]], kWrongResult);
  }
  return nullptr;
}

Fault Case(const Op& op) {
  TILERUN_REQUIRE(IsScalarOf(op.operand_shape(0), ElementType::kS32),
                  "the index must be an s32 scalar");
  for (const Block& branch : op.regions) {
    TILERUN_REQUIRE(SameShapes(branch.arguments, std::span(op.operands).subspan(1)),
                    "each branch must take the operands after the index");
    TILERUN_REQUIRE(SameShapes(branch.results, op.results), "each branch must return the results");
  }
  return nullptr;
}

Fault Concatenate(const Op& op) {
  const Shape& result = op.shape();
  const int64_t along = op.Int(Attr::kDimension);
  TILERUN_REQUIRE(InRange(along, result.rank()), "the dimension is out of range");
  Wide total = 0;
  for (const Value* part : op.operands) {
    TILERUN_REQUIRE(part->shape.type == result.type && part->shape.rank() == result.rank(),
                    kWrongResult);
    for (int64_t d = 0; d < result.rank(); ++d) {
      TILERUN_REQUIRE(d == along || part->shape.dims[d] == result.dims[d], kWrongResult);
    }
    total += part->shape.dims[along];
  }
  TILERUN_REQUIRE(total == result.dims[along], kWrongResult);
  return nullptr;
}

Fault Constant(const Op& op) {
  TILERUN_REQUIRE(op.literal().shape() == op.shape(), "the value has another shape");
  return nullptr;
}

Fault DynamicSlice(const Op& op) {
  const Shape& x = op.operand_shape(0);
  TILERUN_REQUIRE(op.shape().type == x.type && op.shape().dims == op.Ints(Attr::kSliceSizes),
                  kWrongResult);
  return StartIndices(std::span(op.operands).subspan(1), x, op.shape().dims);
}

Fault DynamicUpdateSlice(const Op& op) {
  const Shape& x = op.operand_shape(0);
  TILERUN_REQUIRE(op.shape() == x && op.operand_shape(1).type == x.type, kWrongResult);
  return StartIndices(std::span(op.operands).subspan(2), x, op.operand_shape(1).dims);
}

Fault Fusion(const Op& op) {
  TILERUN_REQUIRE(SameShapes(op.regions[0].arguments, op.operands) &&
                      SameShapes(op.regions[0].results, op.results),
                  "the region must take the operands and return the results");
  return nullptr;
}

Fault Iota(const Op& op) {
  TILERUN_REQUIRE(InRange(op.Int(Attr::kIotaDimension), op.shape().rank()),
                  "the dimension is out of range");
  return nullptr;
}

Fault OptimizationBarrier(const Op& op) {
  TILERUN_REQUIRE(SameShapes(op.operands, op.results), kWrongResult);
  return nullptr;
}

Fault Pad(const Op& op) {
  const Shape& x = op.operand_shape(0);
  const Dims& low = op.Ints(Attr::kEdgePaddingLow);
  const Dims& high = op.Ints(Attr::kEdgePaddingHigh);
  const Dims& interior = op.Ints(Attr::kInteriorPadding);
  TILERUN_REQUIRE(IsScalarOf(op.operand_shape(1), x.type),
                  "the padding value must be a scalar of the array's type");
  TILERUN_REQUIRE(
      std::ssize(low) == x.rank() && high.size() == low.size() && interior.size() == low.size(),
      "it needs padding for each dimension");
  TILERUN_REQUIRE(op.shape().type == x.type && op.shape().rank() == x.rank(), kWrongResult);
  for (int64_t d = 0; d < x.rank(); ++d) {
    TILERUN_REQUIRE(PaddedSize(x.dims[d], interior[d], low[d], high[d]) == op.shape().dims[d],
                    kWrongResult);
  }
  return nullptr;
}

Fault Reshape(const Op& op) {
  const Shape& x = op.operand_shape(0);
  TILERUN_REQUIRE(op.shape().type == x.type && op.shape().element_count() == x.element_count(),
                  "it must keep the type and the number of elements");
  return nullptr;
}

Fault Reverse(const Op& op) {
  TILERUN_REQUIRE(op.shape() == op.operand_shape(0), kWrongResult);
  TILERUN_REQUIRE(AreDistinctDims(op.shape().rank(), {op.Ints(Attr::kDimensions)}),
                  "a dimension is repeated or out of range");
  return nullptr;
}

Fault Slice(const Op& op) {
  const Shape& x = op.operand_shape(0);
  const Dims& starts = op.Ints(Attr::kStartIndices);
  const Dims& limits = op.Ints(Attr::kLimitIndices);
  const Dims& strides = op.Ints(Attr::kStrides);
  TILERUN_REQUIRE(std::ssize(starts) == x.rank() && limits.size() == starts.size() &&
                      strides.size() == starts.size(),
                  "it needs a start, a limit and a stride for each dimension");
  TILERUN_REQUIRE(op.shape().type == x.type && op.shape().rank() == x.rank(), kWrongResult);
  for (int64_t d = 0; d < x.rank(); ++d) {
    TILERUN_REQUIRE(0 <= starts[d] && starts[d] <= limits[d] && limits[d] <= x.dims[d],
                    "the slice is out of bounds");
    TILERUN_REQUIRE(strides[d] > 0 && IsModest(strides[d]), "a stride is out of range");
    TILERUN_REQUIRE(op.shape().dims[d] == CeilDiv(limits[d] - starts[d], strides[d]), kWrongResult);
  }
  return nullptr;
}

Fault Transposition(const Op& op) {
  const Shape& x = op.operand_shape(0);
  const Dims& permutation = op.Ints(Attr::kPermutation);
  TILERUN_REQUIRE(std::ssize(permutation) == x.rank() && AreDistinctDims(x.rank(), {permutation}),
                  "the permutation must name each dimension once");
  TILERUN_REQUIRE(op.shape().type == x.type && op.shape().dims == Pick(x.dims, permutation),
                  kWrongResult);
  return nullptr;
}

Fault While(const Op& op) {
  const Block& condition = op.regions[0];
  const Block& body = op.regions[1];
  TILERUN_REQUIRE(op.results.size() <= op.operands.size() &&
                      SameShapes(op.results, std::span(op.operands).first(op.results.size())),
                  "the results must match the first operands");
  TILERUN_REQUIRE(
      SameShapes(condition.arguments, op.operands) && SameShapes(body.arguments, op.operands),
      "both regions must take all the operands");
  TILERUN_REQUIRE(
      condition.results.size() == 1 && IsScalarOf(condition.results[0]->shape, ElementType::kPred),
      "the condition must return one pred");
  TILERUN_REQUIRE(SameShapes(body.results, op.results), "the body must return the carries");
  return nullptr;
}

}  // namespace tilerun::ir::rules
