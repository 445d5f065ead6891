#include "targets/cpu/loader.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "base/tasks/parallel.h"
#include "compiler/loops/scatter_plan.h"
#include "driver/runtime/counting_thunk.h"
#include "driver/runtime/mirror.h"
#include "targets/cpu/codegen/abi.h"
#include "targets/cpu/library/library_kernel.h"
#include "targets/cpu/library/ranges.h"
#include "targets/cpu/products/fused_product.h"

namespace tilerun::cpu {
namespace {

using runtime::CountingThunk;
using runtime::PrepareContext;
using runtime::RunContext;
using runtime::Thunk;
using runtime::ThunkInfo;

// Each task of a scatter whose rows have owners reads all the starts, so more tasks than threads
// would only add work.
int64_t TaskCount(const ir::Op* op, const proto::Thunk::Kernel& kernel) {
  const int64_t tasks = std::min(kernel.task_count(), kernel.step_count());
  if (op == nullptr || op->opcode != ir::Opcode::kFusion) return tasks;
  const ir::Op& root = *op->regions[0].ops.back();
  const bool has_owners =
      root.opcode == ir::Opcode::kScatter && loops::ScatterPlan(root).owner_count > 1;
  return has_owners ? std::min<int64_t>(tasks, ThreadCount()) : tasks;
}

class KernelThunk : public Thunk {
 public:
  KernelThunk(ThunkInfo info, const codegen::LoadedCode& code, const proto::Thunk::Kernel& kernel)
      : Thunk(std::move(info)),
        code_(code),
        symbol_(kernel.symbol()),
        step_count_(kernel.step_count()),
        task_count_(TaskCount(op(), kernel)) {}

  absl::Status Prepare(PrepareContext&) override {
    if (step_count_ < 0) return absl::InvalidArgumentError("its step count is negative");
    TILERUN_ASSIGN_OR_RETURN(void* const address,
                             code_.Lookup(symbol_, [this] { return Annotation(); }));
    function_ = reinterpret_cast<codegen::KernelFunction>(address);
    return absl::OkStatus();
  }

 protected:
  codegen::KernelFunction function() const { return function_; }
  int64_t step_count() const { return step_count_; }

 private:
  absl::Status Perform(RunContext& run) const override {
    const auto buffers = run.Addresses(inputs(), outputs());
    if (task_count_ > 1) {
      ParallelFor(task_count_, [&](int64_t task) {
        const library::Range steps = library::PartOf(step_count_, task_count_, task);
        function_(buffers.data(), steps.begin, steps.end);
      });
    } else if (step_count_ > 0) {
      function_(buffers.data(), 0, step_count_);
    }
    return absl::OkStatus();
  }

  const codegen::LoadedCode& code_;
  const std::string symbol_;
  const int64_t step_count_;
  const int64_t task_count_;
  codegen::KernelFunction function_ = nullptr;
};

// Its kernel, if it has one, is the epilogue.
class ProductThunk final : public KernelThunk {
 public:
  using KernelThunk::KernelThunk;

  absl::Status Prepare(PrepareContext& context) override {
    TILERUN_RETURN_IF_ERROR(CheckSlicesFitOp());
    if (library::EpilogueOf(*op()) != nullptr)
      TILERUN_RETURN_IF_ERROR(KernelThunk::Prepare(context));
    TILERUN_ASSIGN_OR_RETURN(product_, library::FusedProduct::Make(*op()));
    return absl::OkStatus();
  }

 private:
  absl::Status Perform(RunContext& run) const override {
    product_.Run(run.Addresses(inputs(), outputs()), function(), step_count());
    return absl::OkStatus();
  }

  library::FusedProduct product_;
};

class LibraryThunk final : public Thunk {
 public:
  using Thunk::Thunk;

  absl::Status Prepare(PrepareContext&) override {
    TILERUN_RETURN_IF_ERROR(CheckSlicesFitOp());
    TILERUN_ASSIGN_OR_RETURN(kernel_, library::MakeLibraryKernel(*op()));
    return absl::OkStatus();
  }

