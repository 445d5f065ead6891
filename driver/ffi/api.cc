#include "driver/ffi/api.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <future>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/aligned_bytes.h"
#include "base/status.h"

struct XLA_FFI_Error {
  XLA_FFI_Error(absl::StatusCode its_code, std::string its_message)
      : as_status(static_cast<uintptr_t>(its_code) << 2 | 1),
        code(its_code),
        message(std::move(its_message)) {}

  // jaxlib's own handlers take an error for XLA's, which is an absl::Status. This is how their
  // version of Abseil stores a code without a message.
  uintptr_t as_status;
  absl::StatusCode code;
  std::string message;
};

// The handler sets it once, before or after it returns, and Invoke deletes it.
struct XLA_FFI_Future {
  std::promise<absl::Status> promise;
  std::future<absl::Status> result = promise.get_future();
};

namespace tilerun::ffi {
namespace {

// `Body` takes the slot's arguments by reference, and returns a Status.
template <typename Args, typename Body>
void Bind(XLA_FFI_Error* (*&slot)(Args*), Body /*body*/) {
  slot = [](Args* args) -> XLA_FFI_Error* {
    const absl::Status status = CatchAll([&] { return Body{}(*args); });
    return status.ok() ? nullptr : new XLA_FFI_Error{status.code(), std::string(status.message())};
  };
}

void BindErrors(XLA_FFI_Api& api) {
  api.XLA_FFI_Error_Create = [](XLA_FFI_Error_Create_Args* args) {
    const auto code = static_cast<absl::StatusCode>(args->errc);
    return new XLA_FFI_Error{code == absl::StatusCode::kOk ? absl::StatusCode::kUnknown : code,
                             args->message != nullptr ? args->message : ""};
  };
  api.XLA_FFI_Error_GetDetails = [](XLA_FFI_Error_GetDetails_Args* args) {
    args->message = args->error->message.c_str();
    // Before version 0.4 the arguments ended at the message.
    if (args->struct_size >= XLA_FFI_Error_GetDetails_Args_STRUCT_SIZE) {
      args->errc = static_cast<XLA_FFI_Error_Code>(args->error->code);
    }
  };
  api.XLA_FFI_Error_Destroy = [](XLA_FFI_Error_Destroy_Args* args) { delete args->error; };
}

void BindRegistration(XLA_FFI_Api& api) {
  Bind(api.XLA_FFI_Handler_Register, [](XLA_FFI_Handler_Register_Args& args) {
    const XLA_FFI_Handler_Bundle& given = args.bundle;  // Its size depends on the version.
    return RegisterHandlers({args.platform.ptr, args.platform.len}, {args.name.ptr, args.name.len},
                            {given.instantiate, given.prepare, given.initialize, given.execute});
  });
  Bind(api.XLA_FFI_Type_Register, [](XLA_FFI_Type_Register_Args& args) -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(
        args.type_id->type_id,
        RegisterType({args.name.ptr, args.name.len}, args.type_id->type_id,
                     args.type_info != nullptr ? args.type_info->deleter : nullptr));
    return absl::OkStatus();
  });
}

template <typename Args>
absl::StatusOr<State*> StateOf(const Args& args) {
  if (args.struct_size < XLA_FFI_STRUCT_SIZE(Args, state)) {
    return absl::UnimplementedError(
        "a handler with state must be built with jaxlib 0.10.2 or newer");
  }
  const auto stage = static_cast<size_t>(args.stage);
  if (stage >= args.ctx->states.size() || args.ctx->states[stage] == nullptr) {
    return absl::FailedPreconditionError("that stage can have no state here");
  }
  return args.ctx->states[stage];
}

void BindState(XLA_FFI_Api& api) {
  Bind(api.XLA_FFI_State_Set, [](XLA_FFI_State_Set_Args& args) -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(State * state, StateOf(args));
    if (state->object != nullptr) return absl::FailedPreconditionError("the state is already set");
    const Deleter deleter = FindDeleter(args.type_id->type_id);
    if (deleter == nullptr) {
      return absl::FailedPreconditionError(
          "the type of the state is not registered, with its type_info, for " +
          std::string(args.ctx->run.platform));
    }
    *state = {args.type_id->type_id, {args.state, deleter}};
    return absl::OkStatus();
  });
  Bind(api.XLA_FFI_State_Get, [](XLA_FFI_State_Get_Args& args) -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const State* state, StateOf(args));
    if (state->object == nullptr) {
      return absl::NotFoundError("no earlier stage made a state; register all the stages for " +
                                 std::string(args.ctx->run.platform));
    }
    if (state->type_id != args.type_id->type_id) {
      return absl::InvalidArgumentError("the state has another type");
    }
    args.state = state->object.get();
    return absl::OkStatus();
  });
}

