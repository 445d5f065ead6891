#include "targets/sim/plan/op_costs.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/arithmetic.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/queries.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;

// To load, compare, branch and store, where each element's fate depends on its value.
constexpr double kScalarCycles = 6;

// Rounded up. The C library's might differ between hosts.
double Log2(double n) { return Real(std::bit_width<uint64_t>(std::max<int64_t>(Count(n), 1) - 1)); }

double ElementwiseCycles(const Op& op, double elements, const Machine& machine) {
  const config::Compute& compute = machine.chip().compute();
  ElementType type = op.shape().type;
  if (ByteWidth(op.operand_shape(0).type) > ByteWidth(type)) type = op.operand_shape(0).type;
  const double words = machine.Vectors(elements, ElementType::kF32);
  const double vectors = IsInteger(type) ? elements : machine.Vectors(elements, type);
  const double parts = IsComplex(type) ? 4 : 1;
  const ir::ElementCost& cost = ir::ElementwiseFactsOf(op.opcode).cost;
  switch (cost.cost_class) {
    case ir::ElementCost::Class::kQuotient:
    case ir::ElementCost::Class::kRoot:
      return parts * std::max(words, vectors) * compute.divide_cycles();
    case ir::ElementCost::Class::kMath:
    case ir::ElementCost::Class::kPlain:
      break;
  }
  return parts * vectors * std::max(cost.basic_functions * compute.transcendental_cycles(), 1);
}

// To apply the op's regions that often.
double RegionCycles(const Op& op, double times, const Machine& machine) {
  double cycles = 0;
  for (const ir::Block& region : op.regions) {
    ir::Walk(region, [&](const Op& inner) {
      if (ir::IsElementwise(inner.opcode)) cycles += ElementwiseCycles(inner, times, machine);
    });
  }
  return cycles;
}

double ResultWidth(const Op& op) {
  double width = 0;
  for (const auto& result : op.results) width += ByteWidth(result->shape.type);
  return width;
}

// Another exchange, and another compute step.
void AddStage(double bytes, double cycles, double times, const Machine& machine, Work& work) {
  work.further.Add(machine.Exchange(bytes), times);
  work.further.Add(machine.Compute(cycles), times);
  if (times > 0) work.scratch = std::max(work.scratch, bytes);
}

// On how many tiles one line of `shape` along `dimensions` lies.
double TilesAlong(const Shape& shape, const Dims& dimensions, const Machine& machine) {
  const Dims strides = RowMajorStrides(shape.dims);
  double length = 1;
  double extent = 1;
  for (const int64_t d : dimensions) {
    length *= Real(shape.dims[d]);
    extent += Real(shape.dims[d] - 1) * Real(strides[d]);
  }
  return std::min(length, std::ceil(extent / machine.TileElements(shape)));
}

// Each tile reduces what it holds. If a result's elements lie on several, their parts then meet.
void AddReduce(const Op& op, const Machine& machine, Work& work) {
  const Shape& input = op.operand_shape(0);
  work.arithmetic += RegionCycles(op, machine.TileElements(input), machine);
  const double fan_in = TilesAlong(input, op.Ints(Attr::kDimensions), machine);
  if (fan_in <= 1) return;
  const double parts = fan_in * std::ceil(Real(op.shape().element_count()) / Real(machine.tiles()));
  work.received += parts * ResultWidth(op);
  work.further.Add(machine.Compute(RegionCycles(op, parts, machine)));
}

void AddWindow(const Op& op, const Machine& machine, Work& work) {
  const Shape& input = op.operand_shape(0);
  const Shape& windows = op.opcode == Opcode::kReduceWindow ? op.shape() : op.operand_shape(1);
  double size = 1;
  for (const int64_t side : op.Ints(Attr::kWindowDimensions)) size *= Real(side);
  work.arithmetic += RegionCycles(op, size * machine.TileElements(windows), machine);
  const Spread spread = machine.SpreadOf(input.byte_size());
  if (spread.tiles > 1) work.received += Real(spread.tile_bytes);
}

