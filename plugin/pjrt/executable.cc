#include "plugin/pjrt/executable.h"

#include <algorithm>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/buffer.h"
#include "plugin/pjrt/callback_wait.h"
#include "plugin/pjrt/event.h"
#include "plugin/pjrt/ffi.h"
#include "targets/cpu/library/call_sites.h"

namespace tilerun::pjrt {
namespace {

// Enough for a training step's arguments without an allocation.
using Arguments = absl::InlinedVector<TensorControl*, 128>;

// The result is never freed: runs outlast their calls, and a script has only so many lines.
const library::CallSites& NoteCallSite(PJRT_LoadedExecutable& loaded, const char* site) {
  static auto& mutex = *new std::mutex;
  static auto& known = *new std::set<library::CallSites>;
  const std::scoped_lock lock(mutex);
  if (loaded.first_call_site.empty()) loaded.first_call_site = site;
  return *known.insert({loaded.first_call_site, site}).first;
}

// The options point into `user_data`, which starts empty.
LaunchOptions OptionsOf(const PJRT_LoadedExecutable_Execute_Args& args,
                        std::vector<UserData>& user_data) {
  const Program& program = *args.executable->program;
  const std::span given = UserDataOf(args.options->context);
  user_data.assign(given.begin(), given.end());
  if (args.options->struct_size >= PJRT_STRUCT_SIZE(PJRT_ExecuteOptions, call_location) &&
      args.options->call_location != nullptr && *args.options->call_location != '\0') {
    const library::CallSites& sites = NoteCallSite(*args.executable, args.options->call_location);
    user_data.push_back({library::kCallSitesTypeId, const_cast<library::CallSites*>(&sites)});
  }
  return {.keep_arguments = {args.options->non_donatable_input_indices,
                             args.options->num_non_donatable_input_indices},
          .result_residencies = program.results.residencies,
          .user_data = user_data,
          .host_functions = program.host_functions};
}

// A wrong number of arguments, or a wrong rank, is for the launch to report.
absl::Status CheckLayouts(const PJRT_LoadedExecutable_Execute_Args& args) {
  const std::vector<Layout*>& expected = args.executable->program->parameters.layouts;
  for (PJRT_Buffer* const* list : std::span(args.argument_lists, args.num_devices)) {
    for (size_t i = 0; i < std::min(args.num_args, expected.size()); ++i) {
      const Layout* given = list[i]->layout;
      if (given == expected[i] || (given->is_row_major && expected[i]->is_row_major)) continue;
      return absl::InvalidArgumentError(absl::StrFormat(
          "argument %d has the layout %s, and must have %s", i, given->text, expected[i]->text));
    }
  }
  return absl::OkStatus();
}

Arguments ArgumentsOf(const PJRT_LoadedExecutable_Execute_Args& args) {
  Arguments arguments(args.num_devices * args.num_args);
  TensorControl** next = arguments.data();
  for (PJRT_Buffer* const* list : std::span(args.argument_lists, args.num_devices)) {
    for (size_t i = 0; i < args.num_args; ++i) *next++ = list[i]->tensor.get();
  }
  return arguments;
}

// `index` is the device's among those of the call.
void HandOver(LaunchResult& launched, size_t index, PJRT_Device& device,
              PJRT_LoadedExecutable_Execute_Args& args) {
  const Signature& results = args.executable->program->results;
  for (size_t i = 0; i < launched.results.size(); ++i) {
    args.output_lists[index][i] =
        new PJRT_Buffer(std::move(launched.results[i]), device.memories[results.memory_kinds[i]],
                        results.layouts[i]);
  }
  if (args.device_complete_events != nullptr) {
    args.device_complete_events[index] = Wrap(std::move(launched.done));
  }
}

absl::Status ExecuteOnOne(PJRT_Device& device, PJRT_LoadedExecutable_Execute_Args& args) {
  PJRT_LoadedExecutable& loaded = *args.executable;
  const Executable& executable = *loaded.program->executable;
  if (device.executor == nullptr) return device.CheckLocal();
  std::vector<UserData> user_data;
  LaunchOptions options = OptionsOf(args, user_data);
  if (loaded.assignment.device_count() > 1) {
    TILERUN_ASSIGN_OR_RETURN(options.member, loaded.piecemeal_calls->Join(
                                                 loaded.assignment, executable.cliques(), device));
  }
  TILERUN_ASSIGN_OR_RETURN(LaunchResult launched,
                           executable.Launch(*device.executor, ArgumentsOf(args), options));
  // The peers of a member may not have been launched yet.
  if (options.member == nullptr)
    WaitForCallbacks(executable, {&launched, 1}, loaded.waits_as_xla_cpu);
  HandOver(launched, 0, device, args);
  return absl::OkStatus();
}

absl::Status ExecuteOnAll(PJRT_LoadedExecutable_Execute_Args& args) {
  const Assignment& assignment = args.executable->assignment;
  const Arguments arguments = ArgumentsOf(args);
  std::vector<UserData> user_data;
  const LaunchOptions options = OptionsOf(args, user_data);
  std::vector<DeviceLaunch> launches;
  launches.reserve(args.num_devices);
  for (const PJRT_Device* device : assignment.local_devices) {
    launches.push_back(
        {device->executor.get(),
         std::span(arguments).subspan(launches.size() * args.num_args, args.num_args), options});
  }
  const Executable& executable = *args.executable->program->executable;
  TILERUN_ASSIGN_OR_RETURN(std::vector<LaunchResult> launched,
                           executable.LaunchTogether(std::move(launches), assignment.roster));
  WaitForCallbacks(executable, launched, args.executable->waits_as_xla_cpu);
  for (size_t i = 0; i < launched.size(); ++i) {
    HandOver(launched[i], i, *assignment.local_devices[i], args);
  }
  return absl::OkStatus();
}

// Runs once for every call of a jitted function: keep it free of work that Compile could do.
absl::Status Execute(PJRT_LoadedExecutable_Execute_Args& args) {
  const Assignment& assignment = args.executable->assignment;
  if (args.executable->deleted.load(std::memory_order_relaxed)) {
    return absl::InvalidArgumentError("the executable has been deleted");
  }
  const size_t expected = args.execute_device != nullptr ? 1 : assignment.local_devices.size();
  if (args.num_devices != expected) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "a call on %d devices was given arguments for %d", expected, args.num_devices));
  }
  TILERUN_RETURN_IF_ERROR(CheckLayouts(args));
  if (args.execute_device != nullptr) return ExecuteOnOne(*args.execute_device, args);
  if (expected == 0) return absl::OkStatus();
  return assignment.device_count() == 1 ? ExecuteOnOne(*assignment.local_devices[0], args)
                                        : ExecuteOnAll(args);
}

