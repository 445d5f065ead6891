#include "driver/ffi/ffi_kernel.h"

#include <algorithm>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/dims.h"
#include "driver/ffi/api.h"
#include "driver/ffi/frame.h"

namespace tilerun::ffi {
namespace {

constexpr size_t kUsualBufferCount = 16;

class FfiKernel final : public LibraryKernel {
 public:
  explicit FfiKernel(const ir::Op& op) : op_(op), target_(op.String(ir::Attr::kCallTargetName)) {}

  absl::Status Load() {
    if (!ResolveTarget(target_))
      return absl::NotFoundError("no handler is registered under this name");
    const auto* serialized = std::get_if<std::string>(op_.attributes.Find(ir::Attr::kFfiCall));
    if (serialized == nullptr || !call_.ParseFromString(*serialized) || !MatchesOp()) {
      return absl::InvalidArgumentError("the description of the call is damaged");
    }
    TILERUN_ASSIGN_OR_RETURN(attributes_, FrameAttributes::Create(call_.attributes()));
    for (int i = 0; i < call_.operands_size(); ++i) {
      TILERUN_RETURN_IF_ERROR(AddBuffer(op_.operand_shape(i), call_.operands(i)));
    }
    for (int i = 0; i < call_.results_size(); ++i) {
      TILERUN_RETURN_IF_ERROR(AddBuffer(op_.result(i)->shape, call_.results(i)));
    }
    return absl::OkStatus();
  }

  absl::Status Run(const RunInfo& run, std::span<const std::byte* const> operands,
                   std::span<std::byte* const> results) const override {
    return Explain(Call(run, operands, results));
  }

  // Names the target and the user's line.
  absl::Status Explain(const absl::Status& status) const {
    if (status.ok()) return status;
    return ir::OpError(status.code(), op_,
                       absl::StrFormat("the FFI target \"%s\": %s", target_, status.message()));
  }

 private:
  struct Instance {
    XLA_FFI_Handler_Bundle handlers;
    State state;
  };

  bool MatchesOp() const {
    return call_.operands_size() == std::ssize(op_.operands) &&
           call_.results_size() == std::ssize(op_.results) &&
           std::ranges::all_of(call_.aliases(), [&](const proto::FfiCall::Alias& alias) {
             return alias.operand() < op_.operands.size() && alias.result() < op_.results.size() &&
                    op_.operand_shape(alias.operand()) == op_.result(alias.result())->shape;
           });
  }

  absl::Status AddBuffer(const Shape& shape, const proto::FfiCall::Buffer& buffer) {
    const Dims order(buffer.order().begin(), buffer.order().end());
    if (!std::ranges::is_permutation(ir::Sequence(shape.rank()), order)) {
      return absl::InvalidArgumentError("the description of a buffer is damaged");
    }
    TILERUN_ASSIGN_OR_RETURN(const XLA_FFI_DataType type, DataTypeOf(shape.type));
    Dims& dims = dims_.emplace_back(ir::Pick(shape.dims, ir::InversePermutation(order)));
    buffers_.push_back(
        {XLA_FFI_Buffer_STRUCT_SIZE, nullptr, type, nullptr, shape.rank(), dims.data()});
    return absl::OkStatus();
  }

  absl::StatusOr<Instance*> InstanceFor(const RunInfo& run, XLA_FFI_CallFrame frame) const {
    const std::scoped_lock lock(mutex_);
    if (const auto found = instances_.find(run.platform); found != instances_.end())
      return &found->second;
    const std::optional<XLA_FFI_Handler_Bundle> handlers = FindHandlers(run.platform, target_);
    if (!handlers)
      return absl::NotFoundError("no handler is registered for " + std::string(run.platform));
    Instance instance{*handlers};
    if (handlers->instantiate != nullptr) {
      XLA_FFI_InvokeContext context{run, {&instance.state}};
      frame.ctx = &context;
      frame.stage = XLA_FFI_ExecutionStage_INSTANTIATE;
      TILERUN_RETURN_IF_ERROR(Invoke(handlers->instantiate, frame));
    }
    return &instances_.emplace(run.platform, std::move(instance)).first->second;
  }

  absl::Status Call(const RunInfo& run, std::span<const std::byte* const> operands,
                    std::span<std::byte* const> results) const {
    absl::InlinedVector<XLA_FFI_Buffer, kUsualBufferCount> buffers(buffers_.begin(),
                                                                   buffers_.end());
    absl::InlinedVector<void*, kUsualBufferCount> pointers;
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i].data =
          i < operands.size() ? const_cast<std::byte*>(operands[i]) : results[i - operands.size()];
      pointers.push_back(&buffers[i]);
    }
    for (const proto::FfiCall::Alias& alias : call_.aliases()) {
      std::byte* shared = results[alias.result()];
      if (operands[alias.operand()] == shared) continue;
      std::copy_n(operands[alias.operand()], op_.operand_shape(alias.operand()).byte_size(),
                  shared);
      buffers[alias.operand()].data = shared;
    }
    absl::InlinedVector<XLA_FFI_ArgType, kUsualBufferCount> operand_kinds(operands.size(),
                                                                          XLA_FFI_ArgType_BUFFER);
    absl::InlinedVector<XLA_FFI_RetType, kUsualBufferCount> result_kinds(results.size(),
                                                                         XLA_FFI_RetType_BUFFER);
    XLA_FFI_CallFrame frame = EmptyFrame();
    frame.args = {XLA_FFI_Args_STRUCT_SIZE, nullptr, std::ssize(operands), operand_kinds.data(),
                  pointers.data()};
    frame.rets = {XLA_FFI_Rets_STRUCT_SIZE, nullptr, std::ssize(results), result_kinds.data(),
                  pointers.data() + operands.size()};
    frame.attrs = attributes_->get();
    return RunStages(run, frame);
  }

  absl::Status RunStages(const RunInfo& run, XLA_FFI_CallFrame frame) const {
    TILERUN_ASSIGN_OR_RETURN(Instance * instance, InstanceFor(run, frame));
    State prepared;
    State initialized;
    XLA_FFI_InvokeContext context{run, {&instance->state, &prepared, &initialized}};
    frame.ctx = &context;
    const std::pair<XLA_FFI_ExecutionStage, XLA_FFI_Handler*> stages[] = {
        {XLA_FFI_ExecutionStage_PREPARE, instance->handlers.prepare},
        {XLA_FFI_ExecutionStage_INITIALIZE, instance->handlers.initialize},
        {XLA_FFI_ExecutionStage_EXECUTE, instance->handlers.execute}};
    for (const auto& [stage, handler] : stages) {
      frame.stage = stage;
      if (handler != nullptr) TILERUN_RETURN_IF_ERROR(Invoke(handler, frame));
    }
    return absl::OkStatus();
  }

  const ir::Op& op_;
  const std::string& target_;
  proto::FfiCall call_;
  std::unique_ptr<FrameAttributes> attributes_;
  std::vector<XLA_FFI_Buffer> buffers_;  // The operands, then the results, without their data.
  std::deque<Dims> dims_;                // Those point here.

  mutable std::mutex mutex_;  // Guards instances_, whose entries never move.
  mutable std::map<std::string, Instance, std::less<>> instances_;  // By platform.
};

}  // namespace

absl::StatusOr<std::unique_ptr<LibraryKernel>> MakeFfiKernel(const ir::Op& op) {
  auto kernel = std::make_unique<FfiKernel>(op);
  TILERUN_RETURN_IF_ERROR(kernel->Explain(kernel->Load()));
  return kernel;
}

}  // namespace tilerun::ffi