// Each tile scans its part, learns the totals before it, and adds them.
void AddScan(const Op& op, const Machine& machine, Work& work) {
  const double elements = machine.TileElements(op.shape());
  const double pass = std::max(RegionCycles(op, elements, machine), elements);
  work.arithmetic += pass;
  const int64_t dimension = op.Int(Attr::kDimension);
  const double tiles = TilesAlong(op.shape(), {dimension}, machine);
  if (tiles <= 1) return;
  const double lines = Real(op.shape().element_count() / op.shape().dims[dimension]);
  work.received += tiles * std::ceil(lines / Real(machine.tiles())) * ResultWidth(op);
  work.further.Add(machine.Compute(pass));
}

// Each tile sorts its part, and rounds of merges join the parts.
void AddSort(const Op& op, const Machine& machine, Work& work) {
  const Shape& input = op.operand_shape(0);
  const bool top_k = op.opcode == Opcode::kTopK;
  const int64_t dimension = top_k ? input.rank() - 1 : op.Int(Attr::kDimension);
  const double elements = machine.TileElements(input);
  const double kept = std::min(elements, Real(op.shape().dims[dimension]));
  const double merged = top_k ? kept : elements;
  const auto compare = [&](double times) {
    return times * kScalarCycles + RegionCycles(op, times, machine);
  };
  work.arithmetic += compare(elements * std::max(Log2(kept), 1.0));
  AddStage(merged * ResultWidth(op), compare(merged), Log2(TilesAlong(input, {dimension}, machine)),
           machine, work);
}

// Butterflies on each tile, and a transpose for each dimension that crosses tiles.
void AddFft(const Op& op, const Machine& machine, Work& work) {
  const Shape& shape = IsComplex(op.shape().type) ? op.shape() : op.operand_shape(0);
  const Dims& lengths = op.Ints(Attr::kFftLength);
  const double elements = machine.TileElements(shape);
  int64_t dimension = shape.rank() - std::ssize(lengths);
  for (const int64_t length : lengths) {
    work.arithmetic += machine.Vectors(5 * elements * Log2(Real(length)), RealType(shape.type));
    if (TilesAlong(shape, {dimension++}, machine) > 1) {
      AddStage(elements * ByteWidth(shape.type), 0, 2, machine, work);
    }
  }
}

// A factorisation or a solve sweeps its matrices once for each column, which it first broadcasts.
void AddSweeps(const Op& op, const Machine& machine, Work& work) {
  const Shape& matrix = op.operand_shape(0);
  const double columns = Real(std::min(matrix.dims.back(), matrix.dims[matrix.rank() - 2]));
  double elements = 0;
  for (const ir::Value* operand : op.operands) {
    elements = std::max(elements, machine.TileElements(operand->shape));
  }
  const double sweep = machine.Vectors(elements, matrix.type);
  if (TilesAlong(matrix, {matrix.rank() - 2, matrix.rank() - 1}, machine) > 1) {
    AddStage(std::min(columns, elements) * ByteWidth(matrix.type), sweep, columns, machine, work);
  } else {
    work.arithmetic += sweep * columns;
  }
}

// The tiles that hold the chosen elements learn the indices, and then send or receive.
void AddIndexing(const Op& op, const Machine& machine, Work& work) {
  const Shape& table = op.operand_shape(0);
  const Shape moved = table.WithDims({IndexedElements(op)});
  const int64_t holders = machine.SpreadOf(table.byte_size()).tiles;
  const bool scatters = op.opcode == Opcode::kScatter;
  const double elements = machine.TileElements(moved);
  work.accesses += 2 * machine.Vectors(elements, moved.type);
  if (scatters) work.arithmetic += elements + RegionCycles(op, elements, machine);
  if (holders > 1 || machine.SpreadOf(moved.byte_size()).tiles > 1) {
    const Shape& indices = op.operand_shape(scatters ? op.results.size() : op.operands.size() - 1);
    work.further.Add(machine.Exchange(Real(machine.SpreadOf(indices.byte_size()).tile_bytes)));
    work.received += elements * ResultWidth(op);
  }
}

MatrixProduct DotProduct(const Op& op) {
  const auto [batches, rows, inner, columns] = ir::SizesOf(op);
  return {batches, rows, inner, columns, op.operand_shape(0).type, op.shape().type};
}

