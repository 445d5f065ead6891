#include "plugin/pjrt/layouts.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/dims.h"

tilerun::Dims PJRT_Layouts_MemoryLayout::ToStored(const tilerun::Dims& of_array) const {
  return tilerun::ir::Pick(of_array, order);
}

tilerun::Dims PJRT_Layouts_MemoryLayout::FromStored(const tilerun::Dims& of_transpose) const {
  return tilerun::ir::Pick(of_transpose, tilerun::ir::InversePermutation(order));
}

namespace tilerun::pjrt {
namespace {

Layout Describe(const Dims& order) {
  const Dims reversed(order.rbegin(), order.rend());
  return {order, reversed, absl::StrFormat("{%s}", absl::StrJoin(reversed, ",")),
          std::ranges::is_sorted(order)};
}

}  // namespace

Layout* LayoutOf(const Dims& order) {
  if (std::ranges::is_sorted(order)) return RowMajorLayout(order.size());
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::map<Dims, Layout>;
  const std::scoped_lock lock(mutex);
  return &known.try_emplace(order, Describe(order)).first->second;
}

Layout* RowMajorLayout(size_t rank) {
  static auto* const by_rank = [] {
    auto* layouts = new std::vector<Layout>;
    for (int64_t i = 0; i <= kMaxRank; ++i) layouts->push_back(Describe(ir::Sequence(i)));
    return layouts;
  }();
  return &by_rank->at(rank);
}

}  // namespace tilerun::pjrt