void BindLoaded(PJRT_Api& api) {
  Bind<Compile>(api.PJRT_Client_Compile);
  Bind<Execute>(api.PJRT_LoadedExecutable_Execute);
  Bind(api.PJRT_LoadedExecutable_Destroy, [](auto& args) { delete args.executable; });
  Bind(api.PJRT_LoadedExecutable_Delete, [](auto& args) { args.executable->deleted = true; });
  Bind(api.PJRT_LoadedExecutable_IsDeleted,
       [](auto& args) { args.is_deleted = args.executable->deleted; });
  Bind(api.PJRT_LoadedExecutable_GetExecutable,
       [](auto& args) { args.executable = new PJRT_Executable{args.loaded_executable->program}; });
  Bind(api.PJRT_LoadedExecutable_AddressableDevices, [](auto& args) {
    LendAll(args.executable->assignment.local_devices, args.addressable_devices,
            args.num_addressable_devices);
  });
  Bind(api.PJRT_LoadedExecutable_AddressableDeviceLogicalIds, [](auto& args) {
    LendAll(args.executable->assignment.local_ids, args.addressable_device_logical_ids,
            args.num_addressable_device_logical_ids);
  });
  Bind(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& args) {
    Lend(args.executable->assignment.serialized, args.serialized_bytes, args.serialized_bytes_size);
    args.serialized_device_assignment = nullptr;
    args.serialized_device_assignment_deleter = [](PJRT_DeviceAssignmentSerialized*) {};
  });
}

void BindSignatures(PJRT_Api& api) {
  Bind(api.PJRT_Executable_NumOutputs,
       [](auto& args) { args.num_outputs = args.executable->program->results.types.size(); });
  Bind(api.PJRT_Executable_OutputElementTypes, [](auto& args) {
    LendAll(args.executable->program->results.types, args.output_types, args.num_output_types);
  });
  Bind(api.PJRT_Executable_OutputDimensions, [](auto& args) {
    const Signature& results = args.executable->program->results;
    LendAll(results.ranks, args.dim_sizes, args.num_outputs);
    args.dims = results.all_dims.data();
  });
  Bind(api.PJRT_Executable_OutputMemoryKinds, [](auto& args) {
    const Signature& results = args.executable->program->results;
    LendAll(results.memory_kind_names, args.memory_kinds, args.num_outputs);
    args.memory_kind_sizes = results.memory_kind_sizes.data();
  });
  Bind(api.PJRT_Executable_ParameterMemoryKinds, [](auto& args) {
    const Signature& parameters = args.executable->program->parameters;
    LendAll(parameters.memory_kind_names, args.memory_kinds, args.num_parameters);
    args.memory_kind_sizes = parameters.memory_kind_sizes.data();
  });
}

}  // namespace

void BindExecutables(PJRT_Api& api) {
  BindLoaded(api);
  BindSignatures(api);
  Bind(api.PJRT_Executable_Destroy, [](auto& args) { delete args.executable; });
  Bind(api.PJRT_Executable_Name, [](auto& args) {
    Lend(args.executable->program->executable->name(), args.executable_name,
         args.executable_name_size);
  });
  Bind(api.PJRT_Executable_NumReplicas, [](auto& args) {
    args.num_replicas = args.executable->program->executable->program().replica_count();
  });
  Bind(api.PJRT_Executable_NumPartitions, [](auto& args) {
    args.num_partitions = args.executable->program->executable->program().partition_count();
  });
  Bind(api.PJRT_Executable_GetCompileOptions, [](auto& args) {
    Lend(args.executable->program->compile_options, args.serialized_bytes,
         args.serialized_bytes_size);
    args.serialized_compile_options = nullptr;
    args.serialized_compile_options_deleter = [](PJRT_SerializedCompileOptions*) {};
  });
}

}  // namespace tilerun::pjrt
