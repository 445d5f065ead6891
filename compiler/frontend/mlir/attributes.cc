#include "compiler/frontend/mlir/attributes.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/str_format.h"
#include "base/arithmetic.h"

namespace tilerun::frontend {
namespace {

using Kind = Attribute::Kind;

constexpr int64_t kMaxExpandedSplatBytes = 16 << 20;

Kind VhloKind(uint64_t code) {
  switch (code) {
    case 1:
      return Kind::kArray;
    case 2:
      return Kind::kBool;
    case 3:   // comparison direction
    case 4:   // comparison type
    case 5:   // custom call API version
    case 7:   // FFT type
    case 12:  // RNG algorithm
    case 13:  // RNG distribution
    case 16:  // transpose
    case 19:  // mode of an accuracy
      return Kind::kEnum;
    case 6:
      return Kind::kDictionary;
    case 8:
      return Kind::kFloat;
    case 9:
      return Kind::kInteger;
    case 10:
      return Kind::kAlias;
    case 14:
      return Kind::kString;
    case 15:
      return Kind::kTensor;
    case 20:
      return Kind::kAccuracy;
    case 23:
      return Kind::kMeshGroups;
    default:
      return Kind::kOther;
  }
}

Kind BuiltinKind(uint64_t code) {
  switch (code) {
    case 0:
      return Kind::kArray;
    case 1:
      return Kind::kDictionary;
    case 2:
      return Kind::kString;
    case 4:
      return Kind::kSymbol;
    case 8:
      return Kind::kInteger;
    case 9:
      return Kind::kFloat;
    case 10:
      return Kind::kCallSiteLocation;
    case 11:
      return Kind::kFileLocation;
    case 12:
    case 13:
      return Kind::kFusedLocation;
    case 14:
      return Kind::kNameLocation;
    case 18:
      return Kind::kTensor;
    case 22:
      return Kind::kFileRangeLocation;
    default:
      return Kind::kOther;
  }
}

// Copies whole elements, and clears the bits that a narrow type does not use.
Literal LiteralFrom(Shape shape, std::string_view bytes) {
  Literal literal = Literal::FromBytes(std::move(shape), std::as_bytes(std::span(bytes)));
  if (const int bits = BitWidth(literal.shape().type); bits < 8) {
    const auto mask = static_cast<std::byte>((1 << bits) - 1);
    for (std::byte& element : std::span(literal.mutable_data(), bytes.size())) element &= mask;
  }
  return literal;
}

// MLIR has written preds both as bits and as bytes. One byte of all zeros or ones is a splat.
bool IsBitPacked(const Shape& shape, std::string_view bytes) {
  const int64_t count = shape.element_count();
  return shape.type == ElementType::kPred && count > 1 && std::ssize(bytes) == CeilDiv(count, 8) &&
         bytes != "\xFF" && bytes != std::string_view("\0", 1);
}

Literal UnpackBits(const Shape& shape, std::string_view bytes) {
  Literal literal(shape);
  const int64_t count = shape.element_count();
  for (int64_t i = 0; i < count; ++i) {
    literal.mutable_data()[i] = static_cast<std::byte>(bytes[i / 8] >> (i % 8) & 1);
  }
  return literal;
}

int64_t IntegerAt(ElementType type, const std::byte* element) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, ByteWidth(type));
  const int unused = IsSigned(type) ? 64 - BitWidth(type) : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

// The bits of an integer or a float.
uint64_t ReadBits(ByteReader& reader, ElementType type) {
  Require(!IsComplex(type), "a scalar attribute is complex");
  return BitWidth(type) <= 8 ? reader.Byte() : reader.SignedVarint();
}

Dims ReadSignedList(ByteReader& reader) {
  Dims list(reader.Count());
  for (int64_t& item : list) item = reader.SignedVarint();
  return list;
}

}  // namespace

Attribute::Attribute(const Bytecode& bytecode, TypeTable& types, uint64_t index)
    : bytecode_(&bytecode), types_(&types), index_(index) {
  const Bytecode::Entry& entry = At(bytecode.attributes, index);
  if (entry.is_text) return;
  ByteReader reader(entry.bytes);
  code_ = reader.Varint();
  if (entry.dialect == "vhlo") kind_ = VhloKind(code_);
  if (entry.dialect == "builtin") kind_ = BuiltinKind(code_);
  if (entry.dialect == "sdy") kind_ = Kind::kSdy;
  fields_ = reader.rest();
}

std::optional<Attribute> Attribute::NextOptional(ByteReader& fields) const {
  const auto [index, is_present] = fields.VarintWithFlag();
  return is_present ? std::optional(Attribute(*bytecode_, *types_, index)) : std::nullopt;
}

std::string_view Attribute::NextString(ByteReader& fields) const {
  return At(bytecode_->strings, fields.Varint());
}

ByteReader Attribute::FieldsOf(Kind expected) const {
  Require(kind_ == expected, "an attribute is of the wrong kind");
  return fields();
}

