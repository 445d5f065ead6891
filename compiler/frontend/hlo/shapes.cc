#include "compiler/frontend/hlo/shapes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "compiler/ir/dims.h"

namespace tilerun::hlo {
namespace {

using enum ElementType;
using Bytes = std::span<const std::byte>;
using L = wire::Literal;

constexpr int kTuple = 13;
constexpr size_t kMaxShownBytes = 512;

template <auto kField>
Bytes BytesOf(const L& literal) {
  const auto& elements = (literal.*kField)();
  return std::as_bytes(std::span(elements.data(), elements.size()));
}

// Picks the getter of the whole list among its overloads.
template <typename T, const google::protobuf::RepeatedField<T>& (L::*kField)() const>
constexpr auto kList = BytesOf<kField>;

struct TypeRow {
  int number;  // XLA's PrimitiveType.
  ElementType type;
  Bytes (*elements)(const L&);
};

constexpr TypeRow kTypes[] = {
    {1, kPred, kList<bool, &L::preds>},
    {2, kS8, BytesOf<&L::s8s>},
    {3, kS16, BytesOf<&L::s16s>},
    {4, kS32, kList<int32_t, &L::s32s>},
    {5, kS64, kList<int64_t, &L::s64s>},
    {6, kU8, BytesOf<&L::u8s>},
    {7, kU16, BytesOf<&L::u16s>},
    {8, kU32, kList<uint32_t, &L::u32s>},
    {9, kU64, kList<uint64_t, &L::u64s>},
    {10, kF16, BytesOf<&L::f16s>},
    {11, kF32, kList<float, &L::f32s>},
    {12, kF64, kList<double, &L::f64s>},
    {15, kC64, kList<float, &L::c64s>},
    {16, kBF16, BytesOf<&L::bf16s>},
    {17, kToken, nullptr},
    {18, kC128, kList<double, &L::c128s>},
    {19, kF8E5M2, BytesOf<&L::f8e5m2s>},
    {20, kF8E4M3FN, BytesOf<&L::f8e4m3fns>},
    {21, kS4, BytesOf<&L::s4s>},
    {22, kU4, BytesOf<&L::u4s>},
    {23, kF8E4M3B11FNUZ, BytesOf<&L::f8e4m3b11fnuzs>},
    {24, kF8E5M2FNUZ, BytesOf<&L::f8e5m2fnuzs>},
    {25, kF8E4M3FNUZ, BytesOf<&L::f8e4m3fnuzs>},
    {26, kS2, BytesOf<&L::s2s>},
    {27, kU2, BytesOf<&L::u2s>},
    {28, kF8E4M3, BytesOf<&L::f8e4m3s>},
    {29, kF8E3M4, BytesOf<&L::f8e3m4s>},
    {32, kF4E2M1FN, BytesOf<&L::f4e2m1fns>},
    {33, kF8E8M0FNU, BytesOf<&L::f8e8m0fnus>},
    {35, kF6E3M2FN, BytesOf<&L::f6e3m2fns>},
    {36, kF6E2M3FN, BytesOf<&L::f6e2m3fns>},
};
// The senders of HLO have no f8E5M3FNU.
static_assert(std::size(kTypes) == kElementTypeCount - 1);

const TypeRow& RowOf(const wire::Shape& shape) {
  const auto* row = std::ranges::find(kTypes, shape.element_type(), &TypeRow::number);
  if (row == std::end(kTypes)) {
    Unsupported(absl::StrCat("XLA's element type ", shape.element_type(), " is not supported"));
  }
  return *row;
}

Shape ArrayShape(const wire::Shape& given) {
  Shape shape{RowOf(given).type, ToDims(given.dimensions())};
  if (ir::Contains(shape.dims, INT64_MIN)) Unsupported("unbounded dimensions are not supported");
  if (const absl::Status status = shape.Validate(); !status.ok()) {
    throw frontend::Refusal{status.code(), std::string(status.message())};
  }
  return shape;
}

// The parser bounds the depth of this recursion, and of the next.
Type::Member Flatten(const wire::Shape& shape, Type& type) {
  Type::Member member{.first = type.leaves.size()};
  if (IsTuple(shape)) {
    for (const wire::Shape& inner : shape.members()) member.members.push_back(Flatten(inner, type));
  } else {
    type.leaves.push_back(ArrayShape(shape));
    type.is_dynamic |= std::ranges::count(shape.is_dynamic(), true) > 0;
  }
  member.limit = type.leaves.size();
  return member;
}

void AddArrays(const L& literal, std::vector<StoredArray>& arrays) {
  if (IsTuple(literal.shape())) {
    for (const L& member : literal.members()) AddArrays(member, arrays);
    return;
  }
  const Shape shape = ArrayShape(literal.shape());
  Require(shape.type != kToken, "a token cannot be a constant");
  const Bytes bytes = RowOf(literal.shape()).elements(literal);
  Require(std::ssize(bytes) == shape.byte_size(), "a constant's data does not fit its shape");
  const Dims order = MajorToMinor(literal.shape());
  Literal elements = Literal::FromBytes(shape.WithDims(ir::Pick(shape.dims, order)), bytes);
  if (const int bits = BitWidth(shape.type); bits < 8) {
    const auto mask = static_cast<std::byte>((1 << bits) - 1);
    for (std::byte& element : std::span(elements.mutable_data(), bytes.size())) element &= mask;
  }
  arrays.push_back({std::move(elements), ir::InversePermutation(order)});
}

}  // namespace

std::string Printable(std::string_view text) {
  return absl::CHexEscape(std::string(text.substr(0, kMaxShownBytes)));
}

bool IsTuple(const wire::Shape& shape) { return shape.element_type() == kTuple; }

Type::Type(const wire::Shape& shape) { whole = Flatten(shape, *this); }

size_t Type::LeafAt(const Numbers& path) const {
  const Member* member = &whole;
  for (const int64_t index : path) {
    Require(index >= 0 && index < std::ssize(member->members), "the tuple has no such element");
    member = &member->members[index];
  }
  Require(member->members.empty() && member->limit > member->first,
          "an alias must join arrays, not tuples");
  return member->first;
}

Dims MajorToMinor(const wire::Shape& shape) {
  Dims row_major = ir::Sequence(shape.dimensions_size());
  const Numbers& reversed = shape.layout().minor_to_major();
  if (reversed.empty()) return row_major;
  Require(std::ranges::is_permutation(reversed, row_major),
          "a layout must name each dimension once");
  return {reversed.rbegin(), reversed.rend()};
}

wire::Shape WriteShape(const Shape& shape) {
  wire::Shape written;
  written.set_element_type(std::ranges::find(kTypes, shape.type, &TypeRow::type)->number);
  if (shape.type == kToken) return written;
  wire::Shape::Layout& layout = *written.mutable_layout();
  for (const int64_t size : shape.dims) {
    written.add_dimensions(size);
    written.add_is_dynamic(false);
    layout.add_minor_to_major(shape.rank() - written.dimensions_size());
  }
  return written;
}

wire::Shape WriteTuple(std::span<const Shape> members) {
  wire::Shape tuple;
  tuple.set_element_type(kTuple);
  for (const Shape& member : members) *tuple.add_members() = WriteShape(member);
  return tuple;
}

std::vector<StoredArray> ReadLiteral(const wire::Literal& literal) {
  std::vector<StoredArray> arrays;
  AddArrays(literal, arrays);
  return arrays;
}

}  // namespace tilerun::hlo
