// Ragged products of batches and of shards, as one plain product for each entry of the batch.
//
// Both operands, the sizes and the result may start with batch dimensions. The partitioner adds
// three s64 scalars if it splits the rows or the groups: the shard's first row, the count of all
// rows, and the shard's first group. The sizes are then still those of all groups.

#include <algorithm>
#include <limits>
#include <vector>

#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "targets/cpu/library/factories.h"

namespace tilerun::library {
namespace {

constexpr size_t kPlainOperands = 3;
constexpr size_t kOperandsOfShard = 6;

int64_t BatchRank(const ir::Op& op) { return op.operand_shape(2).rank() - 1; }
bool IsOuter(const ir::Op& op) { return ir::BuiltinOf(op) == ir::Builtin::kRaggedOuter; }

KernelOr MakePlain(const ir::Op& op) {
  return IsOuter(op) ? MakeRaggedOuter(op) : MakeRaggedDot(op);
}

// What a plain product cannot check for itself.
bool HasBatchForm(const ir::Op& op) {
  if (op.results.size() != 1 ||
      (op.operands.size() != kPlainOperands && op.operands.size() != kOperandsOfShard) ||
      op.operand_shape(2).type != ElementType::kS32 || BatchRank(op) < 0) {
    return false;
  }
  const auto batch = std::span(op.operand_shape(2).dims).first(BatchRank(op));
  for (const Shape& shape : {op.operand_shape(0), op.operand_shape(1), op.shape()}) {
    if (shape.rank() < BatchRank(op) + 2 ||
        !std::ranges::equal(batch, std::span(shape.dims).first(batch.size()))) {
      return false;
    }
  }
  return std::ranges::all_of(std::span(op.operands).subspan(kPlainOperands), [](const auto* x) {
    return x->shape == Shape{ElementType::kS64, {}};
  });
}

class RaggedBatches final : public LibraryKernel {
 public:
  explicit RaggedBatches(const ir::Op& op)
      : op_(op),
        is_outer_(IsOuter(op)),
        x_(OfEntry(op.operand_shape(0))),
        y_(OfEntry(op.operand_shape(1))),
        result_(OfEntry(op.shape())),
        groups_((is_outer_ ? result_ : y_).dims[0]),
        all_groups_(op.operand_shape(2).dims.back()) {}

  absl::Status Check() const {
    ir::Block block;
    return MakePlain(PlainOp(/*skipped_rows=*/0, block)).status();
  }

  absl::Status Run(const RunInfo& run, Operands operands, Results results) const override {
    if (op_.shape().element_count() == 0) return absl::OkStatus();
    std::vector<int32_t> sizes(groups_);
    for (int64_t i = 0; i < op_.shape().element_count() / result_.element_count(); ++i) {
      const int64_t skipped = CutSizes(operands, i, sizes);
      const auto offset = [&](const Shape& of) {
        return skipped * of.dims[1] * ByteWidth(of.type);
      };
      const std::byte* const inputs[] = {
          operands[0] + i * x_.byte_size() + offset(x_),
          operands[1] + i * y_.byte_size() + (is_outer_ ? offset(y_) : 0),
          reinterpret_cast<const std::byte*>(sizes.data())};
      std::byte* const outputs[] = {std::fill_n(results[0] + i * result_.byte_size(),
                                                is_outer_ ? 0 : offset(result_), std::byte{0})};
      ir::Block block;
      TILERUN_ASSIGN_OR_RETURN(const auto kernel, MakePlain(PlainOp(skipped, block)));
      TILERUN_RETURN_IF_ERROR(kernel->Run(run, inputs, outputs));
    }
    return absl::OkStatus();
  }

 private:
  Shape OfEntry(const Shape& shape) const {
    return shape.WithDims({shape.dims.begin() + BatchRank(op_), shape.dims.end()});
  }

  // The product of one entry without its first rows, which `block` then owns.
  const ir::Op& PlainOp(int64_t skipped_rows, ir::Block& block) const {
    Shape x = x_;
    Shape y = y_;
    Shape result = result_;
    x.dims[0] -= skipped_rows;
    (is_outer_ ? y : result).dims[0] -= skipped_rows;
    ir::Op& op = *block.ops.emplace_back(std::make_unique<ir::Op>());
    op.opcode = op_.opcode;
    op.operands = {block.AddArgument(x), block.AddArgument(y),
                   block.AddArgument({ElementType::kS32, {groups_}})};
    op.attributes = op_.attributes;
    op.location = op_.location;
    op.AddResult(result);
    return op;
  }

  // Gives each of this shard's groups the count of its rows here, and returns how many rows here
  // belong to earlier groups.
  int64_t CutSizes(Operands operands, int64_t entry, std::span<int32_t> sizes) const {
    constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
    const auto scalar = [&](size_t index, int64_t otherwise) {
      if (operands.size() == kPlainOperands) return otherwise;
      return std::clamp<int64_t>(*reinterpret_cast<const int64_t*>(operands[index]), 0, kMost);
    };
    const int64_t first_row = scalar(3, 0);
    const int64_t rows = std::clamp<int64_t>(scalar(4, kMost) - first_row, 0, x_.dims[0]);
    const int32_t* const all = reinterpret_cast<const int32_t*>(operands[2]) + entry * all_groups_;
    int64_t group = 0;
    int64_t position = -first_row;
    const auto here = [&] { return std::clamp<int64_t>(position, 0, rows); };
    const auto pass_group = [&] {
      position += group < all_groups_ ? std::max(all[group++], 0) : 0;
    };
    while (group < std::min(scalar(5, 0), all_groups_)) pass_group();
    const int64_t skipped = here();
    for (int32_t& size : sizes) {
      const int64_t begin = here();
      pass_group();
      size = static_cast<int32_t>(here() - begin);
    }
    return skipped;
  }

  const ir::Op& op_;
  bool is_outer_;
  Shape x_, y_, result_;  // Of one entry.
  int64_t groups_, all_groups_;
};

}  // namespace

KernelOr MakeRaggedProduct(const ir::Op& op) {
  // The plain product also refuses what has neither form.
  if (!HasBatchForm(op) || (BatchRank(op) == 0 && op.operands.size() == kPlainOperands))
    return MakePlain(op);
  auto kernel = std::make_unique<RaggedBatches>(op);
  TILERUN_RETURN_IF_ERROR(kernel->Check());
  return kernel;
}

}  // namespace tilerun::library
