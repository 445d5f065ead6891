#include "compiler/frontend/mlir/types.h"

#include <algorithm>
#include <limits>
#include <string>

#include "absl/strings/str_format.h"
#include "compiler/frontend/mlir/byte_reader.h"

namespace tilerun::frontend {
namespace {

using enum ElementType;

// Tuples of tuples can name exponentially many leaves in a few bytes.
constexpr size_t kMaxTupleLeaves = 1 << 20;
constexpr int64_t kDynamicSize = std::numeric_limits<int64_t>::min();
constexpr uint64_t kNoCode = -1;

// The number that starts a type's encoding, in each dialect.
struct Code {
  uint64_t vhlo;
  uint64_t builtin = kNoCode;
};
constexpr Code kBuiltinInteger = {kNoCode, 0};
constexpr Code kComplexType = {1, 9};
constexpr Code kTensor = {20, 13};
constexpr Code kBoundedTensor = {21, 14};
constexpr Code kTokenType = {22};
constexpr Code kTuple = {23, 15};
constexpr Code kQuantized = {24};
constexpr Code kUnrankedTensor = {25, 18};
constexpr Code kQuantizedPerAxis = {30};
// We place all arrays and time all ops ourselves, so these are read as a tensor and as a tuple.
constexpr Code kBuffer = {41};
constexpr Code kFuture = {42};

struct Scalar {
  Code code;
  ElementType type;
};
constexpr Scalar kScalars[] = {
    {{4, 5}, kF32},
    {{13}, kS32},
    {{14}, kS64},
    {{0}, kPred},
    {{2, 3}, kBF16},
    {{3, 4}, kF16},
    {{5, 6}, kF64},
    {{9, 1}, kS64},  // index
    {{31}, kS2},
    {{10}, kS4},
    {{11}, kS8},
    {{12}, kS16},
    {{32}, kU2},
    {{15}, kU4},
    {{16}, kU8},
    {{17}, kU16},
    {{18}, kU32},
    {{19}, kU64},
    {{37, 29}, kF4E2M1FN},
    {{38, 30}, kF6E2M3FN},
    {{39, 31}, kF6E3M2FN},
    {{36, 28}, kF8E3M4},
    {{35, 23}, kF8E4M3},
    {{6, 24}, kF8E4M3FN},
    {{27, 26}, kF8E4M3FNUZ},
    {{29, 27}, kF8E4M3B11FNUZ},
    {{7, 22}, kF8E5M2},
    {{28, 25}, kF8E5M2FNUZ},
    {{40, 32}, kF8E8M0FNU},
    {{43}, kF8E5M3FNU},
};

// An encoded type, read as far as its code.
struct EncodedType {
  explicit EncodedType(const Bytecode::Entry& entry)
      : entry(entry), reader(entry.bytes), code(entry.is_text ? kNoCode : reader.Varint()) {}

  bool Is(Code other) const {
    return code != kNoCode && ((entry.dialect == "vhlo" && code == other.vhlo) ||
                               (entry.dialect == "builtin" && code == other.builtin));
  }

  [[noreturn]] void Refuse() {
    if (Is(kQuantized) || Is(kQuantizedPerAxis)) Unsupported("quantized types are not supported");
    Unsupported(entry.is_text ? absl::StrFormat("the type %s is not supported", Text())
                              : absl::StrFormat("type %d of the dialect %s is not supported", code,
                                                std::string(entry.dialect)));
  }

  std::string Text() const { return std::string(ByteReader(entry.bytes).NullTerminated()); }

  const Bytecode::Entry& entry;
  ByteReader reader;
  uint64_t code;
};

ElementType BuiltinInteger(uint64_t width_and_sign) {
  const uint64_t width = width_and_sign >> 2;
  const bool is_unsigned = (width_and_sign & 3) == 2;
  if (width == 1) return kPred;
  for (const auto& [code, type] : kScalars) {
    if (IsInteger(type) && IsUnsigned(type) == is_unsigned &&
        std::cmp_equal(BitWidth(type), width)) {
      return type;
    }
  }
  Unsupported(absl::StrFormat("integers of %d bits are not supported", width));
}

}  // namespace

ElementType TypeTable::Element(uint64_t index, bool may_be_complex) const {
  EncodedType encoded(At(bytecode_.types, index));
  for (const auto& [code, type] : kScalars) {
    // Older MLIR has no encoding for the narrow floats, and writes their names.
    if (encoded.entry.is_text ? encoded.Text() == Name(type) : encoded.Is(code)) return type;
  }
  if (encoded.Is(kBuiltinInteger)) return BuiltinInteger(encoded.reader.Varint());
  if (encoded.Is(kComplexType) && may_be_complex) {
    const ElementType part = Element(encoded.reader.Varint(), false);
    Require(part == kF32 || part == kF64, "the parts of a complex number must be f32 or f64");
    return part == kF32 ? kC64 : kC128;
  }
  encoded.Refuse();
}

const ValueType& TypeTable::Get(uint64_t index, int depth) {
  std::optional<ValueType>& type = At(decoded_, index);
  if (!type) type = Decode(index, depth);
  return *type;
}

ValueType TypeTable::Decode(uint64_t index, int depth) {
  if (depth > kMaxNesting) OverLimit(absl::StrFormat("tuples nest more than %d deep", kMaxNesting));
  constexpr std::string_view kDynamic = "dynamic shapes are not supported";
  EncodedType encoded(bytecode_.types[index]);
  ByteReader& reader = encoded.reader;
  if (encoded.Is(kTensor) || encoded.Is(kBuffer)) {
    Dims dims(reader.Count());
    for (int64_t& size : dims) size = reader.SignedVarint();
    if (std::ranges::count(dims, kDynamicSize) > 0) Unsupported(kDynamic);
    Shape shape{Element(reader.Varint()), std::move(dims)};
    if (const absl::Status status = shape.Validate(); !status.ok()) {
      throw Refusal{status.code(), std::string(status.message())};
    }
    return {{std::move(shape)}};
  }
  if (encoded.Is(kTuple) || encoded.Is(kFuture)) {
    ValueType tuple;
    for (size_t count = reader.Count(); count > 0; --count) {
      const std::vector<Shape>& leaves = Get(reader.Varint(), depth + 1).leaves;
      tuple_leaves_ += leaves.size();
      if (tuple_leaves_ > kMaxTupleLeaves) {
        OverLimit(absl::StrFormat("tuple types hold more than %d arrays", kMaxTupleLeaves));
      }
      tuple.leaves.insert(tuple.leaves.end(), leaves.begin(), leaves.end());
      tuple.member_sizes.push_back(leaves.size());
    }
    return tuple;
  }
  // Shardy's ops hold StableHLO's own token type, which has no builtin form.
  if (encoded.Is(kTokenType) || encoded.entry.dialect == "stablehlo") return {{Shape{kToken, {}}}};
  if (encoded.Is(kBoundedTensor) || encoded.Is(kUnrankedTensor)) Unsupported(kDynamic);
  encoded.Refuse();
}

}  // namespace tilerun::frontend
