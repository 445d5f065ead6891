#include <cstddef>
#include <vector>

#include "compiler/formulas/complex.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Op;
using ir::Opcode;
using ir::Value;

constexpr ir::Threshold<int64_t> kLeastLength(256, /*least=*/4);
constexpr ir::Threshold<int64_t> kLeastElements(32 << 10);

Value* Terms(ir::Builder& b, Value* x, Value* y) {
  if (!IsComplex(x->shape.type)) return b.Binary(Opcode::kMultiply, x, y);
  const auto parts = [&](Value* z) {
    return formulas::Complex{{&b, b.Unary(Opcode::kReal, z)}, {&b, b.Unary(Opcode::kImag, z)}};
  };
  const formulas::Complex first = parts(x);
  const formulas::Complex product = first * parts(y);
  return b.Binary(Opcode::kComplex, product.re.value, product.im.value);
}

ir::Replacement Expand(Op& op, ir::Builder& b) {
  if (op.opcode != Opcode::kDotGeneral || !IsGenerated(op)) return {};
  const ir::DotSide sides[] = {ir::SideOf(op, 0), ir::SideOf(op, 1)};
  const int large =
      op.operand_shape(1).element_count() > op.operand_shape(0).element_count() ? 1 : 0;
  const Shape& operand = op.operand_shape(large);
  const Dims lengths = ir::Pick(operand.dims, sides[large].summed);
  const int64_t rank = op.shape().rank();
  if (Product(lengths) < kLeastLength || operand.element_count() < kLeastElements ||
      rank + std::ssize(lengths) > kMaxRank) {
    return {};
  }

  // The large operand's free dimensions go last, so that vectors can run along them.
  const int64_t batch_rank = std::ssize(sides[0].batching);
  const int64_t lhs_end = op.operand_shape(0).rank() - std::ssize(lengths);
  const Dims free[] = {ir::Sequence(lhs_end - batch_rank, batch_rank),
                       ir::Sequence(rank - lhs_end, lhs_end)};
  const Dims order = ir::Join(ir::Join(ir::Sequence(batch_rank), free[1 - large]), free[large]);
  const Dims sums = ir::Pick(op.shape().dims, order);

  // The products are laid out as the large operand is: summed along rows, or along columns.
  const bool along_rows = ir::Contains(sides[large].summed, operand.rank() - 1);
  const Shape products =
      op.shape().WithDims(along_rows ? ir::Join(sums, lengths) : ir::Join(lengths, sums));
  if (!products.Validate().ok()) return {};
  const Dims reduced = ir::Sequence(std::ssize(lengths), along_rows ? rank : 0);
  const Dims kept =
      ir::Pick(ir::OtherDims(products.rank(), reduced), ir::InversePermutation(order));
  ir::Values factors;
  for (const int side : {0, 1}) {
    Value* x = op.operands[side];
    const Dims sources =
        ir::Join(ir::Join(sides[side].batching, sides[side].free), sides[side].summed);
    Dims mapping =
        ir::Join(ir::Pick(kept, ir::Join(ir::Sequence(batch_rank), free[side])), reduced);
    if (side != large && along_rows) {
      x = b.Transpose(x, sources);
    } else {
      mapping = ir::Pick(mapping, ir::InversePermutation(sources));
    }
    factors.push_back(b.Broadcast(x, products.dims, mapping));
  }
  Value* zero = b.Constant(
      Literal::FromBytes({products.type, {}}, std::vector<std::byte>(ByteWidth(products.type))));
  Op* sum = b.Reduce({Terms(b, factors[0], factors[1])}, {zero}, reduced,
                     ir::BinaryRegion(Opcode::kAdd, products.type));
  sum->attributes.Set(ir::Attr::kFusesProducts, int64_t{1});
  return ir::ReplaceWith(b.Transpose(sum->result(), ir::InversePermutation(order)));
}

}  // namespace

void ExpandLongDots(ir::Block& main) { ir::RewriteAll(main, Expand); }

}  // namespace tilerun::cpu
