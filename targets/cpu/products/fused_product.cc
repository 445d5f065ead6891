#include "targets/cpu/products/fused_product.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "absl/container/fixed_array.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/queries.h"

namespace tilerun::library {

using ir::Opcode;

const ir::Op* CoreOf(const ir::Op& fusion) {
  if (fusion.opcode != Opcode::kFusion ||
      fusion.attributes.Find(ir::Attr::kBlockCount) == nullptr) {
    return nullptr;
  }
  for (const auto& op : std::views::reverse(fusion.regions[0].ops)) {
    if (op->opcode != Opcode::kFusion && op->opcode != Opcode::kReshape) return op.get();
  }
  return nullptr;
}

const ir::Op* EpilogueOf(const ir::Op& fusion) {
  return CoreOf(fusion) != nullptr ? ir::ProducerIf(fusion.regions[0].results[0], Opcode::kFusion)
                                   : nullptr;
}

int SumsOperand(const ir::Op& epilogue) {
  const auto is_sums = [](const ir::Value* x) { return x->producer != nullptr; };
  return static_cast<int>(std::ranges::find_if(epilogue.operands, is_sums) -
                          epilogue.operands.begin());
}

int64_t ResultRunOf(const ir::Op& core) {
  if (core.results.size() != 1 || IsComplex(core.shape().type)) return 0;
  if (core.opcode == Opcode::kDotGeneral) return ResultRunOfDot(core);
  if (core.opcode == Opcode::kConvolution) return ResultRunOfConvolution(core);
  return ir::BuiltinOf(core) == ir::Builtin::kWeightsProduct ? ResultRunOfWeightsProduct(core) : 0;
}

absl::StatusOr<FusedProduct> FusedProduct::Make(const ir::Op& fusion) {
  const auto malformed = [&] {
    return ir::OpError(absl::StatusCode::kInvalidArgument, fusion, "it is no fusion of a product");
  };
  const ir::Op* core = CoreOf(fusion);
  if (core == nullptr || core->operands.size() < 2 || core->results.size() != 1) return malformed();
  FusedProduct product;
  product.fusion_ = &fusion;
  for (ir::Value* operand : core->operands) {
    const View& view =
        product.views_.emplace_back(ViewOf(operand, [](const ir::Op&) { return true; }));
    if (view.base->producer != nullptr) return malformed();
  }
  if (const ir::Op* epilogue = EpilogueOf(fusion)) {
    const int64_t parts = fusion.Int(ir::Attr::kBlockCount);
    if (parts <= 0 || core->shape().element_count() % parts != 0) return malformed();
    product.grain_ = core->shape().element_count() / parts;
    product.sum_bytes_ = ByteWidth(core->shape().type);
    product.sums_operand_ = SumsOperand(*epilogue);
    product.epilogue_operands_ = epilogue->operands.size();
  }
  const View& lhs = product.views_[0];
  const View& rhs = product.views_[1];
  const auto make = core->opcode == Opcode::kDotGeneral    ? MakeDot
                    : core->opcode == Opcode::kConvolution ? MakeConvolution
                                                           : MakeWeightsProduct;
  TILERUN_ASSIGN_OR_RETURN(product.core_, make(*core, {{lhs.base->shape.type, rhs.base->shape.type},
                                                       {lhs.strides, rhs.strides},
                                                       product.grain_}));
  return product;
}

void FusedProduct::Run(std::span<std::byte* const> buffers, codegen::KernelFunction epilogue,
                       int64_t step_count) const {
  absl::FixedArray<const std::byte*, 8> operands(views_.size());
  for (size_t i = 0; i < views_.size(); ++i) operands[i] = views_[i].Locate(buffers);
  const std::span<std::byte* const> results = buffers.subspan(fusion_->operands.size());
  if (grain_ == 0) return core_->Multiply(operands, {results[0]});

  const int64_t steps_per_part = step_count / fusion_->Int(ir::Attr::kBlockCount);
  const auto finish = [&](const std::byte* sums, int64_t first, int64_t count) {
    absl::FixedArray<std::byte*, 32> own(epilogue_operands_ + results.size());
    std::ranges::copy(results, std::copy_n(buffers.begin(), epilogue_operands_, own.begin()));
    // The code reads the part of a whole array that its steps name, which is all that there is.
    own[sums_operand_] =
        std::bit_cast<std::byte*>(std::bit_cast<uintptr_t>(sums) - first * sum_bytes_);
    const int64_t begin = first / grain_ * steps_per_part;
    epilogue(own.data(), begin, begin + count / grain_ * steps_per_part);
  };
  const Epilogue reference = finish;
  core_->Multiply(operands, {.epilogue = &reference});
}

}  // namespace tilerun::library
