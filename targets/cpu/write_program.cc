#include "targets/cpu/write_program.h"

#include <google/protobuf/text_format.h>

#include <algorithm>

#include "absl/container/flat_hash_set.h"
#include "compiler/compiler.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/serialize.h"
#include "targets/cpu/blocks/task_memory.h"
#include "targets/cpu/codegen/code_generator.h"
#include "targets/cpu/loop_tasks.h"

namespace tilerun::cpu {
namespace {

using memory::BufferId;
using memory::Step;
using memory::Storage;

// Generated code sees only the host's memory, so it cannot take turns with a device's kernels.
bool IsCompiledWhole(const Step& loop) {
  bool has_code = false;
  bool calls_device = false;
  memory::Walk(loop, [&](const Step& step) {
    has_code |= vectorizer::RoutineOf(step) != nullptr;
    calls_device |= step.op != nullptr && ir::FamilyOf(*step.op) == ir::Family::kDevice;
  });
  return has_code && !calls_device;
}

class ProgramWriter {
 public:
  ProgramWriter(const ir::Module& module, const memory::Plan& plan, const CpuMachine& machine,
                bool fast_math)
      : module_(module),
        plan_(plan),
        machine_(machine),
        allocations_(plan.buffers.size(), -1),
        generator_(fast_math) {}

  absl::StatusOr<proto::Program> Run(compiler::Dumper& dumper) {
    program_.set_version(compiler::kProgramVersion);
    program_.set_replica_count(module_.replica_count);
    program_.set_partition_count(module_.partition_count);
    for (const auto& text : module_.parameter_shardings) program_.add_parameter_shardings(text);
    for (const auto& text : module_.result_shardings) program_.add_result_shardings(text);
    ir::Walk(module_.main, [&](const ir::Op& op) {
      program_.add_origins(op.location ? op.location->origin : -1);
    });
    *program_.mutable_ir() = ir::ToProto(module_.main);
    WriteCost();
    for (BufferId id = 0; id < std::ssize(module_.donations); ++id) {
      program_.mutable_allocations(AllocationOf(id))->set_donated(module_.donations[id].donated);
    }
    for (const BufferId id : plan_.results) program_.add_result_allocations(AllocationOf(id));
    WriteSequence(plan_.steps, *program_.mutable_thunks());
    TILERUN_ASSIGN_OR_RETURN(std::vector<std::string> objects, generator_.Compile());
    if (dumper.is_on()) {
      if (!objects.empty()) TILERUN_RETURN_IF_ERROR(DumpCode(dumper));
      TILERUN_RETURN_IF_ERROR(DumpThunks(dumper));
    }
    for (std::string& object : objects) program_.add_objects(std::move(object));
    return std::move(program_);
  }

 private:
  absl::Status DumpCode(compiler::Dumper& dumper) const {
    TILERUN_ASSIGN_OR_RETURN(const auto listings, generator_.List());
    TILERUN_RETURN_IF_ERROR(dumper.WriteText("loops.txt", listings.loop_nests));
    TILERUN_RETURN_IF_ERROR(dumper.WriteText("code.ll", listings.llvm_ir));
    return dumper.WriteText("code.s", listings.assembly);
  }

  absl::Status DumpThunks(compiler::Dumper& dumper) const {
    proto::Program shown;
    *shown.mutable_allocations() = program_.allocations();
    *shown.mutable_result_allocations() = program_.result_allocations();
    *shown.mutable_thunks() = program_.thunks();
    std::string text;
    google::protobuf::TextFormat::PrintToString(shown, &text);
    return dumper.WriteText("thunks.textproto", text);
  }

  void WriteCost() {
    const ir::Cost cost = ir::CostOf(module_.main);
    proto::Cost& out = *program_.mutable_cost();
    out.set_flops(cost.flops);
    out.set_transcendentals(cost.transcendentals);
    out.set_bytes_accessed(cost.bytes_accessed);
    out.set_has_unbounded_loop(cost.has_unbounded_loop);
    out.set_has_side_effect(std::ranges::any_of(
        module_.main.ops, [](const auto& op) { return ir::HasSideEffect(*op); }));
  }

