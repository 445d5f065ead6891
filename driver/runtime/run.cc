#include "driver/runtime/run.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/aligned_bytes.h"
#include "base/float_mode.h"
#include "base/status.h"
#include "driver/collectives/team.h"
#include "driver/executor/executor_core.h"
#include "driver/executor/transfer.h"
#include "driver/runtime/effectful_run.h"
#include "driver/runtime/failure_log.h"
#include "driver/runtime/mirror.h"

namespace tilerun::runtime {
namespace {

using Kind = proto::Allocation;

constexpr int64_t kMaxStackArena = 4 << 10;

// `result` is -1 for none.
Residency ResidencyOf(int result, const LaunchOptions& options) {
  return result < 0 || options.result_residencies.empty() ? Residency::kDevice
                                                          : options.result_residencies[result];
}

// A device's model has these among the operands of the run.
absl::Status TransferAll(std::span<const std::pair<BlockRef, BlockRef>> copies) {
  for (const auto& [from, to] : copies) {
    TILERUN_RETURN_IF_ERROR(Transfer(BlockRange::Whole(from), BlockRange::Whole(to), Booking()));
  }
  return absl::OkStatus();
}

// Nothing if the device fails to give it, which the run then finds out too.
std::optional<feeds::Handle> HandleIn(const BlockRef& block) {
  feeds::Handle handle = 0;
  if (block->allocator().description().host_can_use_addresses) {
    std::memcpy(&handle, block->data(), sizeof(handle));
  } else if (!Download({block, 0, sizeof(handle)}, reinterpret_cast<std::byte*>(&handle), Booking())
                  .ok()) {
    return std::nullopt;
  }
  return handle;
}

}  // namespace

Run::Run(const LoadedProgram& program, const DeviceConstants& constants, ExecutorCore& core,
         const std::atomic<bool>& cancelled)
    : program_(program),
      constants_(constants),
      core_(core),
      bindings_{.cancelled = cancelled},
      blocks_(constants.addresses.size()),
      addresses_(constants.addresses.begin(), constants.addresses.end()),
      launched_at_(FailureLog::Shared().now()) {}

absl::StatusOr<std::vector<TensorRef>> Run::Bind(LaunchScope& scope,
                                                 std::span<TensorControl* const> arguments,
                                                 const LaunchOptions& options, const Event& done) {
  const BufferPlan& plan = program_.plan();
  bindings_.profile = options.profile;
  bindings_.member = options.member;
  if (options.member != nullptr) {
    const proto::Program& program = program_.compiled().program;
    bindings_.logical_device = {options.member->number(), static_cast<int>(program.replica_count()),
                                static_cast<int>(program.partition_count())};
  }
  bindings_.user_data.assign(options.user_data.begin(), options.user_data.end());
  bindings_.host_functions.assign(options.host_functions.begin(), options.host_functions.end());
  TILERUN_RETURN_IF_ERROR(TakeArguments(scope, arguments, options));
  for (size_t index = 0; index < blocks_.size(); ++index) {
    const BufferPlan::Allocation& allocation = plan.allocations[index];
    if (allocation.kind == Kind::CONSTANT) continue;
    if (allocation.kind == Kind::TEMPORARY && HasArenaOnStack()) continue;
    if (allocation.kind != Kind::PARAMETER || allocation.written) {
      TILERUN_RETURN_IF_ERROR(BindAllocation(index, scope, options));
    }
    addresses_[index] = blocks_[index]->data();
  }
  std::vector<TensorRef> results;
  results.reserve(plan.results.size());
  for (int result = 0; result < std::ssize(plan.results); ++result) {
    TILERUN_ASSIGN_OR_RETURN(BlockRef block, BlockForResult(result, options));
    const std::shared_ptr<const Shape>& shape = plan.results[result].shape;
    // A token only orders runs. If it failed, so would every later run in its chain.
    const bool is_token = shape->type == ElementType::kToken;
    results.push_back(scope.NewArray(shape, std::move(block), is_token ? Over(done) : done));
  }
  if (constants_.modelled != nullptr) {
    TILERUN_RETURN_IF_ERROR(constants_.modelled->CheckRun(Operands()));
  }
  if (program_.effects().any) ListEffects(scope, arguments);
  return results;
}

void Run::ListEffects(LaunchScope& scope, std::span<TensorControl* const> arguments) {
  const ProgramEffects& effects = program_.effects();
  bindings_.effects = std::make_shared<EffectfulRun>(EffectfulRun::Facts{
      .program = program_.compiled().name,
      .device = core_.allocator().description().Name(),
      .roster = bindings_.member == nullptr ? nullptr : bindings_.member->roster(),
      .lane = &scope.lane(),
      .thread = gettid(),
      .is_nested = ExecutorCore::ThisThreadServesRuns(),
      .has_unbounded_loop = program_.compiled().program.cost().has_unbounded_loop(),
      .has_lasting_effects = effects.lasting,
      .asks_has_next = effects.asks_has_next});
  const auto use = [&](feeds::Handle handle) {
    const absl::StatusOr<std::shared_ptr<feeds::Feed>> feed = feeds::Find(handle);
    if (!feed.ok()) return;  // The run says so, if it gets that far.
    (*feed)->NoteLaunch();
    bindings_.effects->Use(handle, *feed);
  };
  if (effects.computes_feed_handle) bindings_.effects->UseUnknownFeed();
  for (const size_t parameter : effects.feed_parameters) {
    const TensorControl& argument = *arguments[parameter];
    const std::optional<feeds::Handle> handle =
        LaunchScope::HasValue(argument) ? HandleIn(LaunchScope::BlockOf(argument)) : std::nullopt;
    handle ? use(*handle) : bindings_.effects->UseUnknownFeed();
  }
  for (const size_t channel : effects.feed_channels) {
    if (channel >= bindings_.host_functions.size()) continue;
    use(static_cast<feeds::Handle>(bindings_.host_functions[channel]));
  }
  for (const Event& end : bindings_.effects->Predecessors()) scope.DependOn(end);
}

bool Run::IsDonation(size_t parameter, const LaunchOptions& options) const {
  return program_.plan().allocations[parameter].donated &&
         std::ranges::count(options.keep_arguments, static_cast<int64_t>(parameter)) == 0;
}

absl::Status Run::TakeArguments(LaunchScope& scope, std::span<TensorControl* const> arguments,
                                const LaunchOptions& options) {
  for (const bool donations : {true, false}) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (IsDonation(i, options) != donations) continue;
      const absl::Status status =
          donations ? scope.Claim(*arguments[i]) : scope.Read(*arguments[i]);
      if (!status.ok()) return WithContext(status, absl::StrFormat("argument %d", i));
      blocks_[i] = LaunchScope::BlockOf(*arguments[i]);
    }
  }
  return absl::OkStatus();
}

