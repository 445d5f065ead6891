#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>

#include "absl/container/flat_hash_map.h"
#include "compiler/frontend/mlir/attributes.h"
#include "compiler/ir/ir.h"

namespace tilerun::frontend {

// Boils MLIR's nested locations down to the innermost line and the framework's name for the op.
class LocationTable {
 public:
  // `caller` is the location of the call that is being inlined, if any. It gives the start of the
  // scope, and the line for ops of library functions, which have none of their own.
  ir::Location Get(const Attribute& location, const ir::Location& caller);

 private:
  struct Summary {
    std::string_view file;
    int line = 0;
    int column = 0;
    std::string_view scope;
  };

  Summary Summarize(const Attribute& location, int depth);
  Summary Decode(const Attribute& location, int depth);

  int ColumnOf(const Summary& start, int end_line, int end_column);

  using Position = std::tuple<std::string_view, int, int>;  // File, line and column.
  absl::flat_hash_map<uint64_t, Summary> summaries_;        // By attribute.
  absl::flat_hash_map<Position, int> next_columns_;         // By the start of an expression.
  absl::flat_hash_map<std::tuple<Position, int, int>, int> columns_;  // By its start and its end.
};

}  // namespace tilerun::frontend
