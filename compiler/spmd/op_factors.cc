// The factors of each op.

#include <algorithm>
#include <numeric>

#include "compiler/ir/builtins.h"
#include "compiler/ir/combiners.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/dot.h"
#include "compiler/ir/sharding_rule.pb.h"
#include "compiler/passes/expand_select_and_scatter.h"
#include "compiler/spmd/factors.h"
#include "compiler/spmd/indexing.h"
#include "compiler/spmd/ragged.h"

namespace tilerun::spmd {
namespace {

using enum Role;
using ir::Attr;
using ir::Op;
using ir::Opcode;

constexpr int64_t kAbsent = FactorRule::kAbsent;

// In a partial result, zeros stand for padding and for what other devices have.
bool HasNoZero(const ir::Value* array) { return array->shape.type == ElementType::kF8E8M0FNU; }

// For ops whose arrays have corresponding dimensions. Those in `special` get `factor`'s traits.
void AddAligned(const Dims& sizes, const Dims& special, Factor factor, FactorRule& rule) {
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    factor.size = sizes[d];
    rule.AddToAll(ir::Contains(special, d) ? factor : Factor{sizes[d]}, d);
  }
}

template <typename Predicate>
Dims DimsWhere(int64_t rank, Predicate predicate) {
  Dims dims = ir::Sequence(rank);
  std::erase_if(dims, [&](int64_t d) { return !predicate(d); });
  return dims;
}

Dims ResizedDims(const Shape& from, const Shape& to) {
  return DimsWhere(from.rank(), [&](int64_t d) { return from.dims[d] != to.dims[d]; });
}

Dims WindowedDims(const Op& op) {
  const Dims& padding = op.Ints(Attr::kPadding);
  return DimsWhere(op.shape().rank(), [&](int64_t d) {
    return op.Ints(Attr::kWindowDimensions)[d] != 1 || op.Ints(Attr::kWindowStrides)[d] != 1 ||
           padding[2 * d] != 0 || padding[2 * d + 1] != 0 ||
           op.shape().dims[d] != op.operand_shape(0).dims[d];
  });
}

void AddBroadcast(const Op& op, FactorRule& rule) {
  const Dims& mapping = op.Ints(Attr::kBroadcastDimensions);
  for (int64_t d = 0; d < op.shape().rank(); ++d) {
    const int64_t source = std::ranges::find(mapping, d) - mapping.begin();
    const int64_t size = op.shape().dims[d];
    const bool is_kept = source < std::ssize(mapping) && op.operand_shape(0).dims[source] == size;
    rule.Add({size}, {is_kept ? source : kAbsent, d});
  }
}

// Each result has the dimensions of its own operand, apart from those that the op exchanges.
void AddCollective(const Op& op, FactorRule& rule) {
  Dims exchanged;
  for (const Attr attr : {Attr::kDimension, Attr::kSplitDimension, Attr::kConcatDimension}) {
    if (op.attributes.Find(attr) != nullptr) exchanged.push_back(op.Int(attr));
  }
  for (const auto& result : op.results) {
    for (const int64_t d : ir::OtherDims(result->shape.rank(), exchanged)) {
      Dims dims(rule.arrays.size(), kAbsent);
      dims[result->index] = dims[rule.operand_count + result->index] = d;
      rule.Add({result->shape.dims[d]}, dims);
    }
  }
}

void AddConvolution(const Op& op, FactorRule& rule) {
  using enum Attr;
  const Dims& kernel = op.operand_shape(1).dims;
  const Dims& output = op.shape().dims;
  const int64_t batch = op.Int(kInputBatchDimension);
  const int64_t feature = op.Int(kInputFeatureDimension);
  const int64_t kernel_in = op.Int(kKernelInputFeatureDimension);
  const int64_t kernel_out = op.Int(kKernelOutputFeatureDimension);
  const int64_t output_batch = op.Int(kOutputBatchDimension);
  const int64_t output_feature = op.Int(kOutputFeatureDimension);
  const int64_t groups = op.Int(kBatchGroupCount) * op.Int(kFeatureGroupCount);
  if (groups > 1) {
    rule.Add({.size = groups, .needs_even_shards = true},
             {op.Int(kBatchGroupCount) > 1 ? batch : feature, kernel_out, output_feature});
  }
  rule.Add({output[output_batch]}, {batch, kAbsent, output_batch});
  rule.Add({kernel[kernel_in], kReduced}, {feature, kernel_in});
  rule.Add({kernel[kernel_out] / groups}, {kAbsent, kernel_out, output_feature});
  // The input goes with the larger of the output and the kernel, as in a kernel's gradient.
  for (size_t i = 0; i < op.Ints(kInputSpatialDimensions).size(); ++i) {
    const int64_t x = op.Ints(kInputSpatialDimensions)[i];
    const int64_t w = op.Ints(kKernelSpatialDimensions)[i];
    const int64_t y = op.Ints(kOutputSpatialDimensions)[i];
    if (output[y] >= kernel[w]) {
      rule.Add({output[y], kShifted}, {x, kAbsent, y});
    } else {
      rule.Add({kernel[w], kReduced}, {x, w});
    }
  }
  rule.fetched = {0};
}

void AddStatedRule(const std::string& serialized, FactorRule& rule) {
  constexpr Role kRoles[] = {kFree, kReduced, kShifted, kWhole};
  proto::ShardingRule stated;
  TILERUN_CHECK(stated.ParseFromString(serialized));
  for (const proto::ShardingRule::Factor& factor : stated.factors()) {
    rule.factors.push_back({.size = factor.size(),
                            .role = kRoles[factor.role()],
                            .propagates = !factor.blocks_propagation(),
                            .needs_even_shards = true});
  }
  for (int i = 0; i < stated.arrays_size(); ++i) {
    for (int d = 0; const auto& dimension : stated.arrays(i).dimensions()) {
      rule.arrays[i][d++].assign(dimension.factors().begin(), dimension.factors().end());
    }
  }
}

// Our own kernels work on batches of matrices. Of other calls we know only what they state.
void AddCustomCall(const Op& op, FactorRule& rule) {
  if (op.attributes.Find(Attr::kShardingRule) != nullptr) {
    return AddStatedRule(op.String(Attr::kShardingRule), rule);
  }
  if (IsRaggedProduct(op)) return AddRaggedFactors(op, rule);
  if (!ir::IsMatrixRoutine(op) || ir::HasSideEffect(op) || op.operands.empty()) return;
  const Dims& sizes = op.operand_shape(0).dims;
  const int64_t batch_rank = std::ssize(sizes) - 2;
  for (const ir::Value* array : ir::Join(op.operands, ir::ResultsOf(op))) {
    if (array->shape.rank() < batch_rank) return;
  }
  for (int64_t d = 0; d < batch_rank; ++d) {
    rule.AddToAll({.size = sizes[d], .needs_even_shards = true}, d);
  }
}

void AddDot(const Op& op, FactorRule& rule) {
  const ir::DotSide left = ir::SideOf(op, 0);
  const ir::DotSide right = ir::SideOf(op, 1);
  const Dims& lhs = op.operand_shape(0).dims;
  int64_t result = 0;
  for (size_t i = 0; i < left.batching.size(); ++i) {
    rule.Add({lhs[left.batching[i]]}, {left.batching[i], right.batching[i], result++});
  }
  for (const int64_t d : left.free) rule.Add({lhs[d]}, {d, kAbsent, result++});
  for (const int64_t d : right.free)
    rule.Add({op.operand_shape(1).dims[d]}, {kAbsent, d, result++});
  for (size_t i = 0; i < left.summed.size(); ++i) {
    rule.Add({lhs[left.summed[i]], kReduced}, {left.summed[i], right.summed[i]});
  }
}

// Each device offers what it has of the slice.
void AddDynamicSlice(const Op& op, FactorRule& rule) {
  for (int64_t d = 0; d < op.shape().rank(); ++d) {
    const int64_t size = op.operand_shape(0).dims[d];
    if (size == op.shape().dims[d]) {
      rule.AddToAll({size}, d);
    } else {
      rule.Add({size, kReduced}, {d});
    }
  }
}

void AddDynamicUpdateSlice(const Op& op, FactorRule& rule) {
  for (int64_t d = 0; d < op.shape().rank(); ++d) {
    const int64_t size = op.shape().dims[d];
    const bool is_full = size == op.operand_shape(1).dims[d];
    Dims dims(rule.arrays.size(), kAbsent);
    dims.front() = dims.back() = d;
    if (is_full || ir::SplatInteger(op.operands[2 + d])) dims[1] = d;
    rule.Add({size, is_full ? kFree : kShifted}, dims);
  }
  rule.fetched = {1};
}

// A gather's arrays are (array, indices, windows), and a scatter's are (arrays, indices, windows,
// arrays).
void AddIndexing(const Op& op, FactorRule& rule) {
  const Indexing indexing(op);
  const bool is_gather = op.opcode == Opcode::kGather;
  const size_t count = op.results.size();
  const auto add = [&](const Factor& factor, int64_t array, int64_t indices, int64_t windows) {
    Dims dims(count, array);
    dims.push_back(indices);
    dims.resize(dims.size() + count, windows);
    if (!is_gather) dims.resize(dims.size() + count, array);
    rule.Add(factor, dims);
  };
  for (const auto& [windows, indices, array] : indexing.batch_dims) {
    const int64_t size = indexing.indices->shape.dims[indices];
    if (is_gather || array != kAbsent) {
      add({size}, array, indices, windows);
    } else {
      const Role role = count == 1 && ir::ReducibleOpcode(op.regions[0]) ? kReduced : kWhole;
      add({.size = size, .role = role, .needs_even_shards = true}, array, indices, windows);
    }
  }
  for (const auto& [array, windows, size, component] : indexing.slice_dims) {
    const int64_t whole = op.operand_shape(0).dims[array];
    // A scatter does not clamp, so even a window of full size may be shifted.
    if (windows != kAbsent && size == whole && (is_gather || component == kAbsent)) {
      add({whole}, array, kAbsent, windows);
    } else if (size == 1 && component != kAbsent) {
      add({whole, is_gather ? kReduced : kFree}, array, kAbsent, kAbsent);
    } else {
      add({whole, kWhole}, array, kAbsent, kAbsent);
    }
  }
}

void AddReduce(const Op& op, FactorRule& rule) {
  const Dims& sizes = op.operand_shape(0).dims;
  const size_t count = op.results.size();
  int64_t kept = 0;
  for (int64_t d = 0; d < std::ssize(sizes); ++d) {
    const bool is_reduced = ir::Contains(op.Ints(Attr::kDimensions), d);
    Dims dims(count, d);
    dims.resize(2 * count, kAbsent);
    if (!is_reduced) dims.resize(3 * count, kept++);
    rule.Add({sizes[d], is_reduced ? kReduced : kFree}, dims);
  }
}

// Walks both shapes from the major end. Where what is left of two dimensions has a common divisor,
// that is a factor of both. Where not, each has factors of its own until the two meet again.
void AddReshape(const Op& op, FactorRule& rule) {
  if (op.shape().element_count() == 0) return;
  Dims left[] = {op.operand_shape(0).dims, op.shape().dims};
  int64_t at[] = {0, 0};
  int64_t passed[] = {1, 1};
  const auto take = [&](int side, int64_t size) {
    left[side][at[side]] /= size;
    passed[side] *= size;
    return at[side];
  };
  while (std::min(passed[0], passed[1]) < op.shape().element_count()) {
    for (const int side : {0, 1}) {
      while (at[side] + 1 < std::ssize(left[side]) && left[side][at[side]] == 1) ++at[side];
    }
    const int64_t common = std::gcd(left[0][at[0]], left[1][at[1]]);
    if (passed[0] == passed[1] && common > 1) {
      rule.Add({common}, {take(0, common), take(1, common)});
      continue;
    }
    const int side = passed[0] <= passed[1] ? 0 : 1;
    int64_t size = left[side][at[side]];
    const int64_t lag = passed[1 - side] / passed[side];
    if (lag > 1 && passed[1 - side] % passed[side] == 0 && size % lag == 0) size = lag;
    Dims dims(2, kAbsent);
    dims[side] = take(side, size);
    rule.Add({size, kWhole}, dims);
  }
}

// The init is a scalar, or has an element for each line.
void AddScan(const Op& op, FactorRule& rule) {
  const int64_t along = op.Int(Attr::kDimension);
  int64_t in_init = 0;
  for (int64_t d = 0; d < op.shape().rank(); ++d) {
    const bool init_has_it = d != along && op.operand_shape(1).rank() > 0;
    rule.Add({op.shape().dims[d], d == along ? kShifted : kFree},
             {d, init_has_it ? in_init++ : kAbsent, d});
  }
}

void AddTriangularSolve(const Op& op, FactorRule& rule) {
  const Dims& sizes = op.shape().dims;
  const int64_t rank = std::ssize(sizes);
  for (int64_t d = 0; d < rank - 2; ++d) rule.AddToAll({sizes[d]}, d);
  const bool is_left = op.Int(Attr::kLeftSide) != 0;
  const int64_t free = rank - (is_left ? 1 : 2);
  const int64_t solved = rank - (is_left ? 2 : 1);
  const bool is_plain = op.Int(Attr::kTransposeA) == static_cast<int64_t>(ir::Transpose::kNone);
  rule.Add({sizes[free]}, {kAbsent, free, free});
  rule.Add({sizes[solved], kWhole}, {is_plain ? solved : free, solved});
  rule.Add({sizes[solved], kWhole}, {is_plain ? free : solved, kAbsent, solved});
}

// The ops whose operands and results have dimensions that correspond by number.
void AddAlignedOp(const Op& op, FactorRule& rule) {
  const Dims& sizes = op.shape().dims;
  const int64_t rank = std::ssize(sizes);
  const auto shift = [&](const Dims& dims, int64_t fetched_count) {
    AddAligned(sizes, dims, {.role = kShifted}, rule);
    rule.fetched = ir::Sequence(fetched_count);
  };
  switch (op.opcode) {
    case Opcode::kCholesky:
      return AddAligned(sizes, {rank - 2, rank - 1}, {.role = kWhole}, rule);
    case Opcode::kConcatenate:
      return shift({op.Int(Attr::kDimension)}, rule.operand_count);
    case Opcode::kFft: {
      const int64_t count = std::ssize(op.Ints(Attr::kFftLength));
      AddAligned(sizes, ir::Sequence(count, rank - count), {.role = kWhole}, rule);
      rule.factors.back().propagates = sizes == op.operand_shape(0).dims;
      return;
    }
    case Opcode::kPad:
      return shift(DimsWhere(rank,
                             [&](int64_t d) {
                               return sizes[d] != op.operand_shape(0).dims[d] ||
                                      op.Ints(Attr::kEdgePaddingLow)[d] != 0 ||
                                      op.Ints(Attr::kEdgePaddingHigh)[d] != 0;
                             }),
                   1);
    case Opcode::kReduceWindow:
      return shift(WindowedDims(op), std::ssize(op.results));
    case Opcode::kReverse:
      return shift(op.Ints(Attr::kDimensions), 0);
    case Opcode::kSelectAndScatter:
      if (passes::CanExpandSelectAndScatter(op.shape()) && ir::ReducibleOpcode(op.regions[1]))
        return shift(WindowedDims(op), 2);
      return AddAligned(sizes, WindowedDims(op), {.role = kWhole}, rule);
    case Opcode::kSlice:
      return shift(ResizedDims(op.operand_shape(0), op.shape()), 1);
    case Opcode::kSort: {
      const int64_t along = op.Int(Attr::kDimension);
      return AddAligned(sizes, {along},
                        {.role = kWhole, .propagates = Product(sizes) > sizes[along]}, rule);
    }
    default:
      return AddAligned(sizes, {}, {}, rule);
  }
}

}  // namespace