  // Adds the allocation on its first use.
  int AllocationOf(BufferId id) {
    const memory::Buffer& buffer = plan_.buffers[id];
    if (buffer.lodged_in >= 0) return allocations_[id] = AllocationOf(buffer.lodged_in);
    const bool in_arena = buffer.storage == Storage::kTemporary;
    int& index = in_arena ? arena_ : allocations_[id];
    if (index < 0) {
      index = program_.allocations_size();
      proto::Allocation& allocation = *program_.add_allocations();
      constexpr proto::Allocation::Kind kKinds[] = {
          proto::Allocation::TEMPORARY, proto::Allocation::PARAMETER, proto::Allocation::RESULT,
          proto::Allocation::CONSTANT};
      allocation.set_kind(kKinds[static_cast<size_t>(buffer.storage)]);
      allocation.set_size(in_arena ? plan_.arena_size : buffer.size);
      if (buffer.constant != nullptr) allocation.set_constant_op_id(buffer.constant->id);
    }
    return allocations_[id] = index;
  }

  template <typename Ids>
  void WriteSlices(const Ids& inputs, const Ids& outputs, proto::Thunk& thunk) {
    const auto write = [&](BufferId id, proto::Slice& slice) {
      const auto [allocation, offset] = PlaceOf(id);
      slice.set_allocation(allocation);
      slice.set_offset(offset);
      slice.set_size(plan_.buffers[id].size);
    };
    for (const BufferId id : inputs) write(id, *thunk.add_inputs());
    for (const BufferId id : outputs) {
      write(id, *thunk.add_outputs());
      if (plan_.buffers[id].storage == Storage::kParameter) {
        program_.mutable_allocations(AllocationOf(id))->set_written(true);
      }
    }
  }

  codegen::LoopPlan::Place PlaceOf(BufferId id) {
    if (tasks_ == nullptr) return {AllocationOf(id), plan_.buffers[id].offset};
    const std::vector<BufferId>& inputs = tasks_->inputs;
    if (const auto own = tasks_->offsets.find(id); own != tasks_->offsets.end())
      return {static_cast<int>(inputs.size() + tasks_->outputs.size()), own->second};
    return {static_cast<int>(std::ranges::find(inputs, id) - inputs.begin())};
  }

  void WriteBlocks(const Step& loop, const TaskMemory& tasks, proto::Thunk& thunk) {
    WriteSlices(tasks.inputs, tasks.outputs, thunk);
    proto::Thunk::Blocks& out = *thunk.mutable_blocks();
    out.set_task_count(loop.op->Int(ir::Attr::kBlockCount));
    out.set_trips_per_task(loop.op->Int(ir::Attr::kTripCount) / out.task_count());
    out.set_scratch_size(tasks.scratch_size);
    out.set_counter_offset(tasks.offsets.at(loop.outputs[0]));
    tasks_ = &tasks;
    WriteSequence(loop.regions[1], *out.mutable_body());
    tasks_ = nullptr;
  }

  void WriteSequence(const memory::Steps& steps, proto::Sequence& sequence) {
    for (const Step& step : steps) WriteThunk(step, *sequence.add_thunks());
  }

