#include "driver/runtime/loaded_program.h"

#include <algorithm>
#include <chrono>
#include <functional>
#include <string_view>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "base/float_mode.h"
#include "base/packing.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/serialize.h"
#include "compiler/ir/verifier.h"
#include "driver/runtime/build_thunks.h"
#include "driver/runtime/check_races.h"
#include "driver/runtime/estimate.h"
#include "driver/runtime/op_tally.h"

namespace tilerun::runtime {
namespace {

// Handing a run to another thread and waking the caller costs tens of microseconds. Below this, the
// caller has too little to do meanwhile to win that back.
constexpr double kMaxBriefSeconds = 2e-3;
// The caller does the runs of several devices in turn, where their own threads would work at once.
constexpr double kMaxBriefSecondsInTurn = 200e-6;

constexpr uint64_t kMaxDevices = 1 << 16;

bool IsBrief(const proto::Cost& cost, int device_count) {
  const double seconds = SecondsOf({cost.flops(), cost.transcendentals(), cost.bytes_accessed()});
  const double limit = device_count == 1 ? kMaxBriefSeconds : kMaxBriefSecondsInTurn / device_count;
  return seconds < limit && !cost.has_unbounded_loop() && !cost.has_side_effect();
}

// Whether the message comes from ir::OpError, and so already has the op's name and line.
bool NamesOp(const absl::Status& status, const Thunk& thunk) {
  return thunk.op() != nullptr &&
         absl::StartsWith(status.message(), ir::OpError(status.code(), *thunk.op(), "").message());
}

// The shapes of the arrays that the IR's `values` are the stored form of.
absl::StatusOr<std::vector<Shape>> ReadSignature(
    const google::protobuf::RepeatedPtrField<proto::Shape>& declared, const ir::Values& values) {
  const std::vector<Shape> stored = ir::ShapesOf(values);
  std::vector<Shape> shapes = declared.empty() ? stored : std::vector<Shape>();
  for (const proto::Shape& shape : declared) {
    TILERUN_ASSIGN_OR_RETURN(shapes.emplace_back(), ir::ReadShape(shape));
  }
  if (std::ranges::equal(shapes, stored, {}, StoredShape)) return shapes;
  return absl::InvalidArgumentError("its signature does not match its parameters and results");
}

}  // namespace

absl::StatusOr<std::shared_ptr<const LoadedProgram>> LoadedProgram::Load(
    compiler::CompiledProgram compiled, std::unique_ptr<Loader> loader) {
  auto program = std::make_shared<LoadedProgram>();
  program->compiled_ = std::move(compiled);
  program->loader_ = std::move(loader);
  const absl::Status status = CatchAll([&] {
    TILERUN_RETURN_IF_ERROR(program->ReadProgram());
    return program->PrepareThunks();
  });
  if (!status.ok()) return WithContext(status, "loading " + program->compiled_.name);
  return program;
}

absl::Status LoadedProgram::ReadProgram() {
  proto::Program& program = compiled_.program;
  if (program.version() != compiler::kProgramVersion) {
    return absl::FailedPreconditionError(
        absl::StrFormat("it is in format %d, and this Tilerun reads format %d", program.version(),
                        compiler::kProgramVersion));
  }
  const uint64_t device_count =
      uint64_t{std::max(program.replica_count(), 1U)} * std::max(program.partition_count(), 1U);
  if (device_count > kMaxDevices) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it is for %d devices, and the limit is %d", device_count, kMaxDevices));
  }
  cliques_ = collectives::Cliques(static_cast<int>(device_count), compiled_.name);
  TILERUN_ASSIGN_OR_RETURN(ir_, ir::FromProto(program.ir()));
  if (!program.target_data().empty()) {
    fingerprint_ = std::hash<std::string>()(program.ir().SerializeAsString());
  }
  program.clear_ir();
  const std::vector<ir::Op*> ops = ir::NumberOps(ir_);
  const auto& origins = compiled_.program.origins();
  for (int id = 0; id < std::min<int64_t>(std::ssize(ops), origins.size()); ++id) {
    if (origins[id] >= 0 && origins[id] < std::ssize(compiled_.locations)) {
      ops[id]->location = compiled_.locations[origins[id]];
    }
  }
  TILERUN_RETURN_IF_ERROR(ir::Verify(ir_));
  TILERUN_ASSIGN_OR_RETURN(parameter_shapes_,
                           ReadSignature(program.parameter_shapes(), ir::ArgumentsOf(ir_)));
  TILERUN_ASSIGN_OR_RETURN(result_shapes_, ReadSignature(program.result_shapes(), ir_.results));
  is_brief_ = IsBrief(program.cost(), cliques_.device_count());
  effects_ = ProgramEffects::Of(ir_);
  needs_device_ = !program.is_host_work();
  TILERUN_ASSIGN_OR_RETURN(plan_, BufferPlan::Read(program, ir_, ops));
  for (int i = 0; i < program.result_shapes_size(); ++i) {
    plan_.results[i].shape = std::make_shared<const Shape>(result_shapes_[i]);
  }
  TILERUN_RETURN_IF_ERROR(loader_->Link(program));
  TILERUN_ASSIGN_OR_RETURN(root_, BuildThunks(program, ops, *loader_));
  return CheckRaces(*root_);
}

