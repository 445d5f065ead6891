#include "targets/cpu/blocks/layout.h"

#include <algorithm>

namespace tilerun::cpu {
namespace {

void Append(Part part, Parts& parts) {
  if (part.size == 1) return;
  if (part.label != kNoLabel || parts.empty() || parts.back().label != kNoLabel) {
    return parts.push_back(part);
  }
  parts.back().size *= part.size;
}

}  // namespace

Layout Unlabelled(const Dims& dims) {
  Layout layout;
  for (const int64_t size : dims) Append({kNoLabel, size}, layout.emplace_back());
  return layout;
}

Parts Flattened(const Layout& layout) {
  Parts all;
  for (const Parts& parts : layout) all.insert(all.end(), parts.begin(), parts.end());
  return all;
}

bool Has(const Layout& layout, Label label) {
  return std::ranges::count(Flattened(layout), label, &Part::label) > 0;
}

Layout WithLabelsBelow(const Layout& layout, Label first) {
  Layout fewer(layout.size());
  for (size_t d = 0; d < layout.size(); ++d) {
    for (const auto [label, size] : layout[d])
      Append({label < first ? label : kNoLabel, size}, fewer[d]);
  }
  return fewer;
}

std::optional<Layout> Reshaped(const Layout& layout, const Dims& dims, Part* cut) {
  Parts parts;
  for (const Part part : Flattened(layout)) Append(part, parts);
  Layout reshaped;
  auto next = parts.begin();
  for (int64_t left : dims) {
    Parts& own = reshaped.emplace_back();
    for (; left > 1 && left % next->size == 0; ++next) {
      left /= next->size;
      own.push_back(*next);
    }
    if (left == 1) continue;
    if (next->size % left != 0) return std::nullopt;
    if (next->label != kNoLabel) {
      if (cut != nullptr) *cut = {next->label, left};
      return std::nullopt;
    }
    next->size /= left;
    own.push_back({kNoLabel, left});
  }
  return reshaped;
}

}  // namespace tilerun::cpu