absl::Status Run::BindAllocation(size_t index, LaunchScope& scope, const LaunchOptions& options) {
  const BufferPlan::Allocation& allocation = program_.plan().allocations[index];
  BlockRef& block = blocks_[index];
  const Residency residency = ResidencyOf(allocation.first_result, options);
  const bool is_parameter = allocation.kind == Kind::PARAMETER;
  if (is_parameter && IsDonation(index, options) && block->residency() == residency &&
      scope.TryOverwrite(*block)) {
    return absl::OkStatus();
  }
  const bool is_temporary = allocation.kind == Kind::TEMPORARY;
  absl::StatusOr<BlockRef> fresh =
      is_temporary ? scope.Scratch(allocation.size) : AllocateFresh(allocation.size, residency);
  if (!fresh.ok()) {
    const int result = allocation.first_result;
    return WithContext(fresh.status(),
                       result < 0 ? "allocating its temporaries"
                                  : absl::StrCat("allocating result ", result, ", ",
                                                 program_.result_shapes()[result].ToString()));
  }
  if (is_parameter) copies_before_.emplace_back(block, *fresh);
  block = *std::move(fresh);
  return absl::OkStatus();
}

absl::StatusOr<BlockRef> Run::BlockForResult(int result, const LaunchOptions& options) {
  const uint32_t index = program_.plan().results[result].allocation;
  const bool is_constant = blocks_[index] == nullptr;
  const BlockRef& block = is_constant ? constants_.owners[index].block() : blocks_[index];
  const Residency residency = ResidencyOf(result, options);
  // Whoever lent an argument's memory may change it later, and expects a result not to follow.
  if (block->residency() == residency && (is_constant || !block->is_foreign())) return block;
  TILERUN_ASSIGN_OR_RETURN(BlockRef copy, AllocateFresh(block->size(), residency));
  copies_after_.emplace_back(block, copy);
  return copy;
}

absl::StatusOr<BlockRef> Run::AllocateFresh(int64_t size, Residency residency) {
  absl::StatusOr<BlockRef> block =
      core_.allocator().Allocate(size, residency, Allocator::Use::kArray);
  if (block.ok()) fresh_bytes_ += size;
  return block;
}

