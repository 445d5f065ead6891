#include "feeds/host_embedding.h"

#include <algorithm>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace tilerun::feeds {
namespace {

template <typename Visit>
void ForEach(HostEmbedding::Indices indices, Visit visit) {
  std::visit([&](auto span) { std::ranges::for_each(span, visit); }, indices);
}

template <typename T>
void AddAs(const std::byte* from, std::byte* to, int64_t bytes) {
  const T* __restrict addends = reinterpret_cast<const T*>(from);
  T* __restrict sums = reinterpret_cast<T*>(to);
  for (size_t i = 0; i < bytes / sizeof(T); ++i) sums[i] += addends[i];
}

}  // namespace

void HostEmbedding::Close() {
  MarkClosed();
  const std::atomic<bool> never = false;
  const Turn turn(*this, never);
  if (excuse() == Excuse::kUserKnows) pending_offsets_.clear();
  ApplyPending();
}

absl::Status HostEmbedding::CheckIndices(Indices indices) const {
  std::optional<int64_t> outside;
  ForEach(indices, [&](int64_t index) {
    if ((index < 0 || index >= table_.row_count) && !outside) outside = index;
  });
  if (!outside) return absl::OkStatus();
  return Error(
      absl::StatusCode::kOutOfRange,
      absl::StrFormat("has %d rows, so index %d is out of range", table_.row_count, *outside));
}

void HostEmbedding::Add(const std::byte* from, std::byte* to) const {
  (table_.update_type == ElementType::kF32 ? AddAs<float> : AddAs<double>)(from, to, row_bytes_);
}

std::byte* HostEmbedding::PendingRow(int64_t index) {
  auto found = pending_offsets_.find(index);
  if (found == pending_offsets_.end()) {
    pending_.resize(pending_.size() + row_bytes_);
    found = pending_offsets_.emplace(index, pending_.size() - row_bytes_).first;
  }
  return pending_.data() + found->second;
}

absl::Status HostEmbedding::Lookup(Indices indices, std::byte* rows, Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  TILERUN_RETURN_IF_ERROR(CheckIndices(indices));
  ForEach(indices, [&](int64_t index) { rows = std::copy_n(Row(index), row_bytes_, rows); });
  return absl::OkStatus();
}

absl::Status HostEmbedding::Update(Indices indices, const std::byte* rows, Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  if (table_.update_type != ElementType::kF32 && table_.update_type != ElementType::kF64) {
    return Error(absl::StatusCode::kFailedPrecondition,
                 "is read-only: an update needs a writable table of float32 or float64");
  }
  TILERUN_RETURN_IF_ERROR(CheckIndices(indices));
  // First all that can throw, so that no update is half done.
  if (accumulate_) ForEach(indices, [&](int64_t index) { PendingRow(index); });
  ForEach(indices, [&](int64_t index) {
    Add(rows, accumulate_ ? PendingRow(index) : Row(index));
    rows += row_bytes_;
  });
  return absl::OkStatus();
}

absl::Status HostEmbedding::Notify(Cancelled cancelled) {
  const Turn turn(*this, cancelled);
  if (!turn.ok()) return Refusal();
  ApplyPending();
  return absl::OkStatus();
}

void HostEmbedding::ApplyPending() {
  for (const auto& [index, offset] : pending_offsets_) Add(pending_.data() + offset, Row(index));
  pending_offsets_.clear();
  pending_.clear();
}

}  // namespace tilerun::feeds
