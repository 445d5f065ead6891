#include "targets/cpu/products/fused_product.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "absl/container/fixed_array.h"
#include "absl/container/inlined_vector.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/queries.h"

namespace tilerun::library {

using ir::Opcode;

namespace {

// The buffers that an epilogue uses in the order of the sums, each with the size of its elements.
std::vector<std::pair<size_t, int64_t>> StreamsOf(const ir::Op& fusion, const ir::Op& epilogue,
                                                  const Shape& sums) {
  const auto transposes = [](const auto& op) { return op->opcode == Opcode::kTranspose; };
  if (std::ranges::any_of(epilogue.regions[0].ops, transposes)) return {};
  std::vector<std::pair<size_t, int64_t>> streams;
  const auto note = [&](const ir::Value* value, size_t buffer) {
    if (value->shape.element_count() == sums.element_count())
      streams.emplace_back(buffer, ByteWidth(value->shape.type));
  };
  for (const ir::Value* operand : epilogue.operands) {
    if (operand->producer == nullptr) note(operand, operand->index);
  }
  for (const auto& result : fusion.results)
    note(result.get(), fusion.operands.size() + result->index);
  return streams;
}

// Whether the first result has an element in the place of each of the sums, made from that one
// alone.
bool OverwritesInOrder(const ir::Op& epilogue, const Shape& sums) {
  const auto keeps_order = [](const auto& op) {
    return ir::IsElementwise(op->opcode) || op->operands.empty() ||
           op->opcode == Opcode::kReshape ||
           (op->opcode == Opcode::kBroadcastInDim &&
            op->operand_shape(0).element_count() < op->shape().element_count());
  };
  return epilogue.shape().byte_size() == sums.byte_size() &&
         epilogue.shape().element_count() == sums.element_count() &&
         std::ranges::all_of(epilogue.regions[0].ops, keeps_order) &&
         epilogue.regions[0].ops.back()->shape().element_count() == sums.element_count();
}

}  // namespace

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
    product.overwrites_sums_ = OverwritesInOrder(*epilogue, core->shape());
    product.streams_ = StreamsOf(fusion, *epilogue, core->shape());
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
  // The result may have taken over the memory of an operand.
  const bool has_home = overwrites_sums_ && std::ranges::count(buffers, results[0]) == 1;
  std::byte* const home = has_home ? results[0] : nullptr;
  absl::InlinedVector<Epilogue::Stream, 8> streams;
  for (const auto& [buffer, bytes] : streams_) {
    const bool is_new = std::ranges::count(streams, buffers[buffer], &Epilogue::Stream::data) == 0;
    if (is_new && buffers[buffer] != home) streams.push_back({buffers[buffer], bytes});
  }
  const Epilogue whole = {finish, streams, home};
  core_->Multiply(operands, {.epilogue = &whole});
}

}  // namespace tilerun::library