absl::Status LoadedProgram::PrepareThunks() {
  PrepareContext context = {.cliques = cliques_};
  absl::Status status;
  Walk(*root_, [&](Thunk& thunk) {
    if (!status.ok()) return;
    status = plan_.NoteAccesses(thunk);
    if (status.ok()) status = thunk.Prepare(context);
    if (!status.ok() && !NamesOp(status, thunk)) status = WithContext(status, thunk.Annotation());
  });
  staged_ = std::move(context.staged);
  counter_count_ = context.counter_count;
  is_brief_ = is_brief_ && cliques_.empty();
  return status;
}

const DeviceConstants* LoadedProgram::FindConstants(const ExecutorCore& core) const {
  for (const std::unique_ptr<DeviceConstants>& constants : constants_) {
    if (constants->allocator.get() == &core.allocator()) return constants.get();
  }
  return nullptr;
}

absl::StatusOr<std::unique_ptr<DeviceConstants>> LoadedProgram::Place(ExecutorCore& core) const {
  const DeviceDescription& device = core.allocator().description();
  const bool has_kernels = !loader_->platform().empty();
  if (has_kernels && loader_->platform() != device.platform) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "it has kernels of %s, and so cannot run on %s", loader_->platform(), device.Name()));
  }
  TILERUN_ASSIGN_OR_RETURN(
      auto constants,
      DeviceConstants::Place(plan_, core, has_kernels || !device.host_can_use_addresses));
  auto* const model = dynamic_cast<RunModel*>(core.allocator().model());
  if (model == nullptr) return constants;
  ModelledProgram::Traits traits = {.needs_device = needs_device_,
                                    .temporary_bytes = plan_.temporary_bytes,
                                    .fingerprint = fingerprint_};
  for (const BlockOwner& constant : constants->owners) {
    const BlockRef& block = constant.block();
    if (block && block->residency() == Residency::kDevice) traits.constant_bytes += block->size();
  }
  ir::Walk(ir_, [&](const ir::Op& op) {
    traits.talks_to_host |=
        ir::FamilyOf(op) == ir::Family::kFeed || ir::FamilyOf(op) == ir::Family::kHostCall;
  });
  TILERUN_ASSIGN_OR_RETURN(constants->modelled, model->Study(compiled_, traits, core.allocator()));
  return constants;
}

absl::StatusOr<const DeviceConstants*> LoadedProgram::ConstantsOn(ExecutorCore& core) const {
  std::unique_lock lock(mutex_);
  if (const DeviceConstants* found = FindConstants(core)) return found;
  lock.unlock();  // Placing may wait for memory, and must not hold up other devices.
  absl::StatusOr<std::unique_ptr<DeviceConstants>> placed = Place(core);
  lock.lock();
  if (const DeviceConstants* found = FindConstants(core)) return found;
  if (!placed.ok()) return placed.status();
  return constants_.emplace_back(*std::move(placed)).get();
}

void LoadedProgram::NoteLaunch() const {
  if (!compiled_.program.offered_ops().empty()) OpTally::Shared().NoteRun(number_, compiled_);
}

absl::Status LoadedProgram::Execute(ExecutorCore& core, std::span<std::byte* const> allocations,
                                    const RunBindings& bindings, Mirror* mirror) const {
  Profile* profile = bindings.profile.get();
  if (profile != nullptr) {
    *profile = {};
    WalkThunks([profile](const Thunk& thunk) {
      profile->thunks.push_back({thunk.op_id(), thunk.Annotation(), thunk.depth()});
    });
  }
  const auto observers = RunObservers();
  const DeviceDescription& device = core.allocator().description();
  if (observers.empty() || !device.is_host)
    return ExecuteThunks(core, allocations, bindings, {mirror, profile});

  Profile own;
  if (profile == nullptr) {
    WalkThunks([&](const Thunk&) { own.thunks.emplace_back(); });
    profile = &own;
  }
  std::vector<Span> spans;
  Span whole = {.start = std::chrono::steady_clock::now()};
  absl::Status status = ExecuteThunks(core, allocations, bindings, {mirror, profile, &spans});
  whole.length = std::chrono::steady_clock::now() - whole.start;
  for (const auto& observer : observers)
    observer->Observe({*this, device.Name(), *profile, whole, spans});
  return status;
}

absl::Status LoadedProgram::ExecuteThunks(ExecutorCore& core,
                                          std::span<std::byte* const> allocations,
                                          const RunBindings& bindings,
                                          const RunExtras& extras) const {
  const ScopedFlushSubnormals flush;
  RunContext run(core, allocations, counter_count_, bindings, extras);
  for (const Thunk* thunk : staged_) thunk->Initialize(run);
  absl::Status status = CatchAll([&] { return root_->Execute(run); });
  status.Update(run.JoinAll());
  for (const Thunk* thunk : staged_) {
    status.Update(CatchAll([&] {
      thunk->Cleanup(run);
      return absl::OkStatus();
    }));
  }
  return status;
}

}  // namespace tilerun::runtime
