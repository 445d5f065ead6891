#include "compiler/ir/verifier.h"

#include <climits>
#include <string>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/op_rules.h"

namespace tilerun::ir {
namespace {

using rules::Fault;

struct Count {
  int least = 0;
  int most = least;

  bool Allows(size_t count) const {
    return std::cmp_greater_equal(count, least) && std::cmp_less_equal(count, most);
  }
};

constexpr Count AtLeast(int least) { return {least, INT_MAX}; }

// What can be checked of an op without looking at its shapes, and the rule for the rest.
struct Signature {
  Fault (*rule)(const Op&) = nullptr;
  Count operands = {1};
  Count results = {1};
  Count regions = {0};
  bool allows_tokens = false;
  std::vector<Attr> integers;
  std::vector<Attr> lists;
  std::vector<Attr> strings;
  std::vector<Attr> literals;
};

Signature ElementwiseSignature(Opcode opcode) {
  Signature signature = {.rule = rules::Elementwise,
                         .operands = {ElementwiseFactsOf(opcode).arity}};
  if (opcode == Opcode::kCompare) {
    signature.integers = {Attr::kComparisonDirection, Attr::kTotalOrder};
  } else if (opcode == Opcode::kReducePrecision) {
    signature.integers = {Attr::kExponentBits, Attr::kMantissaBits};
  }
  return signature;
}

Signature SeveralDevicesSignature(Opcode opcode) {
  using enum Attr;
  const auto in_groups = [](Fault (*rule)(const Op&), int regions, std::vector<Attr> integers) {
    integers.push_back(kGroupSize);
    return Signature{.rule = rule,
                     .operands = AtLeast(1),
                     .results = AtLeast(1),
                     .regions = {regions},
                     .integers = std::move(integers),
                     .lists = {kReplicaGroups}};
  };
  switch (opcode) {
    case Opcode::kAllGather:
      return in_groups(rules::AllGather, 0, {kDimension});
    case Opcode::kAllReduce:
      return in_groups(rules::AllReduce, 1, {});
    case Opcode::kAllToAll:
      return in_groups(rules::AllToAll, 0, {kSplitDimension, kConcatDimension});
    case Opcode::kCollectiveBroadcast:
      return in_groups(rules::CollectiveBroadcast, 0, {});
    case Opcode::kReduceScatter:
      return in_groups(rules::ReduceScatter, 1, {kDimension});
    case Opcode::kCollectivePermute:
      return {.rule = rules::CollectivePermute,
              .operands = AtLeast(1),
              .results = AtLeast(1),
              .lists = {kSourceTargetPairs}};
    case Opcode::kDeviceId:
      return {.rule = rules::DeviceId, .operands = {0}};
    case Opcode::kRaggedAllToAll:
      return {.rule = rules::RaggedAllToAll,
              .operands = {6},
              .integers = {kGroupSize},
              .lists = {kReplicaGroups}};
    case Opcode::kRecv:
      return {.rule = rules::Recv,
              .results = {2},
              .allows_tokens = true,
              .integers = {kChannelId},
              .lists = {kSourceTargetPairs}};
    case Opcode::kSend:
      return {.rule = rules::Send,
              .operands = {2},
              .allows_tokens = true,
              .integers = {kChannelId},
              .lists = {kSourceTargetPairs}};
    case Opcode::kManualComputation:
      return {.rule = rules::ManualComputation,
              .operands = AtLeast(0),
              .results = AtLeast(0),
              .regions = {1},
              .allows_tokens = true,
              .strings = {kInShardings, kManualAxes, kOutShardings}};
    case Opcode::kShardingConstraint:
      return {.rule = rules::OptimizationBarrier, .strings = {kSharding}};
    default:
      TILERUN_CHECK(opcode == Opcode::kShardingGroup);
      return {.results = {0}, .integers = {kGroupId}};
  }
}

Signature MakeSignature(Opcode opcode) {
  using enum Attr;
  constexpr Count kAny = AtLeast(0);
  switch (opcode) {
    case Opcode::kAfterAll:
      return {.rule = rules::AfterAll, .operands = kAny, .allows_tokens = true};
    case Opcode::kBitcastConvert:
      return {.rule = rules::BitcastConvert};
    case Opcode::kBroadcastInDim:
      return {.rule = rules::BroadcastInDim, .lists = {kBroadcastDimensions}};
    case Opcode::kCase:
      return {.rule = rules::Case,
              .operands = AtLeast(1),
              .results = kAny,
              .regions = AtLeast(1),
              .allows_tokens = true};
    case Opcode::kCholesky:
      return {.rule = rules::Cholesky, .integers = {kLower}};
    case Opcode::kConcatenate:
      return {.rule = rules::Concatenate, .operands = AtLeast(1), .integers = {kDimension}};
    case Opcode::kConstant:
      return {.rule = rules::Constant, .operands = {0}, .literals = {kValue}};
    case Opcode::kConvolution:
      return {.rule = rules::Convolution,
              .operands = {2},
              .integers = {kBatchGroupCount, kFeatureGroupCount, kInputBatchDimension,
                           kInputFeatureDimension, kKernelInputFeatureDimension,
                           kKernelOutputFeatureDimension, kOutputBatchDimension,
                           kOutputFeatureDimension},
              .lists = {kInputSpatialDimensions, kKernelSpatialDimensions, kOutputSpatialDimensions,
                        kLhsDilation, kRhsDilation, kPadding, kWindowStrides}};
    case Opcode::kCustomCall:
      return {.operands = kAny,
              .results = kAny,
              .allows_tokens = true,
              .integers = {kHasSideEffect},
              .strings = {kBackendConfig, kCallTargetName}};
    case Opcode::kDotGeneral:
      return {.rule = rules::DotGeneral,
              .operands = {2},
              .lists = {kLhsBatchingDimensions, kLhsContractingDimensions, kRhsBatchingDimensions,
                        kRhsContractingDimensions}};
    case Opcode::kDynamicSlice:
      return {.rule = rules::DynamicSlice, .operands = AtLeast(1), .lists = {kSliceSizes}};
    case Opcode::kDynamicUpdateSlice:
      return {.rule = rules::DynamicUpdateSlice, .operands = AtLeast(2)};
    case Opcode::kFft:
      return {.rule = rules::Fft, .integers = {kFftType}, .lists = {kFftLength}};
    case Opcode::kFusion:
      return {.rule = rules::Fusion, .operands = kAny, .results = AtLeast(1), .regions = {1}};
    case Opcode::kGather:
      return {.rule = rules::Gather,
              .operands = {2},
              .integers = {kIndexVectorDim},
              .lists = {kCollapsedSliceDims, kOffsetDims, kOperandBatchingDims, kSliceSizes,
                        kStartIndexMap, kStartIndicesBatchingDims}};
    case Opcode::kIota:
      return {.rule = rules::Iota, .operands = {0}, .integers = {kIotaDimension}};
    case Opcode::kOptimizationBarrier:
      return {.rule = rules::OptimizationBarrier,
              .operands = kAny,
              .results = kAny,
              .allows_tokens = true};
    case Opcode::kPad:
      return {.rule = rules::Pad,
              .operands = {2},
              .lists = {kEdgePaddingHigh, kEdgePaddingLow, kInteriorPadding}};
    case Opcode::kReduce:
      return {.rule = rules::Reduce,
              .operands = AtLeast(2),
              .results = AtLeast(1),
              .regions = {1},
              .lists = {kDimensions}};
    case Opcode::kReduceWindow:
      return {
          .rule = rules::ReduceWindow,
          .operands = AtLeast(2),
          .results = AtLeast(1),
          .regions = {1},
          .lists = {kBaseDilations, kPadding, kWindowDilations, kWindowDimensions, kWindowStrides}};
    case Opcode::kReshape:
      return {.rule = rules::Reshape};
    case Opcode::kReverse:
      return {.rule = rules::Reverse, .lists = {kDimensions}};
    case Opcode::kScan:
      return {
          .rule = rules::Scan, .operands = {2}, .regions = {1}, .integers = {kDimension, kReverse}};
    case Opcode::kScatter:
      return {.rule = rules::Scatter,
              .operands = AtLeast(3),
              .results = AtLeast(1),
              .regions = {1},
              .integers = {kIndexVectorDim},
              .lists = {kInputBatchingDims, kInsertedWindowDims, kScatterDimsToOperandDims,
                        kScatterIndicesBatchingDims, kUpdateWindowDims}};
    case Opcode::kSelectAndScatter:
      return {.rule = rules::SelectAndScatter,
              .operands = {3},
              .regions = {2},
              .lists = {kPadding, kWindowDimensions, kWindowStrides}};
    case Opcode::kSlice:
      return {.rule = rules::Slice, .lists = {kLimitIndices, kStartIndices, kStrides}};
    case Opcode::kSort:
      return {.rule = rules::Sort,
              .operands = AtLeast(1),
              .results = AtLeast(1),
              .regions = {0, 1},
              .integers = {kDimension, kKeyCount}};
    case Opcode::kTopK:
      return {.rule = rules::TopK, .results = {2}, .integers = {kK}};
    case Opcode::kTranspose:
      return {.rule = rules::Transposition, .lists = {kPermutation}};
    case Opcode::kTriangularSolve:
      return {.rule = rules::TriangularSolve,
              .operands = {2},
              .integers = {kLeftSide, kLower, kTransposeA, kUnitDiagonal}};
    case Opcode::kUndefined:
      return {.operands = {0}, .allows_tokens = true};
    case Opcode::kWhile:
      return {.rule = rules::While,
              .operands = kAny,
              .results = kAny,
              .regions = {2},
              .allows_tokens = true};
    default:
      return IsElementwise(opcode) ? ElementwiseSignature(opcode) : SeveralDevicesSignature(opcode);
  }
}

const Signature& SignatureOf(Opcode opcode) {
  static const auto& signatures = *[] {
    auto* all = new std::vector<Signature>;
    for (const OpFacts& facts : AllOpFacts()) all->push_back(MakeSignature(facts.opcode));
    return all;
  }();
  return signatures[static_cast<size_t>(opcode)];
}

absl::Status Invalid(const Op& op, std::string_view fault) {
  return OpError(absl::StatusCode::kInvalidArgument, op, fault);
}

std::string ShapeList(const Values& values) {
  return absl::StrJoin(values, ", ", [](std::string* out, const Value* value) {
    out->append(value->shape.ToString());
  });
}

template <typename T>
absl::Status VerifyAttributes(const Op& op, const std::vector<Attr>& attrs) {
  for (const Attr attr : attrs) {
    if (std::get_if<T>(op.attributes.Find(attr)) == nullptr) {
      return Invalid(op, absl::StrFormat("the attribute %s is missing or of the wrong kind",
                                         std::string(Name(attr))));
    }
  }
  return absl::OkStatus();
}

Fault FindFault(const Op& op, const Signature& signature) {
  TILERUN_REQUIRE(signature.operands.Allows(op.operands.size()), "wrong number of operands");
  TILERUN_REQUIRE(signature.results.Allows(op.results.size()), "wrong number of results");
  TILERUN_REQUIRE(signature.regions.Allows(op.regions.size()), "wrong number of regions");
  const auto is_token = [](const auto& value) { return value->shape.type == ElementType::kToken; };
  TILERUN_REQUIRE(signature.allows_tokens || (std::ranges::none_of(op.operands, is_token) &&
                                              std::ranges::none_of(op.results, is_token)),
                  "it is not defined on tokens");
  return signature.rule == nullptr ? nullptr : signature.rule(op);
}

absl::Status VerifyOp(const Op& op) {
  const Signature& signature = SignatureOf(op.opcode);
  TILERUN_RETURN_IF_ERROR(VerifyAttributes<int64_t>(op, signature.integers));
  TILERUN_RETURN_IF_ERROR(VerifyAttributes<Dims>(op, signature.lists));
  TILERUN_RETURN_IF_ERROR(VerifyAttributes<std::string>(op, signature.strings));
  TILERUN_RETURN_IF_ERROR(VerifyAttributes<Literal>(op, signature.literals));
  if (const Fault fault = FindFault(op, signature)) {
    return Invalid(op, absl::StrFormat("%s, in (%s) -> (%s)", fault, ShapeList(op.operands),
                                       ShapeList(ResultsOf(op))));
  }
  return absl::OkStatus();
}

using ValueSet = absl::flat_hash_set<const Value*>;

absl::Status Define(const std::vector<std::unique_ptr<Value>>& values, const Op* producer,
                    ValueSet& defined) {
  for (int i = 0; i < std::ssize(values); ++i) {
    const Value& value = *values[i];
    if (value.producer != producer || value.index != i) {
      return absl::InvalidArgumentError("a value has the wrong producer or index");
    }
    if (value.shape.type == ElementType::kToken && value.shape.rank() > 0) {
      return absl::InvalidArgumentError("a token has dimensions");
    }
    TILERUN_RETURN_IF_ERROR(value.shape.Validate());
    defined.insert(&value);
  }
  return absl::OkStatus();
}

// `owner` is null for the outermost block.
absl::Status VerifyBlock(const Block& block, const Op* owner, int depth, int max_depth) {
  if (depth > max_depth) {
    return Invalid(*owner, absl::StrFormat("regions nest more than %d deep", max_depth));
  }
  ValueSet defined;
  defined.reserve(block.arguments.size() + block.ops.size());
  const auto is_defined = [&](const Value* value) { return defined.contains(value); };
  TILERUN_RETURN_IF_ERROR(Define(block.arguments, nullptr, defined));
  for (const auto& op : block.ops) {
    if (!std::ranges::all_of(op->operands, is_defined)) {
      return Invalid(*op, "an operand is not defined earlier in the same block");
    }
    if (const absl::Status status = Define(op->results, op.get(), defined); !status.ok()) {
      return OpError(status.code(), *op, std::string(status.message()));
    }
    for (const Block& region : op->regions) {
      TILERUN_RETURN_IF_ERROR(VerifyBlock(region, op.get(), depth + 1, max_depth));
    }
    TILERUN_RETURN_IF_ERROR(VerifyOp(*op));
  }
  if (!std::ranges::all_of(block.results, is_defined)) {
    constexpr Fault kFault = "a block returns a value that it does not define";
    return owner == nullptr ? absl::InvalidArgumentError(kFault) : Invalid(*owner, kFault);
  }
  return absl::OkStatus();
}

}  // namespace

std::span<const Attr> ListAttributesOf(Opcode opcode) { return SignatureOf(opcode).lists; }

absl::Status Verify(const Block& block, int max_depth) {
  return VerifyBlock(block, nullptr, 0, max_depth);
}

}  // namespace tilerun::ir
