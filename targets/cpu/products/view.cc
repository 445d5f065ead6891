#include "targets/cpu/products/view.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <ranges>

#include "compiler/ir/dims.h"

namespace tilerun::library {
namespace {

using ir::Attr;
using ir::Opcode;
using enum ElementType;

// Nothing if a new dimension would span elements that are not evenly spaced.
std::optional<Dims> ReshapedStrides(const Dims& from, const Dims& strides, const Dims& to) {
  Dims reshaped(to.size());
  int64_t left = 1;  // Of the evenly spaced elements that are being shared out, `step` apart.
  int64_t step = 1;
  auto source = std::ssize(from);
  for (auto d = std::ssize(to) - 1; d >= 0; --d) {
    while (left % to[d] != 0) {
      if (from[--source] == 1) continue;
      if (left == 1) step = strides[source];
      if (strides[source] != left * step) return std::nullopt;
      left *= from[source];
    }
    reshaped[d] = step;
    step *= to[d];
    left /= to[d];
  }
  return reshaped;
}

bool IsView(const ir::Op& op, ElementType summed) {
  if (op.results.size() != 1 || op.shape().element_count() == 0) return false;
  if (op.opcode == Opcode::kConvert) {
    const ElementType from = op.operand_shape(0).type;
    if (summed != kS32) return summed == kF32 && Widens(from, op.shape().type);
    // Sums wrap, so all that matters of an element is its low 32 bits.
    const ElementType to = op.shape().type;
    return IsInteger(from) && BitWidth(from) >= 8 && BitWidth(from) <= BitWidth(to) &&
           (BitWidth(to) == 32 ||
            (BitWidth(from) < BitWidth(to) && (IsSigned(to) || !IsSigned(from))));
  }
  if (op.opcode == Opcode::kDynamicSlice) {
    return std::ranges::all_of(op.operands | std::views::drop(1), [](const ir::Value* start) {
      return start->shape.type == kS32 || start->shape.type == kS64;
    });
  }
  return op.opcode == Opcode::kReshape || op.opcode == Opcode::kTranspose ||
         op.opcode == Opcode::kSlice;
}

View Whole(ir::Value* value) { return {value, RowMajorStrides(value->shape.dims)}; }

// Makes a view of the op's operand one of its result, or returns false.
bool Apply(const ir::Op& op, View& view) {
  const Dims& from = op.operand_shape(0).dims;
  if (op.opcode == Opcode::kReshape) {
    const std::optional<Dims> strides = ReshapedStrides(from, view.strides, op.shape().dims);
    if (!strides) return false;
    view.strides = *strides;
  }
  if (op.opcode == Opcode::kTranspose)
    view.strides = ir::Pick(view.strides, op.Ints(Attr::kPermutation));
  for (size_t d = 0; d < from.size(); ++d) {
    if (op.opcode == Opcode::kSlice) {
      view.offset += op.Ints(Attr::kStartIndices)[d] * view.strides[d];
      if (op.shape().dims[d] > 1) view.strides[d] *= op.Ints(Attr::kStrides)[d];
    } else if (op.opcode == Opcode::kDynamicSlice && op.shape().dims[d] < from[d]) {
      view.starts.push_back({op.operands[d + 1], from[d] - op.shape().dims[d], view.strides[d]});
    }
  }
  view.ops.push_back(&op);
  return true;
}

template <typename T>
int64_t Read(const std::byte* bytes) {
  T value = 0;
  std::memcpy(&value, bytes, sizeof(T));
  return value;
}

}  // namespace

bool Widens(ElementType from, ElementType to) {
  if (from == kF16 || from == kBF16) return to == kF32;
  if (ByteWidth(from) != 1 || from == kF8E8M0FNU) return false;
  return to == kF32 || to == kBF16 || (to == kF16 && !IsFloat(from));
}

const std::byte* View::Locate(std::span<std::byte* const> buffers) const {
  int64_t first = offset;
  for (const auto& [index, limit, stride] : starts) {
    const auto read = index->shape.type == kS32 ? Read<int32_t> : Read<int64_t>;
    first += std::clamp<int64_t>(read(buffers[index->index]), 0, limit) * stride;
  }
  return buffers[base->index] + first * ByteWidth(base->shape.type);
}

View ViewOf(ir::Value* value, absl::FunctionRef<bool(const ir::Op&)> may_fold) {
  std::vector<const ir::Op*> ops;
  ir::Value* base = value;
  while (base->producer != nullptr && IsView(*base->producer, value->shape.type) &&
         may_fold(*base->producer)) {
    ops.push_back(base->producer);
    base = base->producer->operands[0];
  }
  View view = Whole(base);
  for (const ir::Op* op : std::views::reverse(ops)) {
    if (Apply(*op, view)) continue;
    view = Whole(op->operands[0]);
    Apply(*op, view);  // A dense array takes any shape.
  }
  return view;
}

}  // namespace tilerun::library
