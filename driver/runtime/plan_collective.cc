#include "driver/runtime/plan_collective.h"

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/aligned_bytes.h"
#include "base/status.h"
#include "compiler/eval/convert.h"
#include "compiler/eval/evaluator.h"
#include "compiler/eval/scalar_region.h"
#include "compiler/ir/wide_combiner.h"

namespace tilerun::runtime {
namespace {

using collectives::Fold;
using ir::Attr;
using ir::Opcode;
using Next = absl::FunctionRef<const std::byte*(int)>;

void FoldWith(const ir::Block& region, int members, Next next, int64_t count, std::byte* result) {
  eval::ScalarRegion combiner(region, count);
  const std::byte* so_far = next(0);
  if (members == 1) std::memcpy(result, so_far, count * combiner.argument_width(0));
  for (int member = 1; member < members; ++member, so_far = result) {
    combiner.Apply(count, std::array{so_far, next(member)}, std::array{result});
  }
}

// Rounding after each member would lose the smaller ones.
Fold FoldInF32(ElementType type, const std::shared_ptr<const ir::Block>& combiner) {
  return [type, combiner](int members, Next next, int64_t count, std::byte* result) {
    alignas(kAlignment) std::byte wide[3][sizeof(float) * collectives::kFoldBytes];
    const auto widen = [&](int member) -> const std::byte* {
      eval::Convert(type, next(member), ElementType::kF32, wide[member % 2], count);
      return wide[member % 2];
    };
    FoldWith(*combiner, members, widen, count, wide[2]);
    eval::Convert(ElementType::kF32, wide[2], type, result, count);
  };
}

absl::StatusOr<Fold> FoldOf(const ir::Op& op) {
  const ir::Block& region = op.regions[0];
  for (const auto& inner : region.ops) {
    if (eval::CanEvaluate(*inner)) continue;
    return ir::OpError(absl::StatusCode::kUnimplemented, *inner, "a combiner cannot contain it");
  }
  if (std::optional<ir::Block> wide = ir::Widened(region))
    return FoldInF32(op.shape().type, std::make_shared<ir::Block>(*std::move(wide)));
  return [&region](int members, Next next, int64_t count, std::byte* result) {
    FoldWith(region, members, next, count, result);
  };
}

absl::StatusOr<std::unique_ptr<collectives::Exchange>> ExchangeInGroups(const ir::Op& op) {
  std::vector<Shape> operands = ir::ShapesOf(op.operands);
  switch (op.opcode) {
    case Opcode::kAllGather:
      return collectives::MakeAllGather(std::move(operands), op.Int(Attr::kDimension));
    case Opcode::kAllReduce: {
      TILERUN_ASSIGN_OR_RETURN(const Fold fold, FoldOf(op));
      return collectives::MakeAllReduce(operands, fold);
    }
    case Opcode::kAllToAll:
      return collectives::MakeAllToAll(std::move(operands), op.Int(Attr::kSplitDimension),
                                       op.Int(Attr::kConcatDimension));
    case Opcode::kCollectiveBroadcast:
      return collectives::MakeBroadcast(std::move(operands));
    case Opcode::kRaggedAllToAll:
      return collectives::MakeRaggedAllToAll(std::move(operands));
    case Opcode::kReduceScatter: {
      TILERUN_ASSIGN_OR_RETURN(Fold fold, FoldOf(op));
      return collectives::MakeReduceScatter(std::move(operands), op.Int(Attr::kDimension),
                                            std::move(fold));
    }
    default:
      return absl::InvalidArgumentError("its op is no collective");
  }
}

// `side` is 0 to look up sources, and 1 for targets.
absl::StatusOr<std::vector<int>> PartnersOf(const ir::Op& op, int device_count, size_t side) {
  const Dims& pairs = op.Ints(Attr::kSourceTargetPairs);
  std::vector<int> partners(device_count, -1);
  for (size_t i = 0; i < pairs.size(); ++i) {
    if (pairs[i] >= device_count) {
      return absl::InvalidArgumentError(
          absl::StrFormat("it names device %d, and the program has %d", pairs[i], device_count));
    }
    if (i % 2 != side) partners[pairs[i]] = static_cast<int>(pairs[i ^ 1]);
  }
  return partners;
}

}  // namespace

absl::StatusOr<collectives::Collective> PlanCollective(const ir::Op& op, uint32_t stream,
                                                       collectives::Cliques& cliques) {
  std::vector<collectives::Group> groups;
  std::unique_ptr<collectives::Exchange> exchange;
  if (op.opcode == Opcode::kCollectivePermute) {
    TILERUN_ASSIGN_OR_RETURN(std::vector<int> sources, SourcesOf(op, cliques.device_count()));
    groups = collectives::ConnectedGroups(sources);
    exchange = collectives::MakePermute(ir::ShapesOf(op.operands), std::move(sources));
  } else {
    TILERUN_ASSIGN_OR_RETURN(exchange, ExchangeInGroups(op));
    const Dims& devices = op.Ints(Attr::kReplicaGroups);
    const int64_t size = op.Int(Attr::kGroupSize);
    for (auto first = devices.begin(); first != devices.end(); first += size) {
      std::erase(groups.emplace_back(first, first + size), -1);  // Padding.
    }
  }
  return cliques.Request(ir::Name(op.opcode), stream, std::move(groups), std::move(exchange));
}

absl::StatusOr<std::vector<int>> SourcesOf(const ir::Op& op, int device_count) {
  return PartnersOf(op, device_count, 0);
}

absl::StatusOr<std::vector<int>> TargetsOf(const ir::Op& op, int device_count) {
  return PartnersOf(op, device_count, 1);
}

}  // namespace tilerun::runtime
