#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "driver/cache/compile.h"
#include "driver/cache/recipe.h"
#include "driver/runtime/executable.h"
#include "plugin/pjrt/assignment.h"
#include "plugin/pjrt/device.h"
#include "plugin/pjrt/signature.h"

namespace tilerun::pjrt {

// What the handles on one compiled program share. It does not change once made.
struct Program {
  std::unique_ptr<Executable> executable;
  cache::Recipe recipe;
  Signature parameters;
  Signature results;
  std::vector<int64_t> host_functions;  // By channel.
  std::string compile_options;          // As the framework gave them.
  std::vector<PJRT_NamedValue> cost;
  std::string assumptions;  // One of `cost` points here.
};

// What a serialized executable brings beside its program.
struct StoredParts {
  // If set, it changes the device's options, before the jit's compiler_options do.
  std::function<absl::StatusOr<config::Options>(config::Options)> options;
  cache::OfferedCode code;
};
absl::Status CompileStored(PJRT_Client_Compile_Args& args, const StoredParts& stored);

// Compiles what JAX hands over, for the devices that its options name.
absl::Status Compile(PJRT_Client_Compile_Args& args);

// Sets the figures of `cost_analysis()`, from the executable.
void DescribeCost(Program& program);

}  // namespace tilerun::pjrt

struct PJRT_Executable {
  const std::shared_ptr<tilerun::pjrt::Program> program;
};

struct PJRT_LoadedExecutable {
  const std::shared_ptr<tilerun::pjrt::Program> program;
  tilerun::pjrt::Assignment assignment;  // Never changed, but lent out as if it could be.
  const std::shared_ptr<tilerun::pjrt::PiecemealCalls> piecemeal_calls;  // The client's.
  const bool waits_as_xla_cpu;                                           // See WaitForCallbacks.
  std::atomic<bool> deleted = false;
  std::string first_call_site;  // Guarded by the lock of NoteCallSite.
};