 private:
  absl::Status Perform(RunContext& run) const override {
    return kernel_->Run(run.info(), run.Addresses(inputs()), run.Addresses(outputs()));
  }

  std::unique_ptr<LibraryKernel> kernel_;
};

class CompiledLoopThunk final : public CountingThunk {
 public:
  CompiledLoopThunk(ThunkInfo info, const codegen::LoadedCode& code,
                    const proto::Thunk::CompiledLoop& loop)
      : CountingThunk(std::move(info)), code_(code), symbol_(loop.symbol()) {
    for (const auto& counter : loop.counters())
      counters_.push_back({counter.op_id(), counter.branch()});
  }

  absl::Status Prepare(PrepareContext& context) override {
    TILERUN_ASSIGN_OR_RETURN(void* const address,
                             code_.Lookup(symbol_, [this] { return Annotation(); }));
    function_ = reinterpret_cast<codegen::LoopFunction>(address);
    ReserveCounters(context, counters_);
    return absl::OkStatus();
  }

 private:
  struct Caller {
    const CompiledLoopThunk& loop;
    RunContext& run;
    absl::Status failure;
  };

  // Generated code cannot be unwound, so no exception may leave here.
  static int32_t Call(codegen::LoopContext* context, int32_t callee) noexcept {
    Caller& caller = *static_cast<Caller*>(context->runtime);
    caller.failure = CatchAll([&] {
      const runtime::Thunks& callees = caller.loop.nested();
      TILERUN_CHECK(callee >= 0 && callee < std::ssize(callees));
      return caller.loop.RunNested(*callees[callee], caller.run);
    });
    return caller.failure.ok() ? 0 : 1;
  }

  // A branch or a loop of no trips may leave an output as it is.
  absl::Status Announce(runtime::Mirror& mirror) const override {
    TILERUN_RETURN_IF_ERROR(mirror.Use(runtime::Mirror::kHost, outputs(), {}));
    return Thunk::Announce(mirror);
  }

  absl::Status Perform(RunContext& run) const override {
    Caller caller = {.loop = *this, .run = run};
    codegen::LoopContext context = {.allocations = run.allocations(),
                                    .cancelled = &run.cancelled(),
                                    .counters = Counters(run),
                                    .call = Call,
                                    .runtime = &caller};
    return function_(&context) == codegen::LoopStatus::kCancelled ? runtime::RunCancelled()
                                                                  : caller.failure;
  }

  const codegen::LoadedCode& code_;
  const std::string symbol_;
  std::vector<Profile::BranchCount> counters_;
  codegen::LoopFunction function_ = nullptr;
};

}  // namespace

absl::Status CpuLoader::Link(const proto::Program& program) {
  const std::vector<std::string_view> objects(program.objects().begin(), program.objects().end());
  TILERUN_ASSIGN_OR_RETURN(code_, codegen::LoadedCode::Load(objects));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Thunk>> CpuLoader::Load(const proto::Thunk& thunk, ThunkInfo info) {
  if (info.op != nullptr && library::CoreOf(*info.op) != nullptr) {
    info.kind = "library";
    return std::make_unique<ProductThunk>(std::move(info), *code_, thunk.kernel());
  }
  if (thunk.has_kernel()) {
    info.kind = "kernel";
    return std::make_unique<KernelThunk>(std::move(info), *code_, thunk.kernel());
  }
  if (thunk.has_compiled_loop()) {
    info.kind = "compiled";
    return std::make_unique<CompiledLoopThunk>(std::move(info), *code_, thunk.compiled_loop());
  }
  info.kind = "library";
  return std::make_unique<LibraryThunk>(std::move(info));
}

absl::StatusOr<std::unique_ptr<Executable>> Load(compiler::CompiledProgram compiled) {
  return Executable::Load(std::move(compiled), std::make_unique<CpuLoader>());
}

}  // namespace tilerun::cpu
