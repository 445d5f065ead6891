#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/uses.h"
#include "compiler/loops/index_maps.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

// A load of a vector waits long for a store to a part of it, and this many selects take less.
constexpr int64_t kMostVectors = 4;
constexpr int64_t kMostSummedScalars = 8;

// Whether the update is a whole line of the array along each dimension, or one element thick.
bool IsFlat(const Dims& window, const Dims& dims) {
  return std::ranges::equal(window, dims, [](int64_t x, int64_t y) { return x == 1 || x == y; });
}

Value* Spread(ir::Builder& b, Value* update, const Dims& window, const Dims& dims) {
  return b.Broadcast(b.Reshape(update, window), dims, ir::Sequence(std::ssize(dims)));
}

// Narrows `hit` to the elements at a scalar's place along a dimension.
Value* AndAt(ir::Builder& b, Value* hit, int64_t dim, Value* place) {
  const Shape places = hit->shape.WithType(place->shape.type);
  Value* spread = b.Broadcast(place, places.dims);
  return b.Binary(Opcode::kAnd, hit, b.Compare(ir::Direction::kEq, b.Iota(places, dim), spread));
}

Value* SelectForSlice(const Op& op, ir::Builder& b) {
  const Dims& dims = op.shape().dims;
  const Dims& window = op.operand_shape(1).dims;
  const std::span starts = std::span(op.operands).subspan(2);
  if (!IsFlat(window, dims) || std::ranges::all_of(starts, ir::SplatOf) ||
      !IsSigned(starts[0]->shape.type) || BitWidth(starts[0]->shape.type) < 32) {
    return nullptr;
  }
  Value* hit = b.Splat({ElementType::kPred, dims}, 1);
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    if (window[d] == dims[d]) continue;
    Value* place = b.Binary(Opcode::kMaximum, starts[d], b.IntegerSplat(starts[d]->shape, 0));
    place = b.Binary(Opcode::kMinimum, place, b.IntegerSplat(place->shape, dims[d] - 1));
    hit = AndAt(b, hit, d, b.Convert(place, ElementType::kS32));
  }
  return b.Select(hit, Spread(b, op.operands[1], window, dims), op.operands[0]);
}

Value* SelectForScatter(const Op& op, ir::Builder& b) {
  const Dims& dims = op.shape().dims;
  const loops::WindowMap map = loops::WindowMap::OfScatter(op);
  const int64_t count = std::ssize(map.started_dimensions);
  const ir::Block& region = op.regions[0];
  const bool sets = region.results == ir::Values{region.argument(1)};
  const std::optional<Opcode> combine = ir::SoleBinaryOp(region);
  if (op.operand_shape(1).element_count() != count || ir::SplatOf(op.operands[1]) != nullptr ||
      BitWidth(op.operand_shape(1).type) < 32 || !IsFlat(map.window_sizes, dims) ||
      !(sets || combine == Opcode::kAdd || combine == Opcode::kMultiply)) {
    return nullptr;
  }
  Value* starts = b.Reshape(op.operands[1], {count});
  Value* hit = b.Splat({ElementType::kPred, dims}, 1);
  for (int64_t d = 0; d < std::ssize(dims); ++d) {
    const int64_t i = std::ranges::find(map.started_dimensions, d) - map.started_dimensions.begin();
    if (i < count && map.window_sizes[d] != 1) return nullptr;
    if (i == count && map.window_sizes[d] == dims[d]) continue;
    hit = AndAt(b, hit, d,
                i < count ? b.Reshape(b.SliceInDim(starts, 0, i, i + 1), {})
                          : b.IntegerSplat({ElementType::kS32, {}}, 0));
  }
  Value* update = Spread(b, op.operands[2], map.window_sizes, dims);
  return b.Select(hit, sets ? update : b.Binary(*combine, op.operands[0], update), op.operands[0]);
}

// The array then stays in scalars, and no vector waits. A Runge-Kutta step on one number is such.
bool IsOnlySummed(const Op& update, const ir::Block& body) {
  const auto reads = [&](const Value* x) {
    return x == update.operands[0] || x == update.result();
  };
  return update.shape().element_count() <= kMostSummedScalars &&
         std::ranges::all_of(body.ops, [&](const auto& op) {
           return op.get() == &update || std::ranges::none_of(op->operands, reads) ||
                  (op->opcode == Opcode::kDotGeneral && op->shape().element_count() == 1);
         });
}

void SelectIn(ir::Block& body, const CpuMachine& machine) {
  const ir::Uses uses(body);
  absl::flat_hash_set<const Op*> summed;
  for (const auto& op : body.ops) {
    if (ir::UpdatedArrayCount(*op) == 1 && IsOnlySummed(*op, body)) summed.insert(op.get());
  }
  ir::RewriteBlock(body, [&](Op& op, ir::Builder& b) -> ir::Replacement {
    if (ir::UpdatedArrayCount(op) != 1 || !loops::CanLower(op) || IsComplex(op.shape().type) ||
        op.shape().element_count() * std::max(ByteWidth(op.shape().type), 4) >
            kMostVectors * machine.vectors.bytes) {
      return {};
    }
    if (summed.contains(&op)) return {};
    // A history is only written.
    if (uses.Count(op.operands[0]) == 1 && uses.Count(op.result()) == 1 &&
        uses.SoleUser(op.result()) == nullptr) {
      return {};
    }
    Value* selected = (op.opcode == Opcode::kScatter ? SelectForScatter : SelectForSlice)(op, b);
    return selected != nullptr ? ir::ReplaceWith(selected) : ir::Replacement();
  });
}

}  // namespace

void SelectTinyUpdates(ir::Block& main, const CpuMachine& machine) {
  ir::Walk(main, [&](Op& op) {
    if (op.opcode == Opcode::kWhile) SelectIn(op.regions[1], machine);
  });
}

}  // namespace tilerun::cpu
