// The tokens, types and constants of the IR's text. Internal to the parser.
#pragma once

#include <cstdint>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "base/literal.h"
#include "compiler/ir/ir.h"

namespace tilerun::ir::text {

struct SyntaxError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Each method first skips spaces and comments, and throws a SyntaxError if it cannot read.
class Reader {
 public:
  explicit Reader(std::string_view text) : text_(text), rest_(text) {}

  [[noreturn]] void Fail(std::string_view message) const;

  bool AtEnd();
  bool Sees(std::string_view token);
  bool Takes(std::string_view token);
  void Expect(std::string_view token);

  // Reads items between commas, and then `closing`.
  void ListUntil(std::string_view closing, absl::FunctionRef<void()> item);

  // Letters, digits, dots and underscores.
  std::string_view Word();
  // The position of the next word among `words`.
  int64_t OneOf(std::span<const std::string_view> words);
  int64_t Integer();
  std::string Quoted();
  Shape Type();
  Literal Dense();
  // Null if the text does not go on with one.
  Location OptionalLocation();

 private:
  std::string_view TakeWhile(absl::FunctionRef<bool(char)> holds);
  ElementType Element();
  void ReadElement(ElementType type, std::byte*& out);
  void ReadNested(ElementType type, std::span<const int64_t> dims, std::byte*& out);

  std::string_view text_;
  std::string_view rest_;
};

// Reads the braces after an op into its attributes. Returns the function that they call, if any.
std::string_view ReadAttributes(Reader& reader, Op& op);

}  // namespace tilerun::ir::text
