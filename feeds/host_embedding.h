#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <variant>
#include <vector>

#include "base/element_type.h"
#include "feeds/feed.h"

namespace tilerun::feeds {

// A table that stays in host memory, of which programs read and change single rows.
class HostEmbedding final : public Feed {
 public:
  using Indices = std::variant<std::span<const int32_t>, std::span<const int64_t>>;

  // The caller keeps the table until Close.
  struct Table {
    std::byte* rows = nullptr;
    int64_t row_count = 0;
    ElementSpec row;  // Of one leaf.
    // kF32 or kF64 if rows can be updated.
    std::optional<ElementType> update_type;
  };

  // With `accumulate`, updates are summed aside until Notify or Close. If the user knows of an
  // error that closes the table, they are dropped.
  HostEmbedding(std::string label, Table table, bool accumulate)
      : Feed(std::move(label)), table_(std::move(table)), accumulate_(accumulate) {}

  absl::Status Accept(const ElementSpec& spec) override { return Compare(table_.row, spec); }
  void Close() override;

  // The device side. `rows` has one row for each index. An index outside the table is OUT_OF_RANGE,
  // and then nothing has changed. Update adds, so repeated indices add up.
  absl::Status Lookup(Indices indices, std::byte* rows, Cancelled cancelled);
  absl::Status Update(Indices indices, const std::byte* rows, Cancelled cancelled);
  absl::Status Notify(Cancelled cancelled);

 private:
  absl::Status CheckIndices(Indices indices) const;
  std::byte* Row(int64_t index) const { return table_.rows + index * row_bytes_; }
  std::byte* PendingRow(int64_t index);
  void ApplyPending();
  void Add(const std::byte* from, std::byte* to) const;

  const Table table_;
  const int64_t row_bytes_ = table_.row.bytes();
  const bool accumulate_;
  // Sums that wait for Notify. They belong to the turn.
  std::unordered_map<int64_t, size_t> pending_offsets_;
  std::vector<std::byte> pending_;
};

}  // namespace tilerun::feeds
