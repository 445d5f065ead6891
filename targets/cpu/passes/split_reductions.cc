#include <algorithm>

#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/threshold.h"
#include "compiler/loops/lower.h"
#include "targets/cpu/passes/even_parts.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

constexpr ir::Threshold<int64_t> kLeastElements(32 << 10, /*least=*/8);
constexpr ir::Threshold<int64_t> kElementsPerPart(8 << 10, /*least=*/2);
// With this many results, threads can share the results instead.
constexpr ir::Threshold<int64_t> kEnoughResults(16, /*least=*/4);
// Along an outer dimension, each lane sums a whole part alone.
constexpr ir::Threshold<int64_t> kLeastRowsPerPart(64, /*least=*/2);
constexpr ir::Threshold<int64_t> kMostRowsPerPart(1024, /*least=*/4);

// Each part starts from the init. StableHLO allows that, but users expect a sum to count it once.
bool MayRepeatInit(const Op& op) {
  const std::optional<Opcode> combine = ir::SoleBinaryOp(op.regions[0]);
  const std::optional<double> init = ir::SplatNumber(op.operands.back());
  if (const Literal* pair = ir::SplatOf(op.operands.back()); IsComplex(op.shape().type))
    return pair != nullptr &&
           std::ranges::all_of(pair->bytes(), [](std::byte x) { return x == std::byte{0}; });
  if (combine == Opcode::kAdd || combine == Opcode::kXor) return init == 0;
  return combine == Opcode::kMultiply ? init == 1 : combine || op.results.size() > 1;
}

int64_t WantedParts(const Op& op) {
  const Shape& input = op.operand_shape(0);
  const int64_t results = op.shape().element_count();
  if (input.element_count() < kLeastElements) return 1;
  const int64_t length = input.element_count() / results;
  int64_t innermost = input.rank() - 1;
  while (input.dims[innermost] == 1) --innermost;
  if (!ir::Contains(op.Ints(Attr::kDimensions), innermost)) {
    return length /
           std::clamp<int64_t>(kElementsPerPart / results, kLeastRowsPerPart, kMostRowsPerPart);
  }
  const bool wanted = results < kEnoughResults || length > 8 * kElementsPerPart;
  return wanted ? length / kElementsPerPart : 1;
}

ir::Replacement Split(Op& op, Builder& b) {
  if (op.opcode != Opcode::kReduce || !loops::CanLower(op) || !MayRepeatInit(op)) return {};
  const Shape& input = op.operand_shape(0);
  int64_t wanted = WantedParts(op);
  if (wanted < 4 || input.rank() == kMaxRank) return {};

  // The parts are whole outer dimensions, and then pieces of the dimension `along`.
  Dims reduced = op.Ints(Attr::kDimensions);
  std::ranges::sort(reduced);
  size_t outer = 0;
  for (; outer + 1 < reduced.size() && input.dims[reduced[outer]] <= wanted; ++outer) {
    wanted /= input.dims[reduced[outer]];
  }
  const int64_t along = reduced[outer];
  const int64_t size = input.dims[along];
  const int64_t parts = EvenPartsNear(size, std::min(wanted, size));
  const int64_t covered = size / parts * parts;

  const Values inits(op.operands.begin() + std::ssize(op.results), op.operands.end());
  const auto reduce_range = [&](int64_t first, int64_t end, int64_t count) {
    Dims dims = input.dims;
    dims[along] = (end - first) / count;
    dims.insert(dims.begin() + along, count);
    Values inputs;
    for (Value* x : std::span(op.operands).first(inits.size())) {
      inputs.push_back(b.Reshape(b.SliceInDim(x, along, first, end), dims));
    }
    Dims within;
    for (const int64_t d : std::span(reduced).subspan(outer)) within.push_back(d + 1);
    Op* partial = b.Reduce(inputs, inits, within, ir::CloneBlock(op.regions[0]));
    if (const ir::Attribute* fuses = op.attributes.Find(Attr::kFusesProducts))
      partial->attributes.Set(Attr::kFusesProducts, *fuses);
    return ir::ResultsOf(*partial);
  };
  Values partials = reduce_range(0, covered, parts);
  if (covered < size) {
    const Values rest = reduce_range(covered, size, 1);
    for (size_t i = 0; i < rest.size(); ++i)
      partials[i] = b.Concatenate({partials[i], rest[i]}, along);
  }
  reduced.resize(outer + 1);
  Op* total = b.Reduce(partials, inits, reduced, ir::CloneBlock(op.regions[0]));
  return Split(*total, b).value_or(ir::ResultsOf(*total));
}

}  // namespace

void SplitReductions(ir::Block& main) { ir::RewriteAll(main, Split); }

}  // namespace tilerun::cpu
