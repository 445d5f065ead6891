#include "plugin/pjrt/profiler.h"

#include <algorithm>
#include <cstdint>
#include <optional>

#include "base/status.h"
#include "plugin/pjrt/bind.h"
#include "plugin/process.h"
#include "plugin/recorder.h"

namespace tilerun::pjrt {
namespace {

struct Profiler {
  std::optional<plugin::Recorder> recorder;
  std::string xspace;
};

// The layout of XLA's profiler_c_api.h, which is not among the headers that the build fetches. Its
// errors are opaque, so ours are those of the rest of the API.
struct ErrorArgs {
  size_t struct_size;
  void* reserved;
  PJRT_Error* error;
};
struct MessageArgs : ErrorArgs {
  const char* message;
  size_t message_size;
};
struct CodeArgs : ErrorArgs {
  int code;
};
struct CreateArgs {
  size_t struct_size;
  const char* options;
  size_t options_size;
  Profiler* profiler;
};
struct ProfilerArgs {
  size_t struct_size;
  Profiler* profiler;
};
struct CollectArgs : ProfilerArgs {
  char* buffer;
  size_t buffer_size;
};

// JAX 0.10 crashes unless the table has exactly this size. Later ones know further, optional slots.
struct ProfilerApi {
  size_t struct_size = sizeof(ProfilerApi);
  void* reserved = nullptr;
  void (*destroy_error)(ErrorArgs*);
  void (*error_message)(MessageArgs*);
  PJRT_Error* (*error_code)(CodeArgs*);
  PJRT_Error* (*create)(CreateArgs*);
  PJRT_Error* (*destroy)(ProfilerArgs*);
  PJRT_Error* (*start)(ProfilerArgs*);
  PJRT_Error* (*stop)(ProfilerArgs*);
  PJRT_Error* (*collect)(CollectArgs*);
};
static_assert(sizeof(ProfilerApi) == 80);

struct Extension {
  PJRT_Extension_Base base;
  const ProfilerApi* api;
  int64_t unused_context_id;
};

void DestroyError(ErrorArgs* args) { FromError(args->error).IgnoreError(); }

void GetMessage(MessageArgs* args) {
  const auto message = StatusOf(args->error).message();
  Lend({message.data(), message.size()}, args->message, args->message_size);
}

PJRT_Error* GetCode(CodeArgs* args) {
  args->code = StatusOf(args->error).raw_code();
  return nullptr;
}

absl::Status Start(ProfilerArgs& args) {
  TILERUN_ASSIGN_OR_RETURN(const config::Options options, plugin::CurrentOptions());
  args.profiler->recorder.emplace(
      sim::Recording::Limits{.events = options.report().max_events(), .profile_every_run = true},
      /*times_cpu=*/true);
  return absl::OkStatus();
}

void Stop(ProfilerArgs& args) {
  std::optional<plugin::Recorder>& recorder = args.profiler->recorder;
  if (recorder) args.profiler->xspace = ToXSpace(*recorder);
  recorder.reset();
}

// A caller either borrows our bytes, or calls again with room for them.
void Collect(CollectArgs& args) {
  std::string& xspace = args.profiler->xspace;
  if (args.buffer == nullptr) {
    LendAll(xspace, args.buffer, args.buffer_size);
  } else if (args.buffer != xspace.data()) {
    std::ranges::copy(xspace, args.buffer);
  }
}

}  // namespace

PJRT_Extension_Base* ProfilerExtension(PJRT_Extension_Base* next) {
  static ProfilerApi api = {
      .destroy_error = DestroyError, .error_message = GetMessage, .error_code = GetCode};
  Bind(api.create, [](auto& args) { args.profiler = new Profiler; });
  Bind(api.destroy, [](auto& args) { delete args.profiler; });
  Bind<Start>(api.start);
  Bind<Stop>(api.stop);
  Bind<Collect>(api.collect);
  static Extension table = {.base = {sizeof(Extension), PJRT_Extension_Type_Profiler, next},
                            .api = &api};
  return &table.base;
}

}  // namespace tilerun::pjrt