// Each window is a row, and each output feature a column. The zeros of a dilated image are skipped.
MatrixProduct ConvolutionProduct(const Op& op) {
  const int64_t groups = op.Int(Attr::kFeatureGroupCount) * op.Int(Attr::kBatchGroupCount);
  const int64_t features = op.shape().dims[op.Int(Attr::kOutputFeatureDimension)];
  const Dims& kernel = op.operand_shape(1).dims;
  const Dims window = ir::Pick(kernel, op.Ints(Attr::kKernelSpatialDimensions));
  int64_t inner = kernel[op.Int(Attr::kKernelInputFeatureDimension)];
  for (size_t d = 0; d < window.size(); ++d)
    inner *= CeilDiv(window[d], op.Ints(Attr::kLhsDilation)[d]);
  const int64_t rows = op.shape().element_count() / features;
  const Shape& image = op.operand_shape(0);
  const int64_t overlap = Times(Times(groups, rows), inner) / image.element_count();
  return {groups,
          rows,
          inner,
          features / groups,
          image.type,
          op.shape().type,
          std::clamp<int64_t>(overlap, 1, rows)};
}

bool AddCustomCall(const Op& op, const Machine& machine, Work& work) {
  // The other builtins take one pass over their operands.
  if (ir::IsMatrixRoutine(op) && !op.operands.empty() && op.operand_shape(0).rank() >= 2 &&
      op.operand_shape(0).element_count() > 0) {
    AddSweeps(op, machine, work);
  }
  return ir::BuiltinOf(op) != ir::Builtin::kNone;
}

void AddFold(const Op& op, const Machine& machine, Work& work) {
  if (op.opcode == Opcode::kReduce) return AddReduce(op, machine, work);
  if (op.opcode == Opcode::kScan) return AddScan(op, machine, work);
  AddWindow(op, machine, work);
}

}  // namespace

bool AddOpWork(const Op& op, const Machine& machine, Work& work) {
  if (op.opcode == Opcode::kCustomCall) return AddCustomCall(op, machine, work);
  if (op.results.empty() || op.operands.empty() || op.shape().byte_size() == 0 ||
      op.operand_shape(0).byte_size() == 0) {
    return true;
  }
  using enum ir::OpKind;
  switch (ir::KindOf(op.opcode)) {
    case kElementwise:
      work.arithmetic += ElementwiseCycles(op, machine.TileElements(op.shape()), machine);
      break;
    case kProduct:
      if (op.opcode == Opcode::kDotGeneral) {
        work.product = DotProduct(op);
      } else if (op.operand_shape(1).byte_size() > 0) {
        work.product = ConvolutionProduct(op);
      }
      break;
    case kFold:
      AddFold(op, machine, work);
      break;
    case kOrdering:
      AddSort(op, machine, work);
      break;
    case kTransform:
      AddFft(op, machine, work);
      break;
    case kMatrixRoutine:
      AddSweeps(op, machine, work);
      break;
    case kLookup:
    case kUpdate:
      AddIndexing(op, machine, work);
      break;
    case kAssembly:
      if (const Spread spread = machine.SpreadOf(op.shape().byte_size()); spread.tiles > 1) {
        work.received += Real(spread.tile_bytes);
      }
      break;
    case kCall:
    case kCollective:
    case kControl:
    case kFusion:
    case kMarker:
    case kSharding:
    case kSource:
    case kView:
      break;
  }
  return true;
}

bool ReadsOwnWay(const Op& op, size_t operand) {
  const ir::OpKind kind = ir::KindOf(op.opcode);
  if (kind == ir::OpKind::kLookup) return operand == 0;
  return kind == ir::OpKind::kProduct || operand < ir::UpdatedArrayCount(op);
}

int64_t IndexedElements(const Op& op) {
  if (op.opcode == Opcode::kScatter) return op.operands.back()->shape.element_count();
  return (op.opcode == Opcode::kDynamicUpdateSlice ? op.operand_shape(1) : op.shape())
      .element_count();
}

}  // namespace tilerun::tiles