  void WriteThunk(const Step& step, proto::Thunk& thunk) {
    thunk.set_op_id(step.op != nullptr ? step.op->id : -1);
    // A task runs any loop over blocks inside it as a plain one.
    if (const auto tasks = tasks_ == nullptr ? TaskMemory::Of(step, plan_.buffers) : std::nullopt)
      return WriteBlocks(step, *tasks, thunk);
    if (step.kind == Step::Kind::kWhile && IsCompiledWhole(step)) {
      WriteCompiledLoop(step, thunk);
      return;
    }
    if (step.kind != Step::Kind::kCollectiveDone) WriteSlices(step.inputs, step.outputs, thunk);
    switch (step.kind) {
      case Step::Kind::kKernel: {
        const vectorizer::Routine& routine = *vectorizer::RoutineOf(step);
        thunk.mutable_kernel()->set_symbol(generator_.Add(routine));
        thunk.mutable_kernel()->set_step_count(routine.step_count);
        thunk.mutable_kernel()->set_task_count(routine.task_count);
        break;
      }
      case Step::Kind::kEvaluate:
        thunk.mutable_evaluate();
        break;
      case Step::Kind::kLibrary:
        thunk.mutable_library();
        break;
      case Step::Kind::kCollective:
        thunk.set_stream_id(step.stream);
        thunk.mutable_collective();
        break;
      case Step::Kind::kCollectiveDone:
        thunk.mutable_wait_for_streams()->add_stream_ids(step.stream);
        break;
      case Step::Kind::kCopy:
        thunk.mutable_copy();
        break;
      case Step::Kind::kMemset: {
        const std::span<const std::byte> pattern =
            ir::SplatOf(step.op->regions[0].results[0])->bytes();
        thunk.mutable_memset()->set_pattern(pattern.data(), pattern.size());
        break;
      }
      case Step::Kind::kWhile:
        WriteSequence(step.regions[0], *thunk.mutable_while_loop()->mutable_condition());
        WriteSequence(step.regions[1], *thunk.mutable_while_loop()->mutable_body());
        break;
      case Step::Kind::kCase:
        for (const memory::Steps& branch : step.regions) {
          WriteSequence(branch, *thunk.mutable_conditional()->add_branches());
        }
        break;
    }
  }

  void WriteCompiledLoop(const Step& step, proto::Thunk& thunk) {
    codegen::LoopPlan loop(step, plan_.buffers);
    WriteSlices(loop.reads, loop.writes, thunk);
    for (const auto* touched : {&loop.reads, &loop.writes}) {
      for (const BufferId id : *touched) loop.places[id] = PlaceOf(id);
    }
    proto::Thunk::CompiledLoop& out = *thunk.mutable_compiled_loop();
    const TaskCounts counts = TaskCountsIn(step, plan_.buffers, machine_);
    for (const Step* callee : loop.callees) {
      proto::Thunk& called = *out.add_callees();
      WriteThunk(*callee, called);
      if (const auto count = counts.find(callee); count != counts.end() && called.has_kernel())
        called.mutable_kernel()->set_task_count(count->second);
    }
    for (const auto& [op, branch] : loop.counters) {
      proto::Thunk::CompiledLoop::Counter& counter = *out.add_counters();
      counter.set_op_id(op->id);
      counter.set_branch(branch);
    }
    if (tasks_ == nullptr)  // Nothing observes a task.
      WriteInlineKernels(step, step.op->id, {loop.callees.begin(), loop.callees.end()});
    out.set_symbol(generator_.Add(std::move(loop)));
  }

  void WriteInlineKernels(const Step& control, int loop_id,
                          const absl::flat_hash_set<const Step*>& callees) {
    for (int region = 0; region < std::ssize(control.regions); ++region) {
      for (const Step& step : control.regions[region]) {
        if (callees.contains(&step)) continue;
        WriteInlineKernels(step, loop_id, callees);
        if (step.dispatch == nullptr) continue;
        proto::InlineKernel& kernel = *program_.add_inline_kernels();
        kernel.set_op_id(step.op->id);
        kernel.set_loop_op_id(loop_id);
        kernel.mutable_runs()->set_op_id(control.op->id);
        kernel.mutable_runs()->set_branch(control.kind == Step::Kind::kCase ? region : 0);
        kernel.set_cycles(vectorizer::RoutineOf(step)->cycles);
      }
    }
  }

  const ir::Module& module_;
  const memory::Plan& plan_;
  const CpuMachine& machine_;
  proto::Program program_;
  std::vector<int> allocations_;  // By buffer; -1 until it is used.
  int arena_ = -1;
  const TaskMemory* tasks_ = nullptr;  // Within a loop over blocks.
  codegen::CodeGenerator generator_;
};

}  // namespace

absl::StatusOr<proto::Program> WriteProgram(const ir::Module& module, const memory::Plan& plan,
                                            const CpuMachine& machine, bool fast_math,
                                            compiler::Dumper& dumper) {
  return ProgramWriter(module, plan, machine, fast_math).Run(dumper);
}

}  // namespace tilerun::cpu