std::vector<ModelledProgram::Operand> Run::Operands() const {
  std::vector<ModelledProgram::Operand> operands;
  operands.reserve(blocks_.size());
  for (const auto& [from, to] : copies_before_) operands.push_back({.block = &from, .read = true});
  auto copy = copies_before_.begin();
  for (size_t index = 0; index < blocks_.size(); ++index) {
    const BufferPlan::Allocation& allocation = program_.plan().allocations[index];
    if (allocation.kind == Kind::CONSTANT || allocation.kind == Kind::TEMPORARY) continue;
    const bool is_copy = copy != copies_before_.end() && copy->second == blocks_[index];
    if (is_copy) ++copy;
    const bool read =
        allocation.kind == Kind::PARAMETER && !is_copy && (allocation.read || allocation.written);
    operands.push_back({&blocks_[index], read, allocation.written});
  }
  for (const auto& [from, to] : copies_after_) {
    const auto is_source = [&](const ModelledProgram::Operand& operand) {
      return *operand.block == from;
    };
    const auto source = std::ranges::find_if(operands, is_source);
    if (source != operands.end() && !source->written) source->read = true;
    operands.push_back({.block = &to, .written = true});
  }
  return operands;
}

// Allocating would take as long as such a run's work.
bool Run::HasArenaOnStack() const {
  return program_.is_brief() && program_.plan().temporary_bytes <= kMaxStackArena &&
         core_.allocator().description().is_host && !constants_.is_mirrored && !core_.is_checking();
}

bool Run::IsBrief() const {
  if (!program_.is_brief() || core_.is_checking()) return false;
  return bindings_.modelled != nullptr ? !bindings_.modelled->Stalls()
                                       : core_.allocator().description().is_host;
}

absl::Status Run::Execute(const absl::Status& start) {
  absl::Status status = start.ok() ? CatchAll([&] { return ExecuteOnModel(); }) : start;
  if (!status.ok()) {
    FailureLog::Shared().Note({.error = status,
                               .is_inherited = !start.ok(),
                               .launched_at = launched_at_,
                               .program = program_.effects().uses_feeds ? 0 : program_.number(),
                               .call = bindings_.member,
                               .effects = bindings_.effects.get()});
  }
  bindings_.effects = nullptr;
  return status;
}

absl::Status Run::ExecuteOnModel() {
  ModelledRun* const modelled = bindings_.modelled.get();
  absl::Status status = CatchAll([&] {
    if (modelled != nullptr) TILERUN_RETURN_IF_ERROR(modelled->Begin(bindings_.cancelled));
    return ExecuteThunks();
  });
  if (modelled != nullptr) status = CatchAll([&] { return modelled->End(status); });
  return status.ok() ? status : WithContext(status, "running " + program_.compiled().name);
}

absl::Status Run::ExecuteThunks() {
  Allocator& allocator = core_.allocator();
  alignas(kAlignment) std::array<std::byte, kMaxStackArena> stack_arena;
  if (const int index = program_.plan().temporary; index >= 0 && HasArenaOnStack()) {
    addresses_[index] = stack_arena.data();
  } else if (index >= 0 && core_.is_checking()) {
    TILERUN_RETURN_IF_ERROR(allocator.Poison(*blocks_[index]));  // Earlier runs may have used it.
  }
  TILERUN_RETURN_IF_ERROR(TransferAll(copies_before_));
  if (constants_.is_mirrored) {
    TILERUN_RETURN_IF_ERROR(ExecuteMirrored());
  } else {
    TILERUN_RETURN_IF_ERROR(program_.Execute(core_, addresses_, bindings_, nullptr));
    if (!allocator.description().is_host && allocator.model() == nullptr) NoteTraffic();
  }
  return TransferAll(copies_after_);
}

absl::Status Run::ExecuteMirrored() {
  std::vector<BlockRef> homes(blocks_.begin(), blocks_.end());
  for (size_t index = 0; index < homes.size(); ++index) {
    if (homes[index] == nullptr) homes[index] = constants_.owners[index].block();
  }
  const ScopedFlushSubnormals flush;  // A device may compute on this thread as it is synchronised.
  Mirror mirror(core_.allocator(), program_.plan(), homes);
  return mirror.Finish(CatchAll(
      [&] { return program_.Execute(core_, mirror.host_addresses(), bindings_, &mirror); }));
}

// What stays in host memory is streamed over the link, once each way. What the program wrote in
// device memory is now dirty.
void Run::NoteTraffic() {
  LinkStats traffic;
  for (size_t index = 0; index < blocks_.size(); ++index) {
    if (blocks_[index] == nullptr) continue;
    const BufferPlan::Allocation& allocation = program_.plan().allocations[index];
    if (blocks_[index]->residency() == Residency::kDevice) {
      if (allocation.written) blocks_[index]->set_dirty(true);
      continue;
    }
    if (allocation.read && allocation.kind == Kind::PARAMETER) {
      traffic.bytes_from_host += allocation.size;
    }
    if (allocation.written) traffic.bytes_to_host += allocation.size;
  }
  core_.allocator().CountTraffic(traffic);
}

}  // namespace tilerun::runtime
