#include "driver/cache/export.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "compiler/spmd/custom_partitioning.h"
#include "config/options.h"
#include "driver/cache/envelope.h"
#include "driver/cache/key.h"
#include "driver/cache/program_codec.h"
#include "driver/runtime/host_functions.h"

namespace tilerun::cache {
namespace {

// These describe hardware, so the device that loads a program has the say.
constexpr std::string_view kHardwareOptions[] = {"sim.model", "sim.memory_bytes", "sim.tiles",
                                                 "sim.order"};

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

// Visits the options that travel with a program.
void ForEachPortable(
    config::Options& options,
    absl::FunctionRef<void(const std::string& path, Message&, const FieldDescriptor*)> visit) {
  for (const config::FieldRule& rule : config::FieldRules()) {
    if (rule.scope != config::FieldRule::Scope::kCompiling ||
        std::ranges::count(kHardwareOptions, rule.path) != 0) {
      continue;
    }
    const std::string path(rule.path);
    Message* message = &options;
    const FieldDescriptor* field = nullptr;
    for (const auto name : absl::StrSplit(path, '.')) {
      if (field != nullptr) message = message->GetReflection()->MutableMessage(message, field);
      field = message->GetDescriptor()->FindFieldByName(std::string(name));
    }
    visit(path, *message, field);
  }
}

// Defaults too, as a later release may have others.
void WriteOptions(const config::Options& given, proto::ExportedExecutable& exported) {
  config::Options options = config::WithDefaults(given);
  ForEachPortable(options, [&](const std::string& path, Message& message, const auto* field) {
    if (!message.GetReflection()->HasField(message, field)) return;
    proto::ExportedExecutable::Option& option = *exported.add_options();
    option.set_name(path);
    google::protobuf::TextFormat::PrintFieldValueToString(message, field, -1,
                                                          option.mutable_value());
  });
}

}  // namespace

absl::StatusOr<proto::ExportedExecutable> Export(const Recipe& recipe, ir::Module module,
                                                 const Executable& executable) {
  proto::ExportedExecutable exported;
  TILERUN_ASSIGN_OR_RETURN(const std::vector<int64_t> host_functions, DetachHostFunctions(module));
  exported.set_release(TILERUN_VERSION);
  exported.set_platform(recipe.platform);
  exported.set_format(recipe.format);
  exported.set_program(recipe.program);
  WriteOptions(recipe.options, exported);
  exported.set_device_count(recipe.devices.count());
  bool has_custom_partitioning = false;
  ir::Walk(module.main, [&](const ir::Op& op) {
    if (ir::FamilyOf(op) == ir::Family::kFeed) exported.set_uses_feeds(true);
    has_custom_partitioning |= spmd::IsCustomPartitioning(op);
  });
  exported.set_has_host_functions(!host_functions.empty() || has_custom_partitioning);
  // Its key would need the host's answers, and the caller may hold Python's lock.
  if (has_custom_partitioning) return exported;

  const Digest key = KeyOf(module, recipe.options, *recipe.target);
  proto::Program program = executable.ToCompiledProgram().program;
  exported.set_code(ProgramCodec(module).Encode(program));
  exported.set_code_key(std::string(key.view()));
  return exported;
}

absl::StatusOr<std::string> Serialize(const proto::ExportedExecutable& exported) {
  if (const size_t size = exported.ByteSizeLong(); size > kMaxContentBytes) {
    return absl::ResourceExhaustedError(
        absl::StrFormat("an exported executable holds at most %d bytes, and this one needs %d; "
                        "pass its large constants as arguments",
                        kMaxContentBytes, size));
  }
  std::string file(kHeaderBytes, '\0');
  exported.AppendToString(&file);
  file.replace(0, kHeaderBytes,
               MakeHeader(kExportedExecutable, std::string_view(file).substr(kHeaderBytes)));
  return file;
}

absl::StatusOr<proto::ExportedExecutable> Parse(std::string_view file) {
  TILERUN_ASSIGN_OR_RETURN(const std::string_view contents,
                           OpenEnvelope(kExportedExecutable, file));
  proto::ExportedExecutable exported;
  if (contents.size() > kMaxContentBytes ||
      !exported.ParseFromArray(contents.data(), static_cast<int>(contents.size()))) {
    return absl::DataLossError("it is damaged: its contents cannot be parsed");
  }
  return exported;
}

absl::StatusOr<config::Options> WithOptionsOf(const proto::ExportedExecutable& exported,
                                              config::Options options) {
  ForEachPortable(options, [](const std::string&, Message& message, const auto* field) {
    message.GetReflection()->ClearField(&message, field);
  });
  std::map<std::string, std::string> stored;
  for (const auto& option : exported.options()) stored[option.name()] = option.value();
  return config::WithCompilerOptions(config::WithDefaults(std::move(options)), stored);
}

OfferedCode CodeOf(const proto::ExportedExecutable& exported) {
  return {exported.code_key(), exported.code()};
}

absl::Status CheckNoHostFunctions(const proto::ExportedExecutable& exported) {
  if (!exported.has_host_functions()) return absl::OkStatus();
  return absl::UnimplementedError(
      "a program that has host callbacks or custom_partitioning, or closes over a feed cannot be "
      "stored, as those belong "
      "to the process that traced it; serialize_executable can store one that takes its feeds as "
      "arguments");
}

absl::Status CheckRunsAlone(const proto::ExportedExecutable& exported) {
  TILERUN_RETURN_IF_ERROR(CheckNoHostFunctions(exported));
  if (exported.device_count() == 1 && !exported.uses_feeds()) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrFormat(
      "a program %s cannot run without JAX; store it with jax.experimental.serialize_executable",
      exported.uses_feeds() ? "that uses a feed"
                            : absl::StrFormat("for %d devices", exported.device_count())));
}

}  // namespace tilerun::cache