void BindContext(XLA_FFI_Api& api) {
  Bind(api.XLA_FFI_RunId_Get, [](XLA_FFI_RunId_Get_Args& args) {
    args.run_id = args.ctx->run.id;
    return absl::OkStatus();
  });
  Bind(api.XLA_FFI_DeviceOrdinal_Get, [](XLA_FFI_DeviceOrdinal_Get_Args& args) {
    args.device_ordinal = args.ctx->run.ordinal;
    return absl::OkStatus();
  });
  Bind(api.XLA_FFI_InvokeContext_Get, [](XLA_FFI_InvokeContext_Get_Args& args) {
    for (const auto& [type_id, data] : args.ctx->run.user_data) {
      if (type_id != args.type_id->type_id) continue;
      args.data = data;
      return absl::OkStatus();
    }
    return absl::NotFoundError("this run was given no user data of that type");
  });
  Bind(api.XLA_FFI_InvokeContext_FindExtension, [](XLA_FFI_InvokeContext_FindExtension_Args& args) {
    args.extension = nullptr;
    return absl::OkStatus();
  });
  Bind(api.XLA_FFI_Stream_Get, [](XLA_FFI_Stream_Get_Args&) {
    return absl::UnimplementedError("handlers run on the host, and have no platform stream");
  });
}

void BindScratchMemory(XLA_FFI_Api& api) {
  Bind(api.XLA_FFI_DeviceMemory_Allocate, [](XLA_FFI_DeviceMemory_Allocate_Args& args) {
    const size_t alignment = std::max(args.alignment, kAlignment);
    if (!std::has_single_bit(alignment)) {
      return absl::InvalidArgumentError(
          absl::StrFormat("the alignment %d is not a power of two", alignment));
    }
    if (posix_memalign(&args.data, alignment, std::max<size_t>(args.size, 1)) == 0)
      return absl::OkStatus();
    return absl::ResourceExhaustedError(
        absl::StrFormat("out of memory for %d bytes of scratch", args.size));
  });
  Bind(api.XLA_FFI_DeviceMemory_Free, [](XLA_FFI_DeviceMemory_Free_Args& args) {
    std::free(args.data);
    return absl::OkStatus();
  });
}

absl::Status Fulfil(XLA_FFI_Future& future, absl::Status status) {
  // Invoke may delete the future as soon as it has a value.
  std::promise<absl::Status> promise = std::move(future.promise);
  promise.set_value(std::move(status));
  return absl::OkStatus();
}

void BindAsynchrony(XLA_FFI_Api& api) {
  Bind(api.XLA_FFI_ThreadPool_Schedule, [](XLA_FFI_ThreadPool_Schedule_Args& args) {
    args.ctx->tasks.Schedule(args.task, args.data);
    return absl::OkStatus();
  });
  Bind(api.XLA_FFI_ThreadPool_NumThreads, [](XLA_FFI_ThreadPool_NumThreads_Args& args) {
    *args.num_threads = TaskGroup::ThreadCount();
    return absl::OkStatus();
  });
  Bind(api.XLA_FFI_Future_Create, [](XLA_FFI_Future_Create_Args& args) {
    args.future = new XLA_FFI_Future;
    return absl::OkStatus();
  });
  Bind(api.XLA_FFI_Future_SetAvailable, [](XLA_FFI_Future_SetAvailable_Args& args) {
    return Fulfil(*args.future, absl::OkStatus());
  });
  Bind(api.XLA_FFI_Future_SetError, [](XLA_FFI_Future_SetError_Args& args) {
    return Fulfil(*args.future, TakeStatus(args.error));
  });
}

