// Executables to and from bytes, for JAX's persistent cache and serialize_executable.

#include <string>
#include <string_view>
#include <utility>

#include "base/status.h"
#include "driver/cache/export.h"
#include "plugin/compile.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/executable.h"

struct PJRT_SerializedExecutable {
  std::string bytes;
};

namespace tilerun::pjrt {
namespace {

absl::Status Serialize(PJRT_Executable_Serialize_Args& args) {
  const Program& program = *args.executable->program;
  const cache::Recipe& recipe = program.recipe;
  TILERUN_ASSIGN_OR_RETURN(ir::Module module,
                           plugin::Import(recipe.format, recipe.program, recipe.devices));
  TILERUN_ASSIGN_OR_RETURN(proto::ExportedExecutable exported,
                           cache::Export(recipe, std::move(module), *program.executable));
  exported.set_pjrt_compile_options(program.compile_options);
  TILERUN_ASSIGN_OR_RETURN(std::string bytes, cache::Serialize(exported));
  args.serialized_executable = new PJRT_SerializedExecutable{std::move(bytes)};
  args.serialized_executable_deleter = [](PJRT_SerializedExecutable* owner) { delete owner; };
  Lend(args.serialized_executable->bytes, args.serialized_bytes, args.serialized_bytes_size);
  return absl::OkStatus();
}

absl::Status Deserialize(PJRT_Executable_DeserializeAndLoad_Args& args) {
  TILERUN_ASSIGN_OR_RETURN(
      proto::ExportedExecutable exported,
      cache::Parse({args.serialized_executable, args.serialized_executable_size}));
  StoredParts stored = {.code = cache::CodeOf(exported)};
  std::string_view compile_options(args.overridden_serialized_compile_options,
                                   args.overridden_serialized_compile_options_size);
  // JAX's cache gives options, as it stands in for a compile of the same program in this process.
  // So the ids of host functions are right, and our own options, which its key lacks, must apply.
  if (compile_options.empty()) {
    TILERUN_RETURN_IF_ERROR(cache::CheckNoHostFunctions(exported));
    compile_options = exported.pjrt_compile_options();
    stored.options = [&](config::Options own) {
      return cache::WithOptionsOf(exported, std::move(own));
    };
  }

  PJRT_Program program = {.code = exported.mutable_program()->data(),
                          .code_size = exported.program().size()};
  Lend(exported.format(), program.format, program.format_size);
  PJRT_Client_Compile_Args compile = {.client = args.client, .program = &program};
  Lend(compile_options, compile.compile_options, compile.compile_options_size);
  TILERUN_RETURN_IF_ERROR(CompileStored(compile, stored));
  args.loaded_executable = compile.executable;
  return absl::OkStatus();
}

}  // namespace

void BindSerialization(PJRT_Api& api) {
  Bind<Serialize>(api.PJRT_Executable_Serialize);
  Bind(api.PJRT_Executable_DeserializeAndLoad, [](auto& args) {
    return WithContext(Deserialize(args), "loading a serialized executable");
  });
}

}  // namespace tilerun::pjrt
