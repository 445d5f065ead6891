#include "targets/sim/device/json_writer.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"

namespace tilerun::sim {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// `index` is -1 for a field that is not repeated.
void WriteValue(const Message& message, const FieldDescriptor* field, int index, JsonWriter& json) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
#define TILERUN_GET(Type)                           \
  (index < 0 ? reflection.Get##Type(message, field) \
             : reflection.GetRepeated##Type(message, field, index))
  switch (field->cpp_type()) {
    case FieldDescriptor::CPPTYPE_INT32:
      json.Int(TILERUN_GET(Int32));
      break;
    case FieldDescriptor::CPPTYPE_UINT32:
      json.Int(TILERUN_GET(UInt32));
      break;
    case FieldDescriptor::CPPTYPE_INT64:
      json.Int(TILERUN_GET(Int64));
      break;
    case FieldDescriptor::CPPTYPE_DOUBLE:
      json.Real(TILERUN_GET(Double));
      break;
    case FieldDescriptor::CPPTYPE_BOOL:
      json.Bool(TILERUN_GET(Bool));
      break;
    case FieldDescriptor::CPPTYPE_ENUM:
      json.Text(absl::AsciiStrToLower(TILERUN_GET(Enum)->name()));
      break;
    case FieldDescriptor::CPPTYPE_STRING:
      json.Text(TILERUN_GET(String));
      break;
    case FieldDescriptor::CPPTYPE_MESSAGE:
      json.Proto(TILERUN_GET(Message));
      break;
    default:
      TILERUN_UNREACHABLE("a field of a type that has no JSON");
  }
#undef TILERUN_GET
}

}  // namespace

JsonWriter& JsonWriter::Append(std::string_view value) {
  if (std::exchange(needs_comma_, true)) text_ += ',';
  text_ += value;
  return *this;
}

JsonWriter& JsonWriter::Open(char bracket) {
  Append({&bracket, 1});
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::Close(char bracket) {
  text_ += bracket;
  needs_comma_ = true;
  return *this;
}

JsonWriter& JsonWriter::Key(std::string_view name) {
  Text(name);
  text_ += ':';
  needs_comma_ = false;
  return *this;
}

JsonWriter& JsonWriter::Int(int64_t value) { return Append(absl::StrCat(value)); }

JsonWriter& JsonWriter::Real(double value) {
  return Append(std::isfinite(value) ? absl::StrFormat("%.17g", value) : "null");
}

JsonWriter& JsonWriter::Bool(bool value) { return Append(value ? "true" : "false"); }

JsonWriter& JsonWriter::Text(std::string_view value) {
  Append("\"");
  for (const char c : value) {
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ') {
      absl::StrAppendFormat(&text_, "\\u%04x", static_cast<int>(c));
    } else {
      text_ += c;
    }
  }
  text_ += '"';
  return *this;
}

JsonWriter& JsonWriter::Proto(const Message& message) {
  Open('{');
  const google::protobuf::Descriptor& descriptor = *message.GetDescriptor();
  for (int i = 0; i < descriptor.field_count(); ++i) {
    const FieldDescriptor* field = descriptor.field(i);
    Key(field->name());
    if (!field->is_repeated()) {
      WriteValue(message, field, -1, *this);
      continue;
    }
    Open('[');
    const int size = message.GetReflection()->FieldSize(message, field);
    for (int index = 0; index < size; ++index) WriteValue(message, field, index, *this);
    Close(']');
  }
  return Close('}');
}

}  // namespace tilerun::sim