// jaxlib ships version 0.6 of the FFI, which has two more functions than our headers.
static_assert(XLA_FFI_API_MAJOR == 0 && XLA_FFI_API_MINOR == 4, "see cmake/XlaHeaders.cmake");
constexpr int kMinorVersion = 6;

struct CallArgs {
  size_t struct_size;
  XLA_FFI_InternalExtension* extension_start;
  XLA_FFI_InvokeContext* ctx;
};
struct CustomOptionsArgs {
  CallArgs call;
  const XLA_FFI_Attrs* options;
};
struct LogicalDeviceArgs {
  CallArgs call;
  int32_t replica;
  int32_t partition;
  int32_t replica_count;
  int32_t partition_count;
};
struct NewestApi {
  XLA_FFI_Api known;
  XLA_FFI_Error* (*get_custom_options)(CustomOptionsArgs*);
  XLA_FFI_Error* (*get_logical_device)(LogicalDeviceArgs*);
};

void BindNewest(NewestApi& api) {
  Bind(api.get_custom_options, [](CustomOptionsArgs& args) {
    // No caller can give a run any.
    static constexpr XLA_FFI_Attrs kNone = {XLA_FFI_Attrs_STRUCT_SIZE};
    args.options = &kNone;
    return absl::OkStatus();
  });
  Bind(api.get_logical_device, [](LogicalDeviceArgs& args) {
    const LogicalDevice& device = args.call.ctx->run.logical_device;
    args.replica = device.number / device.partition_count;
    args.partition = device.number % device.partition_count;
    args.replica_count = device.replica_count;
    args.partition_count = device.partition_count;
    return absl::OkStatus();
  });
}

NewestApi MakeApi() {
  NewestApi newest = {{.struct_size = sizeof(NewestApi),
                       .api_version = {XLA_FFI_Api_Version_STRUCT_SIZE, nullptr, XLA_FFI_API_MAJOR,
                                       kMinorVersion}}};
  XLA_FFI_Api& api = newest.known;
  BindErrors(api);
  BindRegistration(api);
  BindState(api);
  BindContext(api);
  BindScratchMemory(api);
  BindAsynchrony(api);
  BindNewest(newest);
  return newest;
}

}  // namespace

XLA_FFI_CallFrame EmptyFrame() {
  static const NewestApi api = MakeApi();
  return {.struct_size = XLA_FFI_CallFrame_STRUCT_SIZE,
          .api = &api.known,
          .stage = XLA_FFI_ExecutionStage_EXECUTE,
          .args = {XLA_FFI_Args_STRUCT_SIZE},
          .rets = {XLA_FFI_Rets_STRUCT_SIZE},
          .attrs = {XLA_FFI_Attrs_STRUCT_SIZE}};
}

absl::Status TakeStatus(XLA_FFI_Error* error) {
  const std::unique_ptr<XLA_FFI_Error> owned(error);
  return owned ? absl::Status(owned->code, owned->message) : absl::OkStatus();
}

absl::Status Invoke(XLA_FFI_Handler* handler, XLA_FFI_CallFrame frame) {
  absl::Status status = CatchAll([&] { return TakeStatus(handler(&frame)); });
  const absl::Status tasks = frame.ctx->tasks.Wait();
  // A task that threw may never set the future. Another thread still could, so it is left alive.
  if (frame.future != nullptr && tasks.ok()) {
    status.Update(frame.future->result.get());
    delete frame.future;
  }
  status.Update(tasks);
  return status;
}

}  // namespace tilerun::ffi
