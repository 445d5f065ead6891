#include "driver/runtime/launcher.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "base/tasks/busy.h"
#include "driver/collectives/team.h"

namespace tilerun::runtime {
namespace {

using Arguments = std::span<TensorControl* const>;

bool IsTuple(const TensorControl* argument) { return argument != nullptr && argument->is_tuple(); }

void AppendLeaves(TensorControl* argument, std::vector<TensorControl*>& leaves) {
  if (!IsTuple(argument)) {
    leaves.push_back(argument);
    return;
  }
  for (const TensorRef& element : argument->elements()) AppendLeaves(element.get(), leaves);
}

// Frameworks have no token arrays, and pass any empty one.
bool Suits(const Shape& argument, const Shape& parameter) {
  return parameter.type == ElementType::kToken ? argument.byte_size() == 0 : argument == parameter;
}

absl::Status CheckCall(const LoadedProgram& program, const Executor& executor, Arguments arguments,
                       const LaunchOptions& options) {
  const std::span<const Shape> parameters = program.parameter_shapes();
  if (arguments.size() != parameters.size()) {
    return absl::InvalidArgumentError(absl::StrFormat("it takes %d arguments, and was given %d",
                                                      parameters.size(), arguments.size()));
  }
  const size_t residencies = options.result_residencies.size();
  if (residencies != 0 && residencies != program.result_shapes().size()) {
    return absl::InvalidArgumentError(absl::StrFormat("it has %d results, but %d residencies",
                                                      program.result_shapes().size(), residencies));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (arguments[i] == nullptr) {
      return absl::InvalidArgumentError(absl::StrFormat("argument %d is null", i));
    }
    if (&arguments[i]->executor() != &executor) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "argument %d is on %s, and the run is on %s", i,
          arguments[i]->executor().description().Name(), executor.description().Name()));
    }
    if (!Suits(arguments[i]->shape(), parameters[i])) {
      return absl::InvalidArgumentError(absl::StrFormat("argument %d is %s, and must be %s", i,
                                                        arguments[i]->shape().ToString(),
                                                        parameters[i].ToString()));
    }
  }
  return absl::OkStatus();
}

// Once for each launch, however often it has to wait for memory.
absl::Status BookResults(const LoadedProgram& program, DeviceModel& model) {
  for (const runtime::BufferPlan::Allocation& allocation : program.plan().allocations) {
    if (allocation.kind != proto::Allocation::RESULT) continue;
    TILERUN_RETURN_IF_ERROR(model.BookAllocation(allocation.size));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Launcher::Check() {
  if (std::ranges::any_of(arguments_, IsTuple)) {
    for (TensorControl* argument : arguments_) AppendLeaves(argument, leaves_);
    arguments_ = leaves_;
  }
  return CheckCall(*program_, executor_, arguments_, options_);
}

// Nothing is donated.
absl::StatusOr<LaunchResult> Launcher::LaunchUnattached() const {
  if (executor_.core().connection() == config::NEVER) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s only compiles programs, as the option `connection` is NEVER",
                        executor_.description().Name()));
  }
  static constexpr std::array<std::byte, 16> kZero = {};
  LaunchResult launch;
  for (const Shape& shape : program_->result_shapes()) {
    const Residency residency = options_.result_residencies.empty()
                                    ? Residency::kDevice
                                    : options_.result_residencies[launch.results.size()];
    TILERUN_ASSIGN_OR_RETURN(
        launch.results.emplace_back(),
        TensorControl::FromHost(executor_, shape, kZero.data(), Dims(shape.rank(), 0), residency));
  }
  return launch;
}

// Callbacks get their arguments on the host. A donation would turn into a copy.
bool Launcher::MayOvertake() const {
  return executor_.description().is_host && options_.member == nullptr &&
         !program_->effects().any && LaunchScope::MayOvertake(executor_, arguments_) &&
         std::ranges::none_of(program_->plan().allocations, &BufferPlan::Allocation::donated);
}

absl::Status Launcher::Prepare() {
  ExecutorCore& core = executor_.core();
  lane_ = core.lanes().Take(ExecutorCore::ThisThreadServesRuns() || MayOvertake());
  if (!lane_->queue.WaitForRoom()) return RunCancelled();
  TILERUN_ASSIGN_OR_RETURN(constants_, program_->ConstantsOn(core));
  DeviceModel* const model = core.allocator().model();
  return model == nullptr ? absl::OkStatus() : BookResults(*program_, *model);
}

// A run needs at least this much device memory.
int64_t Launcher::LeastDeviceBytes() const {
  const BufferPlan& plan = program_->plan();
  const bool results_on_device =
      std::ranges::count(options_.result_residencies, Residency::kHost) == 0;
  const bool is_modelled = executor_.core().allocator().model() != nullptr;
  return std::max(is_modelled ? 0 : plan.temporary_bytes,
                  results_on_device ? plan.largest_result_bytes : 0);
}

void Launcher::Reset() {
  result_ = {.done = Event::Pending()};
  run_.emplace(*program_, *constants_, executor_.core(), lane_->queue.cancelled());
}

absl::Status Launcher::Bind(LaunchScope& scope) {
  TILERUN_ASSIGN_OR_RETURN(result_.results, run_->Bind(scope, arguments_, options_, result_.done));
  if (!program_->cliques().empty()) {
    result_.done.OnReady(
        [member = options_.member](const absl::Status& outcome) { member->Leave(outcome); });
  }
  return absl::OkStatus();
}

void Launcher::Commit(LaunchScope& scope) {
  commit_status_ = CatchAll([&] {
    QueueOrClaim(scope);
    return absl::OkStatus();
  });
}

void Launcher::QueueOrClaim(LaunchScope& scope) {
  for (const TensorControl* argument : arguments_) {
    scope.NoteRead(*LaunchScope::BlockOf(*argument), result_.done);
  }
  scope.NoteRun(result_.done);
  if (!program_->cliques().empty()) scope.NoteCollectives(result_.done);
  if (program_->effects().lasting) {
    // One behind its own thread's callbacks serves none.
    result_.overtakes =
        lane_->overtakes || (lane_->last_call_to_host.IsReady() && scope.MayServeCallback());
    if (!options_.host_functions.empty()) scope.NoteCallsHost(result_.done);
  }
  Event dependencies = scope.Dependencies();
  run_->Book();
  program_->NoteLaunch();
  claimed_ = run_->IsBrief() && dependencies.Succeeded() && lane_->queue.TryClaim();
  if (claimed_) return scope.Commit();
  const int64_t bytes = run_->fresh_bytes();
  auto work = [program = program_, run = *std::move(run_)](const absl::Status& start) mutable {
    const ScopedBusy busy(!program->effects().any);  // One with effects may mostly wait.
    return run.Execute(start);
  };
  WorkQueue::Task task = {std::move(dependencies), std::move(work), result_.done, bytes};
  scope.Commit();
  lane_->queue.Push(std::move(task));
}

LaunchResult Launcher::Finish() {
  if (claimed_) {
    absl::Status status = run_->Execute(absl::OkStatus());
    lane_->queue.Release();
    result_.done.Set(std::move(status));
  } else if (!commit_status_.ok()) {
    result_.done.Set(commit_status_);
  }
  return std::move(result_);
}

}  // namespace tilerun::runtime