FactorRule RuleOf(const Op& op) {
  FactorRule rule(ir::ShapesOf(ir::Join(op.operands, ir::ResultsOf(op))),
                  static_cast<int>(op.operands.size()));
  switch (op.opcode) {
    case Opcode::kAfterAll:
    case Opcode::kConstant:
    case Opcode::kDeviceId:
    case Opcode::kFusion:
    case Opcode::kRaggedAllToAll:
    case Opcode::kRecv:
    case Opcode::kSend:
      break;
    case Opcode::kBitcastConvert:
      for (int64_t d = 0; d < std::min(op.shape().rank(), op.operand_shape(0).rank()); ++d) {
        rule.AddToAll({op.shape().dims[d]}, d);
      }
      break;
    case Opcode::kBroadcastInDim:
      AddBroadcast(op, rule);
      break;
    case Opcode::kConvolution:
      AddConvolution(op, rule);
      break;
    case Opcode::kCustomCall:
      AddCustomCall(op, rule);
      break;
    case Opcode::kDotGeneral:
      AddDot(op, rule);
      break;
    case Opcode::kDynamicSlice:
      AddDynamicSlice(op, rule);
      break;
    case Opcode::kDynamicUpdateSlice:
      AddDynamicUpdateSlice(op, rule);
      break;
    case Opcode::kGather:
    case Opcode::kScatter:
      AddIndexing(op, rule);
      break;
    case Opcode::kReduce:
      AddReduce(op, rule);
      break;
    case Opcode::kReshape:
      AddReshape(op, rule);
      break;
    case Opcode::kScan:
      AddScan(op, rule);
      break;
    case Opcode::kTopK: {
      const Dims& sizes = op.operand_shape(0).dims;
      AddAligned({sizes.begin(), sizes.end() - 1}, {}, {}, rule);
      rule.Add({.size = sizes.back(),
                .role = kShifted,
                .needs_even_shards = true,
                .least_shard = op.Int(Attr::kK)},
               {std::ssize(sizes) - 1});
      break;
    }
    case Opcode::kTranspose:
      for (int64_t d = 0; d < op.shape().rank(); ++d) {
        rule.Add({op.shape().dims[d]}, {op.Ints(Attr::kPermutation)[d], d});
      }
      break;
    case Opcode::kTriangularSolve:
      AddTriangularSolve(op, rule);
      break;
    default:
      (ir::IsCollective(op.opcode) ? AddCollective : AddAlignedOp)(op, rule);
  }
  if (std::ranges::any_of(op.operands, HasNoZero)) {
    for (Factor& factor : rule.factors) {
      if (factor.role == kReduced) factor.role = kWhole;
    }
  }
  return rule;
}

FactorRule IdentityRule(const Shape& shape, int operand_count, int result_count) {
  FactorRule rule(std::vector<Shape>(operand_count + result_count, shape), operand_count);
  AddAligned(shape.dims, {}, {}, rule);
  return rule;
}

}  // namespace tilerun::spmd
