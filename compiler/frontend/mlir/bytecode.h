// The container format of MLIR bytecode, version 6: tables, and a tree of ops that refer to them.
// See https://mlir.llvm.org/docs/BytecodeFormat/. Attributes and types stay encoded until asked
// for.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace tilerun::frontend {

// How deep regions, and also attributes and types, may nest in the bytecode.
inline constexpr int kMaxNesting = 128;

// Numbers the values of a whole file, unlike the bytecode's own numbers, which start again.
using ValueId = size_t;

struct ValueRange {
  ValueId first = 0;
  size_t count = 0;
};

struct EncodedOp;

// StableHLO has no branches, so a region is one block.
struct EncodedRegion {
  ValueRange arguments;
  std::vector<EncodedOp> ops;
};

struct EncodedOp {
  size_t name = 0;        // In Bytecode::op_names.
  uint64_t location = 0;  // In Bytecode::attributes.
  std::optional<uint64_t>
      dictionary;               // Likewise: the attributes that the op's dialect does not define.
  std::string_view properties;  // The attributes that it does, in the order of their names.
  absl::InlinedVector<ValueId, 3> operands;  // Each is defined before this op.
  ValueRange results;
  std::vector<EncodedRegion> regions;
};

// Points into the bytes that it was parsed from.
struct Bytecode {
  struct OpName {
    std::string_view dialect;
    std::string_view name;
  };
  struct Entry {
    std::string_view dialect;
    std::string_view bytes;
    bool is_text = false;  // In MLIR's text form, as the dialect has no encoding for it.
  };

  std::vector<std::string_view> strings;
  std::vector<OpName> op_names;
  std::vector<Entry> attributes;
  std::vector<Entry> types;
  std::vector<uint64_t> value_types;  // By ValueId, in `types`.
  EncodedOp module;
};

// Throws a Refusal.
Bytecode ParseBytecode(std::string_view bytes);

}  // namespace tilerun::frontend
