#include "compiler/loops/complex_combiners.h"

#include <array>

#include "compiler/ir/builder.h"
#include "compiler/ir/queries.h"

namespace tilerun::loops {
namespace {

using ir::Opcode;

ir::Block ProductOfParts(ElementType type) {
  ir::Block region;
  for (int i = 0; i < 4; ++i) region.AddArgument({type, {}});
  ir::Builder b(region);
  const auto terms = [&](Opcode opcode, int p, int q, int r, int s) {
    ir::Value* first = b.Binary(Opcode::kMultiply, region.argument(p), region.argument(q));
    return b.Binary(opcode, first,
                    b.Binary(Opcode::kMultiply, region.argument(r), region.argument(s)));
  };
  region.results = {terms(Opcode::kSubtract, 0, 2, 1, 3), terms(Opcode::kAdd, 0, 3, 1, 2)};
  return region;
}

}  // namespace

const ir::Block* CombinerOfParts(const ir::Block& region) {
  using enum ElementType;
  const ElementType type = region.argument(0)->shape.type;
  if (!IsComplex(type)) return &region;
  static const auto* const kCombiners =
      new std::array{ir::BinaryRegion(Opcode::kAdd, kF32), ir::BinaryRegion(Opcode::kAdd, kF64),
                     ProductOfParts(kF32), ProductOfParts(kF64)};
  return &(
      *kCombiners)[(ir::SoleBinaryOp(region) == Opcode::kAdd ? 0 : 2) + (type == kC64 ? 0 : 1)];
}

}  // namespace tilerun::loops
