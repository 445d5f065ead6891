#include "plugin/compile.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "config/options.h"
#include "driver/runtime/host_functions.h"
#include "plugin/pjrt/client.h"
#include "plugin/pjrt/compile_options.pb.h"
#include "plugin/pjrt/executable.h"

namespace tilerun::pjrt {
namespace {

std::string ToText(const CompileOptions::Value& value) {
  if (value.has_flag()) return value.flag() ? "true" : "false";
  if (value.has_integer()) return absl::StrCat(value.integer());
  return value.has_real() ? absl::StrFormat("%.17g", value.real()) : value.text();
}

// All that a program is compiled for.
struct Goal {
  const Executor* executor = nullptr;  // Stands for all the devices.
  config::Options options;             // Its `sim` is that of the executor.
  std::shared_ptr<const compiler::Target> target;
  frontend::Devices devices;
};

// One program serves all its devices, so it must fit the one with the least memory.
const Executor& SmallestDevice(const PJRT_Client& client, const Assignment& assignment) {
  const auto& devices =
      assignment.local_devices.empty() ? client.local_devices : assignment.local_devices;
  return *std::ranges::min(devices, {}, [](const PJRT_Device* device) {
            return device->executor->description().memory_bytes;
          })->executor;
}

absl::StatusOr<Goal> GoalFor(const PJRT_Client& client, const Assignment& assignment,
                             const CompileOptions& given, const StoredParts& stored) {
  const auto& parameters = given.build().may_choose_parameter_sharding();
  const auto& results = given.build().may_choose_result_sharding();
  Goal goal = {.executor = &SmallestDevice(client, assignment),
               .devices = {assignment.replica_count,
                           assignment.partition_count,
                           {parameters.begin(), parameters.end()},
                           {results.begin(), results.end()},
                           /*has_layouts=*/true}};
  const int ordinal = goal.executor->description().ordinal;
  config::Options options = config::ForDevice(client.options, ordinal);
  if (stored.options) {
    TILERUN_ASSIGN_OR_RETURN(options, stored.options(std::move(options)));
  }
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : given.compiler_options()) texts[name] = ToText(value);
  TILERUN_ASSIGN_OR_RETURN(goal.options, config::WithCompilerOptions(std::move(options), texts));
  TILERUN_ASSIGN_OR_RETURN(goal.target, plugin::TargetOf(*goal.executor, goal.options));
  return goal;
}

// From the framework's program to a loaded one.
absl::StatusOr<std::shared_ptr<Program>> Build(std::string_view format, std::string_view code,
                                               const Goal& goal,
                                               const cache::OfferedCode& offered) {
  TILERUN_ASSIGN_OR_RETURN(ir::Module module, plugin::Import(format, code, goal.devices));
  const std::vector<std::string> parameter_kinds = module.parameter_memory_kinds;
  const std::vector<std::string> result_kinds = module.result_memory_kinds;
  const std::map<int, Dims> parameter_orders = module.parameter_orders;
  const std::map<int, Dims> result_orders = module.result_orders;
  auto program = std::make_shared<Program>();
  TILERUN_RETURN_IF_ERROR(AskHostToPartition(module));
  TILERUN_ASSIGN_OR_RETURN(program->host_functions, DetachHostFunctions(module));
  TILERUN_ASSIGN_OR_RETURN(program->executable,
                           plugin::BuildExecutable(std::move(module), *goal.executor, goal.options,
                                                   *goal.target, offered));
  const Executable& executable = *program->executable;
  TILERUN_ASSIGN_OR_RETURN(program->parameters, Signature::Make(executable.parameter_shapes(),
                                                                parameter_kinds, parameter_orders));
  TILERUN_ASSIGN_OR_RETURN(
      program->results, Signature::Make(executable.result_shapes(), result_kinds, result_orders));
  TILERUN_RETURN_IF_ERROR(
      program->parameters.SetShardings(executable.program().parameter_shardings()));
  TILERUN_RETURN_IF_ERROR(program->results.SetShardings(executable.program().result_shardings()));
  DescribeCost(*program);
  if (!program->host_functions.empty()) {
    TILERUN_RETURN_IF_ERROR(ReportShardings(executable.ir(), program->host_functions));
  }
  return program;
}

}  // namespace

absl::Status Compile(PJRT_Client_Compile_Args& args) { return CompileStored(args, {}); }

absl::Status CompileStored(PJRT_Client_Compile_Args& args, const StoredParts& stored) {
  std::string serialized_options(args.compile_options, args.compile_options_size);
  CompileOptions given;
  if (!given.ParseFromString(serialized_options)) {
    return absl::InvalidArgumentError("the compile options are not a CompileOptionsProto");
  }
  TILERUN_ASSIGN_OR_RETURN(Assignment assignment, Assignment::Read(*args.client, given));
  TILERUN_ASSIGN_OR_RETURN(Goal goal, GoalFor(*args.client, assignment, given, stored));
  const std::string_view format(args.program->format, args.program->format_size);
  const std::string_view code(args.program->code, args.program->code_size);
  TILERUN_ASSIGN_OR_RETURN(std::shared_ptr<Program> program,
                           Build(format, code, goal, stored.code));
  program->recipe = {args.client->platform,   std::string(format),     std::string(code),
                     std::move(goal.devices), std::move(goal.options), std::move(goal.target)};
  program->compile_options = std::move(serialized_options);
  // Ctrl-C in that wait would leave the caller with neither what it donated nor the results.
  const bool waits = args.client->name == "cpu" &&
                     std::ranges::none_of(program->executable->program().allocations(),
                                          &proto::Allocation::donated);
  args.executable = new PJRT_LoadedExecutable{std::move(program), std::move(assignment),
                                              args.client->piecemeal_calls, waits};
  return absl::OkStatus();
}

}  // namespace tilerun::pjrt
