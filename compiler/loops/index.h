#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"

namespace tilerun::loops {

using NodeId = int32_t;

// The least and the greatest value that something may take.
struct Range {
  int64_t low = 0;
  int64_t high = 0;

  bool Within(int64_t limit) const { return low >= 0 && high <= limit; }
  bool Outside(int64_t limit) const { return high < 0 || low > limit; }

  void AddScaled(Range other, int64_t scale) {
    low += scale * (scale > 0 ? other.low : other.high);
    high += scale * (scale > 0 ? other.high : other.low);
  }
};

// An integer as a constant plus multiples of atoms: loop variables, and the few nodes that are not
// affine in them. Equal sums compare equal.
struct Index {
  struct Term {
    NodeId atom;
    int64_t scale;

    bool operator==(const Term&) const = default;

    template <typename H>
    friend H AbslHashValue(H hash, const Term& term) {
      return H::combine(std::move(hash), term.atom, term.scale);
    }
  };

  absl::InlinedVector<Term, 4> terms;  // By atom; no scale is zero.
  int64_t constant = 0;

  static Index Of(NodeId atom) { return {.terms = {{atom, 1}}}; }
  static Index Constant(int64_t value) { return {.constant = value}; }

  int64_t ScaleOf(NodeId atom) const;
  void Add(NodeId atom, int64_t scale);

  Index& operator+=(const Index& other);
  Index operator+(const Index& other) const { return Index(*this) += other; }
  Index operator+(int64_t value) const { return {terms, constant + value}; }
  Index operator*(int64_t factor) const;
  bool operator==(const Index&) const = default;

  template <typename H>
  friend H AbslHashValue(H hash, const Index& index) {
    return H::combine(std::move(hash), index.terms, index.constant);
  }
};

// One for each dimension of an array.
using Indices = std::vector<Index>;

}  // namespace tilerun::loops
