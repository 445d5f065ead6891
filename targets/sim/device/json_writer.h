#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

namespace tilerun::sim {

// Writes JSON from left to right. Protobuf's own printer will not do, as it quotes 64-bit numbers
// and leaves out zeros.
class JsonWriter {
 public:
  // `bracket` is one of "{[" or of "}]".
  JsonWriter& Open(char bracket);
  JsonWriter& Close(char bracket);
  JsonWriter& Key(std::string_view name);

  JsonWriter& Int(int64_t value);
  JsonWriter& Real(double value);
  JsonWriter& Bool(bool value);
  // Bytes that are not UTF-8 stay as they are.
  JsonWriter& Text(std::string_view value);
  // With every field, under its own name. Enums are their names, in lower case.
  JsonWriter& Proto(const google::protobuf::Message& message);

  std::string Take() { return std::move(text_); }

 private:
  JsonWriter& Append(std::string_view value);

  std::string text_;
  bool needs_comma_ = false;
};

}  // namespace tilerun::sim
