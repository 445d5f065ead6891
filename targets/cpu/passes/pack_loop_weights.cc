#include <algorithm>

#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/passes/passes.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;

// The library reads rows of this length where they lie.
constexpr ir::Threshold<int64_t> kPanelBytes(256, /*least=*/16);
// With more rows, packing is a small part of the product.
constexpr int64_t kMostRows = 32;
// A copy of larger weights would cost too much memory.
constexpr ir::Threshold<int64_t> kMostBytes(4 << 20);
constexpr ir::Threshold<int64_t> kLeastTrips(8, /*least=*/2);

// Sums of more vectors than this hardly notice that each ends in shuffles.
constexpr int64_t kMostSummedVectors = 16;

bool IsInvariant(const Value* value, const Op& loop) {
  return value->producer == nullptr && value->index >= std::ssize(loop.results);
}

// Generated code sums a matrix's short rows across lanes. Transposed, each row has a lane.
Value* SumDownColumns(const Op& loop, const Op& dot, const CpuMachine& machine, ir::Builder& b) {
  for (const int side : {0, 1}) {
    Value* matrix = dot.operands[side];
    const Shape& shape = matrix->shape;
    if (!IsInvariant(matrix, loop) || shape.rank() != 2 ||
        shape.byte_size() > machine.l2_bytes / 4 || dot.Ints(ir::kDotSummed[side]) != Dims{1} ||
        !dot.Ints(ir::kDotBatching[side]).empty()) {
      continue;
    }
    const int64_t lanes = machine.vectors.bytes / ByteWidth(shape.type);
    if (shape.dims[1] > kMostSummedVectors * lanes ||
        shape.dims[0] < std::min(shape.dims[1], lanes))
      continue;
    // If the other operand has its own vector of sums, they take the lanes.
    const ir::DotSide other = ir::SideOf(dot, 1 - side);
    const Shape& other_shape = dot.operand_shape(1 - side);
    if (ir::Contains(other.free, other_shape.rank() - 1) && other_shape.dims.back() > 1) continue;
    ir::Values operands = dot.operands;
    operands[side] = b.Transpose(matrix, {1, 0});
    Op* product = b.Clone(dot, operands);
    product->attributes.Set(ir::kDotSummed[side], Dims{0});
    return product->result();
  }
  return nullptr;
}

Value* Pack(const Op& loop, const Op& dot, const CpuMachine& machine, ir::Builder& b) {
  // Smaller weights are packed from the cache.
  const ir::Threshold<int64_t> least_bytes(machine.l2_bytes / 4);
  Value* weights = dot.operands[1];
  const Shape& shape = weights->shape;
  const Dims& summed = dot.Ints(Attr::kRhsContractingDimensions);
  if (!IsInvariant(weights, loop) || shape.rank() != 2 || summed.size() != 1 ||
      IsComplex(shape.type) || !dot.Ints(Attr::kRhsBatchingDimensions).empty() ||
      shape.byte_size() < least_bytes || shape.byte_size() > kMostBytes ||
      dot.shape().rank() == kMaxRank) {
    return nullptr;
  }
  const int64_t depth = shape.dims[summed[0]];
  const int64_t columns = shape.dims[1 - summed[0]];
  const int64_t width = kPanelBytes / ByteWidth(shape.type);
  if (columns % width != 0 || dot.shape().element_count() / columns > kMostRows) return nullptr;

  const int64_t panels = columns / width;
  Value* packed = summed[0] == 0
                      ? b.Transpose(b.Reshape(weights, {depth, panels, width}), {1, 0, 2})
                      : b.Transpose(b.Reshape(weights, {panels, width, depth}), {0, 2, 1});
  Dims dims = dot.shape().dims;
  dims.back() = panels;
  dims.push_back(width);
  ir::Attributes attributes = dot.attributes;
  attributes.Set(Attr::kRhsContractingDimensions, Dims{1});
  return b.Reshape(
      b.CreateOne(dot.opcode, {dot.operands[0], packed}, dot.shape().WithDims(dims), attributes),
      dot.shape().dims);
}

}  // namespace

void PackLoopWeights(ir::Block& main, const CpuMachine& machine) {
  bool changed = false;
  ir::Walk(main, [&](Op& loop) {
    if (loop.opcode != Opcode::kWhile) return;
    if (ir::TripCount(loop).value_or(kLeastTrips) < kLeastTrips) return;
    ir::RewriteBlock(loop.regions[1], [&](Op& op, ir::Builder& b) -> ir::Replacement {
      if (op.opcode != Opcode::kDotGeneral) return {};
      Value* product = (IsLibraryCall(op) ? Pack : SumDownColumns)(loop, op, machine, b);
      changed = changed || product != nullptr;
      return product != nullptr ? ir::ReplaceWith(product) : ir::Replacement();
    });
  });
  if (changed) passes::HoistInvariants(main);
}

}  // namespace tilerun::cpu
