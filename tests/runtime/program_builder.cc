#include "tests/runtime/program_builder.h"

#include <array>
#include <fstream>
#include <iterator>

#include "compiler/ir/serialize.h"
#include "targets/cpu/loader.h"

namespace tilerun::test {
namespace {

int IdOf(const ir::Block& block, const ir::Value* value) {
  ir::NumberOps(block);
  return value->producer->id;
}

void RunHook(void* hook) { (*static_cast<std::function<void()>*>(hook))(); }

proto::Thunk Kernel(proto::Thunk thunk, const char* symbol, int64_t steps, int tasks) {
  thunk.mutable_kernel()->set_symbol(symbol);
  thunk.mutable_kernel()->set_step_count(steps);
  thunk.mutable_kernel()->set_task_count(tasks);
  return thunk;
}

}  // namespace

Buffer ProgramBuilder::Add(proto::Allocation::Kind kind, ir::Value* value) {
  Buffer buffer = {.value = value};
  buffer.slice.set_allocation(program_.allocations_size());
  buffer.slice.set_size(value->shape.byte_size());
  proto::Allocation& allocation = *program_.add_allocations();
  allocation.set_kind(kind);
  allocation.set_size(value->shape.byte_size());
  return buffer;
}

Buffer ProgramBuilder::Parameter(const Shape& shape, Use use) {
  Buffer buffer = Add(proto::Allocation::PARAMETER, block_.AddArgument(shape));
  program_.mutable_allocations()->rbegin()->set_donated(use != Use::kRead);
  program_.mutable_allocations()->rbegin()->set_written(use == Use::kOverwrite);
  return buffer;
}

Buffer ProgramBuilder::Result(const Shape& shape) {
  return Add(proto::Allocation::RESULT, ops_.Splat(shape, 0));
}

Buffer ProgramBuilder::Temporary(const Shape& shape) {
  return Add(proto::Allocation::TEMPORARY, ops_.Splat(shape, 0));
}

Buffer ProgramBuilder::Constant(const Ints& values) {
  return Constant(Literal::FromValues<int32_t>(S32(std::ssize(values)), values));
}

Buffer ProgramBuilder::Constant(Literal literal) {
  const Shape shape = literal.shape();
  Buffer buffer = Add(
      proto::Allocation::CONSTANT,
      ops_.CreateOne(ir::Opcode::kConstant, {}, shape, {{ir::Attr::kValue, std::move(literal)}}));
  program_.mutable_allocations()->rbegin()->set_constant_op_id(IdOf(block_, buffer.value));
  return buffer;
}

proto::Thunk ProgramBuilder::Evaluate(const ir::Value* value, const Buffers& inputs,
                                      const Buffer& output) {
  proto::Thunk thunk = Step(inputs, {output});
  thunk.set_op_id(IdOf(block_, value));
  thunk.mutable_evaluate();
  return thunk;
}

proto::Thunk ProgramBuilder::Hook(std::function<void()> hook) {
  const std::array<void*, 2> words = {reinterpret_cast<void*>(RunHook),
                                      &hooks_.emplace_back(std::move(hook))};
  const Buffer call = Constant(Literal::FromValues<void*>({ElementType::kU64, {2}}, words));
  return Kernel(Step({call}, {}), "CallHook", 1, 1);
}

proto::Thunk ProgramBuilder::WaitFor(const Event& gate) {
  program_.mutable_cost()->set_has_side_effect(true);
  return Hook([gate] { gate.Await().IgnoreError(); });
}

absl::StatusOr<std::unique_ptr<Executable>> ProgramBuilder::TryLoad(const Steps& steps,
                                                                    const Buffers& results) {
  compiler::CompiledProgram compiled = {.program = program_, .name = "test"};
  block_.results.clear();
  for (const Buffer& result : results) {
    block_.results.push_back(result.value);
    compiled.program.add_result_allocations(result.slice.allocation());
  }
  for (const ir::Op* op : ir::NumberOps(block_)) {
    compiled.program.add_origins(op->id);
    compiled.locations.push_back(op->location);
  }
  if (program_.version() == 0) compiled.program.set_version(compiler::kProgramVersion);
  *compiled.program.mutable_ir() = ir::ToProto(block_);
  *compiled.program.mutable_thunks() = InOrder(steps);
  std::ifstream code(TEST_CODE_PATH, std::ios::binary);
  compiled.program.add_objects(std::string(std::istreambuf_iterator<char>(code), {}));
  return cpu::Load(std::move(compiled));
}

proto::Thunk Step(const Buffers& inputs, const Buffers& outputs) {
  proto::Thunk thunk;
  thunk.set_op_id(-1);
  for (const Buffer& input : inputs) *thunk.add_inputs() = input.slice;
  for (const Buffer& output : outputs) *thunk.add_outputs() = output.slice;
  return thunk;
}

proto::Thunk Increment(const Buffer& from, const Buffer& to, int task_count) {
  return Kernel(Step({from}, {to}), "Increment", to.slice.size() / 4, task_count);
}

proto::Thunk Copy(const Buffer& from, const Buffer& to) {
  proto::Thunk thunk = Step({from}, {to});
  thunk.mutable_copy();
  return thunk;
}

proto::Thunk Memset(const Buffer& to, const std::string& pattern) {
  proto::Thunk thunk = Step({}, {to});
  thunk.mutable_memset()->set_pattern(pattern);
  return thunk;
}

proto::Thunk While(const Buffer& again, const Steps& condition, const Steps& body) {
  proto::Thunk thunk = Step({again}, {});
  *thunk.mutable_while_loop()->mutable_condition() = InOrder(condition);
  *thunk.mutable_while_loop()->mutable_body() = InOrder(body);
  return thunk;
}

proto::Thunk Fail() {
  proto::Thunk thunk = Step({}, {});
  thunk.mutable_compiled_loop()->set_symbol("CallMissingCallee");
  return thunk;
}

proto::Thunk OnStream(int stream_id, proto::Thunk thunk) {
  thunk.set_stream_id(stream_id);
  return thunk;
}

proto::Thunk WaitForStream(int stream_id) {
  proto::Thunk thunk = Step({}, {});
  thunk.mutable_wait_for_streams()->add_stream_ids(stream_id);
  return thunk;
}

proto::Sequence InOrder(const Steps& steps) {
  proto::Sequence sequence;
  for (const proto::Thunk& step : steps) *sequence.add_thunks() = step;
  return sequence;
}

absl::StatusOr<LaunchResult> TryLaunch(const Executable& executable, Executor& executor,
                                       const std::vector<TensorRef>& arguments,
                                       const LaunchOptions& options) {
  std::vector<TensorControl*> pointers;
  pointers.reserve(arguments.size());
  for (const TensorRef& argument : arguments) pointers.push_back(argument.get());
  return executable.Launch(executor, pointers, options);
}

}  // namespace tilerun::test
