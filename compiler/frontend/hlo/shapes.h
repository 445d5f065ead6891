// HLO's shapes and literals. As in compiler/frontend/mlir, what fails in this folder throws a
// Refusal.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/literal.h"
#include "compiler/frontend/expand/refusal.h"
#include "compiler/frontend/hlo/hlo.pb.h"

namespace tilerun::hlo {

using frontend::Invalid;
using frontend::OverLimit;
using frontend::Require;
using frontend::Unsupported;

using Numbers = google::protobuf::RepeatedField<int64_t>;

inline Dims ToDims(const Numbers& numbers) { return {numbers.begin(), numbers.end()}; }

// Text from the program, made fit for a message.
std::string Printable(std::string_view text);

bool IsTuple(const wire::Shape& shape);

// An array, a token or a tuple of them, flattened. A bounded dimension has the size of its bound.
struct Type {
  // The leaves from `first` up to but excluding `limit`.
  struct Member {
    size_t first = 0;
    size_t limit = 0;
    std::vector<Member> members;
  };

  explicit Type(const wire::Shape& shape);

  // The position of the array that a path through nested tuples leads to.
  size_t LeafAt(const Numbers& path) const;

  std::vector<Shape> leaves;  // All valid.
  Member whole;
  bool is_dynamic = false;
};

// The dimensions of an array from the slowest in memory to the fastest.
Dims MajorToMinor(const wire::Shape& shape);

// Row-major.
wire::Shape WriteShape(const Shape& shape);
wire::Shape WriteTuple(std::span<const Shape> members);

// An array of a constant, as it is stored.
struct StoredArray {
  Literal elements;
  Dims permutation;  // Transposes `elements` into the array.
};

std::vector<StoredArray> ReadLiteral(const wire::Literal& literal);

}  // namespace tilerun::hlo
