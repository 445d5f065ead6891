#include "compiler/frontend/mlir/locations.h"

#include <algorithm>
#include <climits>
#include <memory>

namespace tilerun::frontend {
namespace {

// A scope grows with each inlined call, and is copied for each op.
constexpr size_t kMaxScopeLength = 1024;

int ReadPosition(ByteReader& reader) {
  return static_cast<int>(std::min<uint64_t>(reader.Varint(), INT_MAX));
}

}  // namespace

ir::Location LocationTable::Get(const Attribute& location, const ir::Location& caller) {
  const Summary own = Summarize(location, 0);
  if (own.file.empty() && own.scope.empty()) return caller;
  auto result = caller ? std::make_shared<ir::SourceLocation>(*caller)
                       : std::make_shared<ir::SourceLocation>();
  if (!own.file.empty()) {
    result->file = own.file;
    result->line = own.line;
    result->column = own.column;
  }
  if (!own.scope.empty() && result->scope.size() < kMaxScopeLength) {
    if (!result->scope.empty()) result->scope += '/';
    result->scope += own.scope.substr(0, kMaxScopeLength);
  }
  return result;
}

LocationTable::Summary LocationTable::Summarize(const Attribute& location, int depth) {
  // A location is only a hint, so one that nests too deep or in a cycle is cut short.
  if (depth > kMaxNesting) return {};
  const auto [known, is_new] = summaries_.try_emplace(location.index());
  if (!is_new) return known->second;
  const Summary summary = Decode(location, depth);
  return summaries_[location.index()] = summary;
}

// Each expression gets a column of its own, and none gets 0, which means unknown. `f(x) + y` starts
// where `f(x)` does, so it gets the column at which that ends.
int LocationTable::ColumnOf(const Summary& start, int end_line, int end_column) {
  const Position position(start.file, start.line, start.column);
  const auto [known, is_new] = columns_.try_emplace(std::tuple(position, end_line, end_column));
  if (is_new) {
    int& next = next_columns_.try_emplace(position, std::max(start.column, 1)).first->second;
    known->second = next;
    next = std::max(end_column, std::min(next, INT_MAX - 1) + 1);
  }
  return known->second;
}

LocationTable::Summary LocationTable::Decode(const Attribute& location, int depth) {
  ByteReader reader = location.fields();
  Summary summary;
  switch (location.kind()) {
    case Attribute::Kind::kFileLocation:
    case Attribute::Kind::kFileRangeLocation: {
      summary.file = location.Next(reader).AsString();
      const uint64_t numbers =
          location.kind() == Attribute::Kind::kFileLocation ? 2 : reader.Varint();
      if (numbers > 0) summary.line = ReadPosition(reader);
      if (numbers > 1) summary.column = ReadPosition(reader);
      if (numbers > 2) {
        const int end_line = numbers > 3 ? ReadPosition(reader) : summary.line;
        summary.column = ColumnOf(summary, end_line, ReadPosition(reader));
      }
      break;
    }
    case Attribute::Kind::kNameLocation: {
      // The outermost name is the op's, and those inside it are of Python functions. JAX may wrap
      // it all in the name of the primitive, with a colon.
      const std::string_view name = location.Next(reader).AsString();
      summary = Summarize(location.Next(reader), depth + 1);
      if (!name.ends_with(':')) summary.scope = name;
      break;
    }
    case Attribute::Kind::kCallSiteLocation: {
      summary = Summarize(location.Next(reader), depth + 1);
      if (!summary.file.empty()) break;
      const std::string_view scope = summary.scope;
      summary = Summarize(location.Next(reader), depth + 1);
      if (!scope.empty()) summary.scope = scope;
      break;
    }
    case Attribute::Kind::kFusedLocation:
      for (size_t count = reader.Count(); count > 0 && summary.file.empty(); --count) {
        summary = Summarize(location.Next(reader), depth + 1);
      }
      break;
    default:
      break;
  }
  return summary;
}

}  // namespace tilerun::frontend
