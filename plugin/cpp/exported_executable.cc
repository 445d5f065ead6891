#include "plugin/cpp/exported_executable.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "config/options.h"
#include "driver/cache/envelope.h"
#include "driver/cache/export.h"
#include "plugin/compile.h"
#include "plugin/pjrt/device.h"
#include "plugin/process.h"

namespace tilerun {
namespace {

using Array = ExportedExecutable::Array;

absl::StatusOr<proto::ExportedExecutable> ReadFile(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot read it");
  // Of a file that is too large, the header is enough to say what is wrong.
  const bool may_be_ours = size <= cache::kHeaderBytes + cache::kMaxContentBytes;
  std::string bytes(may_be_ours ? size : cache::kHeaderBytes, '\0');
  if (!std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes))) {
    return absl::ErrnoToStatus(errno != 0 ? errno : EIO, "cannot read it");
  }
  return cache::Parse(bytes);
}

absl::StatusOr<std::vector<Residency>> ResidenciesOf(std::span<const std::string> memory_kinds) {
  std::vector<Residency> residencies;
  for (const std::string& name : memory_kinds) {
    TILERUN_ASSIGN_OR_RETURN(const int kind, pjrt::FindMemoryKind(name));
    residencies.push_back(pjrt::kMemoryKinds[kind].residency);
  }
  return residencies;
}

// Gives `shapes` to the arrays that are used, in order.
absl::Status SetShapes(std::span<const Shape> shapes, std::vector<Array>& arrays) {
  if (arrays.empty()) {
    for (size_t i = 0; i < shapes.size(); ++i) arrays.push_back({absl::StrCat(i)});
  }
  const int64_t used = std::ranges::count(arrays, false, &Array::unused);
  if (used != std::ssize(shapes)) {
    return absl::DataLossError(
        absl::StrFormat("it names %d arrays where its program has %d", used, shapes.size()));
  }
  auto shape = shapes.begin();
  for (Array& array : arrays) {
    if (!array.unused) array.shape = *shape++;
  }
  return absl::OkStatus();
}

template <typename Byte>
absl::Status CheckSizes(const char* kind, std::span<const Array> arrays,
                        std::span<const std::span<Byte>> given) {
  if (given.size() != arrays.size()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it has %d %ss, and was given %d", arrays.size(), kind, given.size()));
  }
  for (size_t i = 0; i < arrays.size(); ++i) {
    const auto& [name, shape, unused] = arrays[i];
    if (unused || std::ssize(given[i]) == shape.byte_size()) continue;
    return absl::InvalidArgumentError(
        absl::StrFormat("%s %d (%s) is %s, of %d bytes, and was given %d", kind, i, name,
                        shape.ToString(), shape.byte_size(), given[i].size()));
  }
  return absl::OkStatus();
}

}  // namespace

struct ExportedExecutable::State {
  absl::Status Build(const proto::ExportedExecutable& exported, const std::string& platform);
  absl::Status PlaceConstants(const proto::ExportedExecutable& exported);
  absl::Status Describe(const proto::ExportedExecutable& exported);
  absl::StatusOr<LaunchResult> Launch(std::span<const std::span<const std::byte>> arguments) const;

  Metadata metadata;
  std::shared_ptr<Executor> executor;
  std::unique_ptr<Executable> executable;
  std::vector<Residency> parameter_residencies;
  std::vector<Residency> result_residencies;
  std::vector<TensorRef> constants;  // For the first parameters.
};

absl::Status ExportedExecutable::State::Build(const proto::ExportedExecutable& exported,
                                              const std::string& platform) {
  TILERUN_RETURN_IF_ERROR(cache::CheckRunsAlone(exported));
  TILERUN_ASSIGN_OR_RETURN(const plugin::OpenPlatform opened, plugin::Open(platform));
  executor = opened.executors[0];
  TILERUN_ASSIGN_OR_RETURN(const config::Options options,
                           cache::WithOptionsOf(exported, config::ForDevice(opened.options, 0)));

  TILERUN_ASSIGN_OR_RETURN(ir::Module module,
                           plugin::Import(exported.format(), exported.program()));
  TILERUN_ASSIGN_OR_RETURN(parameter_residencies, ResidenciesOf(module.parameter_memory_kinds));
  TILERUN_ASSIGN_OR_RETURN(result_residencies, ResidenciesOf(module.result_memory_kinds));
  TILERUN_ASSIGN_OR_RETURN(const auto target, plugin::TargetOf(*executor, options));
  TILERUN_ASSIGN_OR_RETURN(executable,
                           plugin::BuildExecutable(std::move(module), *executor, options, *target,
                                                   cache::CodeOf(exported)));
  return absl::OkStatus();
}