int64_t Attribute::AsInt() const {
  if (kind_ == Kind::kBool || kind_ == Kind::kEnum) return static_cast<int64_t>(fields().Varint());
  ByteReader reader = FieldsOf(Kind::kInteger);
  const ElementType type = types_->Element(reader.Varint());
  const uint64_t bits = ReadBits(reader, type);
  return IntegerAt(type, reinterpret_cast<const std::byte*>(&bits));
}

Literal Attribute::AsScalar() const {
  if (kind_ == Kind::kBool) return Literal::Scalar(ElementType::kPred, AsInt() != 0);
  ByteReader reader = kind_ == Kind::kFloat ? fields() : FieldsOf(Kind::kInteger);
  const ElementType type = types_->Element(reader.Varint());
  const uint64_t bits = ReadBits(reader, type);
  return LiteralFrom({type, {}},
                     {reinterpret_cast<const char*>(&bits), static_cast<size_t>(ByteWidth(type))});
}

std::string_view Attribute::AsString() const {
  ByteReader reader = FieldsOf(Kind::kString);
  return NextString(reader);
}

Attribute::Tensor Attribute::AsTensor() const {
  ByteReader reader = FieldsOf(Kind::kTensor);
  const std::vector<Shape>& leaves = types_->Get(reader.Varint()).leaves;
  Require(leaves.size() == 1 && leaves[0].type != ElementType::kToken,
          "a tensor attribute does not have a tensor type");
  const Shape& shape = leaves[0];
  const std::string_view bytes = reader.Blob();
  if (IsBitPacked(shape, bytes)) return {shape, UnpackBits(shape, bytes)};
  if (std::ssize(bytes) == ByteWidth(shape.type))
    return {shape, LiteralFrom({shape.type, {}}, bytes)};
  Require(std::ssize(bytes) == shape.byte_size(), "a tensor's data does not fit its type");
  return {shape, LiteralFrom(shape, bytes)};
}

Literal Attribute::AsSmallLiteral() const {
  const auto [shape, elements] = AsTensor();
  if (elements.shape() == shape) return elements;
  if (shape.byte_size() > kMaxExpandedSplatBytes) {
    OverLimit(absl::StrFormat("an attribute of %s is too large", shape.ToString()));
  }
  Literal literal(shape);
  for (int64_t offset = 0; offset < shape.byte_size(); offset += ByteWidth(shape.type)) {
    std::ranges::copy(elements.bytes(), literal.mutable_data() + offset);
  }
  return literal;
}

Dims Attribute::AsInts() const { return IntegersOf(AsSmallLiteral()); }

Attribute::Alias Attribute::AsAlias() const {
  ByteReader reader = FieldsOf(Kind::kAlias);
  return {ReadSignedList(reader), reader.SignedVarint(), ReadSignedList(reader)};
}

Attribute::Accuracy Attribute::AsAccuracy() const {
  ByteReader reader = FieldsOf(Kind::kAccuracy);
  reader.Varint();  // An absolute error, which promises nothing for large results.
  const auto relative_error = std::bit_cast<double>(reader.SignedVarint());
  const int64_t ulps = reader.SignedVarint();
  const int64_t mode = Next(reader).AsInt();
  Require(mode >= 0 && mode <= static_cast<int>(Accuracy::Mode::kTolerance),
          "an accuracy has an unknown mode");
  return {static_cast<Accuracy::Mode>(mode), relative_error, ulps};
}

std::vector<Attribute> Attribute::AsArray() const {
  ByteReader reader = FieldsOf(Kind::kArray);
  std::vector<Attribute> items;
  for (size_t count = reader.Count(); count > 0; --count) items.push_back(Next(reader));
  return items;
}

std::vector<std::pair<std::string_view, Attribute>> Attribute::AsDictionary() const {
  ByteReader reader = FieldsOf(Kind::kDictionary);
  std::vector<std::pair<std::string_view, Attribute>> entries;
  for (size_t count = reader.Count(); count > 0; --count) {
    const std::string_view key = Next(reader).AsString();
    entries.emplace_back(key, Next(reader));
  }
  return entries;
}

std::optional<Attribute> Attribute::Find(std::string_view key) const {
  ByteReader reader = FieldsOf(Kind::kDictionary);
  for (size_t count = reader.Count(); count > 0; --count) {
    if (Next(reader).AsString() == key) return Next(reader);
    reader.Varint();
  }
  return std::nullopt;
}

Dims IntegersOf(const Literal& literal) {
  const ElementType type = literal.shape().type;
  Require(IsInteger(type) || type == ElementType::kPred, "a list of integers has another type");
  Dims integers(literal.shape().element_count());
  for (size_t i = 0; i < integers.size(); ++i) {
    integers[i] = IntegerAt(type, literal.data() + i * ByteWidth(type));
  }
  return integers;
}

}  // namespace tilerun::frontend
