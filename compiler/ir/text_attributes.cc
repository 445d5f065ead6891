// Turns StableHLO's forms of attributes back into the IR's flat ones.

#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/ir/text_reader.h"
#include "compiler/ir/text_syntax.h"

namespace tilerun::ir::text {
namespace {

// A table of integers, row by row, and its number of columns.
std::pair<Dims, int64_t> ReadTable(Reader& reader) {
  const Literal table = reader.Dense();
  if (table.shape().type != ElementType::kS64 || table.shape().rank() != 2) {
    reader.Fail("expected a table of i64");
  }
  const std::span<const int64_t> numbers = table.values<int64_t>();
  return {Dims(numbers.begin(), numbers.end()), table.shape().dims[1]};
}

Dims ReadList(Reader& reader, std::string_view closing) {
  Dims list;
  reader.ListUntil(closing, [&] { list.push_back(reader.Integer()); });
  return list;
}

Attribute ReadValue(Reader& reader) {
  const auto enumerator = [&](std::span<const std::string_view> words) {
    const int64_t position = reader.OneOf(words);
    reader.Expect(">");
    return position;
  };
  if (reader.Sees("\"")) return reader.Quoted();
  if (reader.Sees("dense<")) return ReadTable(reader).first;
  if (reader.Takes("[")) return ReadList(reader, "]");
  if (reader.Takes("array<i64")) {
    reader.Takes(":");
    return ReadList(reader, ">");
  }
  if (reader.Takes("#stablehlo<fft_type")) return enumerator(kFftTypes);
  if (reader.Takes("#stablehlo<transpose")) return enumerator(kTransposes) + 1;
  if (reader.Takes("true")) return int64_t{1};
  if (reader.Takes("false")) return int64_t{0};
  const int64_t integer = reader.Integer();
  if (reader.Takes(":")) reader.Word();
  return integer;
}

void ReadPlainEntry(Reader& reader, std::string_view name, Op& op) {
  if (name.starts_with(kOwn)) name.remove_prefix(std::string_view(kOwn).size());
  if (name == "all_gather_dim" || name == "scatter_dimension") name = "dimension";
  if (name == "split_count") name = "group_size";
  const std::optional<Attr> attr = AttrNamed(name);
  if (!attr) reader.Fail(absl::StrFormat("no attribute has the name %s", name));
  op.attributes.Set(*attr, ReadValue(reader));
}

void ReadDimensionNumbers(Reader& reader, Op& op) {
  reader.Expect("#");
  reader.Word();
  reader.Expect("<");
  reader.Takes("raw");
  reader.ListUntil(">", [&] {
    const std::string_view name = reader.Word();
    reader.Expect("=");
    ReadPlainEntry(reader, name, op);
  });
}

void ReadChannel(Reader& reader, Op& op) {
  for (const char* token : {"#stablehlo.channel_handle<", "handle", "="}) reader.Expect(token);
  const int64_t channel = reader.Integer();
  for (const char* token : {",", "type", "=", "1", ">"}) reader.Expect(token);
  if (op.opcode == Opcode::kSend || op.opcode == Opcode::kRecv) {
    op.attributes.Set(Attr::kChannelId, channel);
  }
}

void ReadTripCount(Reader& reader, Op& op) {
  for (const char* token : {"{", "trip_count", "=", "\""}) reader.Expect(token);
  op.attributes.Set(Attr::kTripCount, reader.Integer());
  for (const char* token : {"\"", "}"}) reader.Expect(token);
}

}  // namespace

std::string_view ReadAttributes(Reader& reader, Op& op) {
  std::string_view callee;
  if (!reader.Takes("{")) return callee;
  reader.ListUntil("}", [&] {
    const std::string_view name = reader.Word();
    if (name == kElided) reader.Fail("this op's data was too long to print");
    if (name == "use_global_device_ids") return;
    reader.Expect("=");
    if (name == "is_stable") return reader.Expect("true");
    if (name == "channel_handle") return ReadChannel(reader, op);
    if (name == "mhlo.frontend_attributes") return ReadTripCount(reader, op);
    if (name.ends_with("dimension_numbers")) return ReadDimensionNumbers(reader, op);
    if (name == "called_computations") {
      reader.Expect("[@");
      callee = reader.Word();
      reader.Expect("]");
    } else if (name == "replica_groups") {
      auto [groups, size] = ReadTable(reader);
      op.attributes.Set(Attr::kReplicaGroups, std::move(groups));
      op.attributes.Set(Attr::kGroupSize, size);
    } else {
      ReadPlainEntry(reader, name, op);
    }
  });
  return callee;
}

}  // namespace tilerun::ir::text
