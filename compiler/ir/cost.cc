#include "compiler/ir/cost.h"

#include <algorithm>
#include <cmath>

#include "compiler/ir/builtins.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dot.h"

namespace tilerun::ir {
namespace {

double Bytes(const Value* value) { return static_cast<double>(value->shape.byte_size()); }
double Volume(const Dims& dims) { return static_cast<double>(Product(dims)); }

// The ones that XLA counts as such.
bool IsTranscendental(Opcode opcode) {
  if (!IsElementwise(opcode)) return false;
  const ElementCost::Class cost = ElementwiseFactsOf(opcode).cost.cost_class;
  return cost == ElementCost::Class::kMath || cost == ElementCost::Class::kRoot;
}

// What the op reads and writes of one operand or result, which may be less than all of it.
double BytesTouched(const Op& op, const Value* value) {
  switch (op.opcode) {
    case Opcode::kConstant:
    case Opcode::kReshape:
    case Opcode::kUndefined:
      return 0;
    case Opcode::kSlice:
    case Opcode::kDynamicSlice:
    case Opcode::kGather:
      return value == op.operands[0] ? Bytes(op.result()) : Bytes(value);
    case Opcode::kDynamicUpdateSlice:
      return value == op.operands[0] ? 0 : Bytes(value == op.result() ? op.operands[1] : value);
    case Opcode::kScatter:
      return std::min(Bytes(value), Elements(op.operands.back()) * ByteWidth(value->shape.type));
    case Opcode::kCustomCall: {
      const bool is_stack = BuiltinOf(op) == Builtin::kWeightsProduct && op.operands.size() > 1 &&
                            value == op.operands[1] && value->shape.rank() == 3;
      return Bytes(value) /
             (is_stack ? std::max(static_cast<double>(value->shape.dims[0]), 1.0) : 1);
    }
    default:
      return Bytes(value);
  }
}

// Only what crosses the edge of a fusion touches memory.
double FusionBytes(const Block& region) {
  std::vector<double> read(region.arguments.size());
  double bytes = 0;
  for (const auto& op : region.ops) {
    for (const Value* operand : op->operands) {
      if (operand->producer != nullptr) continue;
      read[operand->index] +=
          op->opcode == Opcode::kReshape ? Bytes(operand) : BytesTouched(*op, operand);
    }
  }
  for (const auto& argument : region.arguments)
    bytes += std::min(read[argument->index], Bytes(argument.get()));
  for (const Value* result : region.results) bytes += BytesTouched(*result->producer, result);
  return bytes;
}

bool DoesArithmetic(OpKind kind) {
  using enum OpKind;
  return kind == kFold || kind == kProduct || kind == kMatrixRoutine || kind == kTransform ||
         kind == kOrdering;
}

// How often the op applies its first region, or if it has none, how many flops it does.
double Applications(const Op& op) {
  if (op.opcode == Opcode::kFma) return 2 * Elements(op.result());
  if (IsElementwise(op.opcode)) return Elements(op.result());
  if (op.operands.empty()) return 0;
  const Dims& dims = op.operand_shape(0).dims;
  const double input = Elements(op.operands[0]);
  const auto log2 = [](double n) { return std::ceil(std::log2(std::max(n, 1.0))); };
  switch (op.opcode) {
    case Opcode::kDotGeneral:
      return 2 * Elements(op.result()) * static_cast<double>(SizesOf(op).inner);
    case Opcode::kConvolution: {
      const int64_t features = op.shape().dims[op.Int(Attr::kOutputFeatureDimension)];
      return 2 * Elements(op.result()) * Elements(op.operands[1]) /
             std::max(static_cast<double>(features), 1.0);
    }
    case Opcode::kCustomCall: {
      const bool is_product =
          FamilyOf(op) == Family::kProduct && !op.results.empty() && op.shape().rank() > 0;
      return is_product ? 2 * input * static_cast<double>(op.shape().dims.back()) : 0;
    }
    case Opcode::kAllReduce:
    case Opcode::kReduceScatter: {
      double elements = 0;
      for (const Value* operand : op.operands) elements += Elements(operand);
      return elements;
    }
    case Opcode::kReduce:
    case Opcode::kScan:
    case Opcode::kTopK:
      return input;
    case Opcode::kReduceWindow:
      return Elements(op.result()) * Volume(op.Ints(Attr::kWindowDimensions));
    case Opcode::kSelectAndScatter:
      return Elements(op.operands[1]) * Volume(op.Ints(Attr::kWindowDimensions));
    case Opcode::kScatter:
      return Elements(op.operands.back());
    case Opcode::kSort:
      return input * log2(static_cast<double>(dims[op.Int(Attr::kDimension)]));
    case Opcode::kFft:
      return 5 * input * log2(Volume(op.Ints(Attr::kFftLength)));
    case Opcode::kCholesky:
      return input * static_cast<double>(dims.back()) / 3;
    case Opcode::kTriangularSolve:
      return Elements(op.result()) * static_cast<double>(dims.back());
    default:
      TILERUN_CHECK(!DoesArithmetic(KindOf(op.opcode)));
      return 0;
  }
}

Cost LoopCost(const Op& op) {
  const std::optional<int64_t> trips = TripCount(op);
  Cost cost = {.has_unbounded_loop = !trips};
  for (const Block& region : op.regions) {
    cost.Add(CostOf(region), static_cast<double>(trips.value_or(1)));
  }
  return cost;
}

Cost CaseCost(const Op& op) {
  Cost cost;
  for (const Block& region : op.regions) {
    const Cost branch = CostOf(region);
    cost = {std::max(cost.flops, branch.flops),
            std::max(cost.transcendentals, branch.transcendentals),
            std::max(cost.bytes_accessed, branch.bytes_accessed),
            cost.has_unbounded_loop || branch.has_unbounded_loop};
  }
  return cost;
}

}  // namespace

void Cost::Add(const Cost& other, double times) {
  flops += other.flops * times;
  transcendentals += other.transcendentals * times;
  bytes_accessed += other.bytes_accessed * times;
  has_unbounded_loop = has_unbounded_loop || other.has_unbounded_loop;
}

Cost CostOf(const Op& op) {
  if (op.opcode == Opcode::kWhile) return LoopCost(op);
  if (op.opcode == Opcode::kCase) return CaseCost(op);
  Cost cost;
  if (op.opcode == Opcode::kFusion) {
    cost = CostOf(op.regions[0]);
    cost.bytes_accessed = FusionBytes(op.regions[0]);
    return cost;
  }
  if (op.regions.empty()) {
    (IsTranscendental(op.opcode) ? cost.transcendentals : cost.flops) = Applications(op);
  } else {
    cost.Add(CostOf(op.regions[0]), Applications(op));
    cost.bytes_accessed = 0;
  }
  for (const Value* operand : op.operands) cost.bytes_accessed += BytesTouched(op, operand);
  for (const auto& result : op.results) cost.bytes_accessed += BytesTouched(op, result.get());
  return cost;
}

Cost CostOf(const Block& block) {
  Cost cost;
  for (const auto& op : block.ops) cost.Add(CostOf(*op));
  return cost;
}

}  // namespace tilerun::ir