absl::Status ExportedExecutable::State::PlaceConstants(const proto::ExportedExecutable& exported) {
  const std::span<const Shape> shapes = executable->parameter_shapes();
  for (const std::string& bytes : exported.constants()) {
    const size_t i = constants.size();
    if (i >= shapes.size() || std::ssize(bytes) != shapes[i].byte_size()) {
      return absl::DataLossError(absl::StrFormat("its constant %d suits no parameter", i));
    }
    TILERUN_ASSIGN_OR_RETURN(
        constants.emplace_back(),
        TensorControl::FromHost(*executor, shapes[i], std::as_bytes(std::span(bytes)).data(), {},
                                parameter_residencies[i]));
  }
  return absl::OkStatus();
}

absl::Status ExportedExecutable::State::Describe(const proto::ExportedExecutable& exported) {
  metadata = {executable->name(), exported.release(), exported.platform()};
  for (const auto& argument : exported.arguments()) {
    metadata.arguments.push_back({.name = argument.name(), .unused = argument.unused()});
  }
  for (const std::string& name : exported.result_names()) metadata.results.push_back({name});
  TILERUN_RETURN_IF_ERROR(
      SetShapes(executable->parameter_shapes().subspan(constants.size()), metadata.arguments));
  return SetShapes(executable->result_shapes(), metadata.results);
}

absl::StatusOr<LaunchResult> ExportedExecutable::State::Launch(
    std::span<const std::span<const std::byte>> arguments) const {
  std::vector<TensorRef> owners;
  std::vector<TensorControl*> parameters;
  for (const TensorRef& constant : constants) parameters.push_back(constant.get());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (metadata.arguments[i].unused) continue;
    TILERUN_ASSIGN_OR_RETURN(
        TensorRef array,
        TensorControl::FromHost(*executor, metadata.arguments[i].shape, arguments[i].data(), {},
                                parameter_residencies[parameters.size()]));
    parameters.push_back(owners.emplace_back(std::move(array)).get());
  }
  return executable->Launch(*executor, parameters, {.result_residencies = result_residencies});
}

absl::StatusOr<std::unique_ptr<ExportedExecutable>> ExportedExecutable::Load(
    const std::string& path, const std::string& platform) {
  auto state = std::make_unique<State>();
  const absl::Status status = CatchAll([&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const proto::ExportedExecutable exported, ReadFile(path));
    TILERUN_RETURN_IF_ERROR(
        state->Build(exported, platform.empty() ? exported.platform() : platform));
    TILERUN_RETURN_IF_ERROR(state->PlaceConstants(exported));
    return state->Describe(exported);
  });
  if (!status.ok()) return WithContext(status, path);
  return std::unique_ptr<ExportedExecutable>(new ExportedExecutable(std::move(state)));
}

ExportedExecutable::ExportedExecutable(std::unique_ptr<State> state) : state_(std::move(state)) {}

ExportedExecutable::~ExportedExecutable() = default;

const ExportedExecutable::Metadata& ExportedExecutable::metadata() const {
  return state_->metadata;
}

absl::Status ExportedExecutable::Run(std::span<const std::span<const std::byte>> arguments,
                                     std::span<const std::span<std::byte>> results) const {
  const absl::Status status = CatchAll([&]() -> absl::Status {
    TILERUN_RETURN_IF_ERROR(CheckSizes("argument", metadata().arguments, arguments));
    TILERUN_RETURN_IF_ERROR(CheckSizes("result", metadata().results, results));
    TILERUN_ASSIGN_OR_RETURN(const LaunchResult launched, state_->Launch(arguments));
    TILERUN_RETURN_IF_ERROR(launched.done.Await());
    for (size_t i = 0; i < results.size(); ++i) {
      TILERUN_RETURN_IF_ERROR(launched.results[i]->CopyToHost(results[i].data()).Await());
    }
    return absl::OkStatus();
  });
  return WithContext(status, "running " + metadata().name);
}

}  // namespace tilerun
