#include "plugin/pjrt/layouts.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "base/packing.h"
#include "compiler/ir/dims.h"

tilerun::Dims PJRT_Layouts_MemoryLayout::ToStored(const tilerun::Dims& of_array) const {
  return tilerun::ir::Pick(of_array, order);
}

tilerun::Dims PJRT_Layouts_MemoryLayout::FromStored(const tilerun::Dims& of_transpose) const {
  return tilerun::ir::Pick(of_transpose, tilerun::ir::InversePermutation(order));
}

namespace tilerun::pjrt {
namespace {

Layout Describe(const Dims& order, bool is_packed) {
  const Dims reversed(order.rbegin(), order.rend());
  return {order, reversed,
          absl::StrFormat("{%s%s}", absl::StrJoin(reversed, ","), is_packed ? ":E(4)" : ""),
          std::ranges::is_sorted(order)};
}

}  // namespace

Layout* LayoutOf(ElementType type, const Dims& order) {
  if (std::ranges::is_sorted(order)) return RowMajorLayout(type, order.size());
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::map<std::pair<Dims, bool>, Layout>;
  const std::scoped_lock lock(mutex);
  return &known.try_emplace({order, IsPacked(type)}, Describe(order, IsPacked(type))).first->second;
}

Layout* RowMajorLayout(ElementType type, size_t rank) {
  static auto* const by_rank = [] {
    auto* layouts = new std::vector<Layout>;
    for (int64_t i = 0; i <= kMaxRank; ++i) {
      for (const bool is_packed : {false, true})
        layouts->push_back(Describe(ir::Sequence(i), is_packed));
    }
    return layouts;
  }();
  return &by_rank->at(2 * rank + IsPacked(type));
}

}  // namespace tilerun::pjrt
