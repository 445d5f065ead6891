#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "compiler/frontend/expand/refusal.h"

namespace tilerun::frontend {

// Reads the primitives of MLIR bytecode from the front of a string, and never past its end.
class ByteReader {
 public:
  struct Flagged {
    uint64_t value;
    bool flag;
  };

  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }

  std::string_view Bytes(uint64_t count) {
    Require(count <= rest_.size(), "the bytecode ends too early");
    const std::string_view bytes = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return bytes;
  }

  uint8_t Byte() { return static_cast<uint8_t>(Bytes(1)[0]); }

  // The trailing zeros of the first byte count the bytes that follow it.
  uint64_t Varint() {
    const uint8_t first = Byte();
    if ((first & 1) != 0) return first >> 1;
    const int more = std::countr_zero(first);
    uint64_t high = 0;
    std::memcpy(&high, Bytes(more).data(), more);
    return more == 8 ? high : (high << 8 | first) >> (more + 1);
  }

  int64_t SignedVarint() {
    const uint64_t zigzag = Varint();
    return static_cast<int64_t>(zigzag >> 1 ^ -(zigzag & 1));
  }

  Flagged VarintWithFlag() {
    const uint64_t both = Varint();
    return {both >> 1, (both & 1) != 0};
  }

  // The length of a list. Each item takes a byte at least, so it is safe to allocate for them.
  size_t Count() { return AsCount(Varint()); }
  size_t AsCount(uint64_t count) const {
    Require(count <= rest_.size(), "a list is longer than the bytecode that holds it");
    return count;
  }

  std::string_view Blob() { return Bytes(Varint()); }

  std::string_view NullTerminated() {
    const std::string_view text = Bytes(rest_.find('\0'));
    Byte();
    return text;
  }

 private:
  std::string_view rest_;
};

// table[index], for an index that came from the bytecode.
template <typename Table>
auto& At(Table& table, uint64_t index) {
  Require(index < table.size(), "the bytecode refers to an entry that it does not have");
  return table[index];
}

}  // namespace tilerun::frontend
