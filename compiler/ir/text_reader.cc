#include "compiler/ir/text_reader.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/text_syntax.h"

namespace tilerun::ir::text {
namespace {

constexpr int64_t kMaxConstantBytes = int64_t{1} << 30;

bool IsInWord(char c) { return absl::ascii_isalnum(c) || c == '_' || c == '.'; }
bool IsInNumber(char c) { return IsInWord(c) || c == '-' || c == '+'; }

template <typename T, typename... Base>
T NumberIn(std::string_view digits, const Reader& reader, Base... base) {
  T number = 0;
  const char* last = std::to_address(digits.end());
  const auto [end, error] = std::from_chars(std::to_address(digits.begin()), last, number, base...);
  if (error != std::errc() || end != last) {
    reader.Fail(absl::StrFormat("\"%s\" is not a number of this type", digits));
  }
  return number;
}

uint64_t BitsIn(std::string_view digits, ElementType type, const Reader& reader) {
  const int unused = 64 - BitWidth(type);
  if (type == ElementType::kF32 && !digits.starts_with("0x")) {
    return std::bit_cast<uint32_t>(NumberIn<float>(digits, reader));
  }
  if (type == ElementType::kF64 && !digits.starts_with("0x")) {
    return std::bit_cast<uint64_t>(NumberIn<double>(digits, reader));
  }
  if (IsSigned(type)) {
    const auto number = NumberIn<int64_t>(digits, reader);
    if (number << unused >> unused != number) reader.Fail("the number is too large for its type");
    return static_cast<uint64_t>(number) << unused >> unused;
  }
  if (IsFloat(type) && !digits.starts_with("0x")) {
    reader.Fail("a narrow float must be given by its bits, as in 0x3F80");
  }
  const auto bits = IsFloat(type) ? NumberIn<uint64_t>(digits.substr(2), reader, 16)
                                  : NumberIn<uint64_t>(digits, reader);
  if (bits << unused >> unused != bits) reader.Fail("the number is too large for its type");
  return bits;
}

}  // namespace

void Reader::Fail(std::string_view message) const {
  const std::string_view read = text_.substr(0, text_.size() - rest_.size());
  const size_t column = read.size() - (read.rfind('\n') + 1);
  throw SyntaxError(absl::StrFormat("line %d, column %d: %s", std::ranges::count(read, '\n') + 1,
                                    column + 1, message));
}

bool Reader::AtEnd() {
  TakeWhile(absl::ascii_isspace);
  while (rest_.starts_with("//")) {
    TakeWhile([](char c) { return c != '\n'; });
    TakeWhile(absl::ascii_isspace);
  }
  return rest_.empty();
}

bool Reader::Sees(std::string_view token) { return !AtEnd() && rest_.starts_with(token); }

bool Reader::Takes(std::string_view token) {
  if (!Sees(token)) return false;
  rest_.remove_prefix(token.size());
  return true;
}

void Reader::Expect(std::string_view token) {
  if (!Takes(token)) Fail(absl::StrFormat("expected \"%s\"", token));
}

void Reader::ListUntil(std::string_view closing, absl::FunctionRef<void()> item) {
  if (Takes(closing)) return;
  item();
  while (Takes(",")) item();
  Expect(closing);
}

std::string_view Reader::TakeWhile(absl::FunctionRef<bool(char)> holds) {
  const std::string_view taken(rest_.begin(), std::ranges::find_if_not(rest_, holds));
  rest_.remove_prefix(taken.size());
  return taken;
}

std::string_view Reader::Word() {
  if (AtEnd() || !IsInWord(rest_[0])) Fail("expected a name");
  return TakeWhile(IsInWord);
}

int64_t Reader::OneOf(std::span<const std::string_view> words) {
  const auto found = std::ranges::find(words, Word());
  if (found == words.end()) Fail(absl::StrFormat("expected a word such as %s", words[0]));
  return found - words.begin();
}

int64_t Reader::Integer() {
  if (AtEnd()) Fail("expected a number");
  return NumberIn<int64_t>(TakeWhile([](char c) { return absl::ascii_isdigit(c) || c == '-'; }),
                           *this);
}

std::string Reader::Quoted() {
  Expect("\"");
  std::string text;
  while (true) {
    text += TakeWhile([](char c) { return c != '"' && c != '\\'; });
    if (rest_.starts_with('"')) break;
    if (rest_.size() < 3) Fail("the string has no end");
    text += static_cast<char>(NumberIn<uint8_t>(rest_.substr(1, 2), *this, 16));
    rest_.remove_prefix(3);
  }
  rest_.remove_prefix(1);
  return text;
}

ElementType Reader::Element() {
  for (int number = 0; number < kElementTypeCount; ++number) {
    const auto type = static_cast<ElementType>(number);
    if (type != ElementType::kToken && Takes(TypeText(type) + ">")) return type;
  }
  Fail("expected the type of an element");
}

Shape Reader::Type() {
  if (Takes("!stablehlo.token")) return {ElementType::kToken, {}};
  Expect("tensor<");
  Shape shape;
  while (!AtEnd() && absl::ascii_isdigit(rest_[0])) {
    shape.dims.push_back(Integer());
    Expect("x");
  }
  shape.type = Element();
  if (const absl::Status status = shape.Validate(); !status.ok())
    Fail(std::string(status.message()));
  return shape;
}

void Reader::ReadElement(ElementType type, std::byte*& out) {
  if (IsComplex(type)) {
    Expect("(");
    ReadElement(RealType(type), out);
    Expect(",");
    ReadElement(RealType(type), out);
    return Expect(")");
  }
  static constexpr std::string_view kTruths[] = {"false", "true"};
  if (AtEnd()) Fail("expected a number");
  const uint64_t bits = type == ElementType::kPred ? static_cast<uint64_t>(OneOf(kTruths))
                                                   : BitsIn(TakeWhile(IsInNumber), type, *this);
  std::memcpy(std::exchange(out, out + ByteWidth(type)), &bits, ByteWidth(type));
}

void Reader::ReadNested(ElementType type, std::span<const int64_t> dims, std::byte*& out) {
  if (dims.empty()) return ReadElement(type, out);
  for (int64_t i = 0; i < dims[0]; ++i) {
    Expect(i == 0 ? "[" : ",");
    ReadNested(type, dims.subspan(1), out);
  }
  Expect("]");
}

Literal Reader::Dense() {
  Expect("dense<");
  Reader elements = *this;  // The type, which says how to read them, comes after.
  TakeWhile([](char c) { return c != '>'; });
  Expect(">");
  Expect(":");
  const Shape shape = Type();
  if (shape.type == ElementType::kToken || shape.byte_size() > kMaxConstantBytes) {
    Fail("a constant must be an array of at most 1 GiB");
  }
  Literal literal(shape);
  std::byte* out = literal.mutable_data();
  if (shape.element_count() > 0) {
    elements.ReadNested(shape.type, elements.Sees("[") ? shape.dims : Dims(), out);
    const int width = ByteWidth(shape.type);
    for (; out != literal.data() + shape.byte_size(); out += width) {
      std::memcpy(out, literal.data(), width);
    }
  }
  elements.Expect(">");
  return literal;
}

Location Reader::OptionalLocation() {
  if (!Takes("loc(")) return nullptr;
  auto location = std::make_shared<SourceLocation>();
  const bool has_scope = [&] {
    Reader ahead = *this;
    ahead.Quoted();
    return !ahead.Sees(":");
  }();
  if (has_scope) location->scope = Quoted();
  if (!has_scope || Takes("(")) {
    location->file = Quoted();
    for (int* number : {&location->line, &location->column}) {
      Expect(":");
      *number = static_cast<int>(Integer());
    }
    if (has_scope) Expect(")");
  }
  Expect(")");
  return location;
}

}  // namespace tilerun::ir::text
