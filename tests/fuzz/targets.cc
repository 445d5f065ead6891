#include "tests/fuzz/targets.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <functional>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_cat.h"
#include "base/status.h"
#include "compiler/compiler.h"
#include "compiler/eval/evaluator.h"
#include "compiler/frontend/hlo/hlo_import.h"
#include "compiler/frontend/mlir/mlir_import.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/serialize.h"
#include "compiler/spmd/annotation.h"
#include "compiler/spmd/sharding.h"
#include "driver/cache/envelope.h"
#include "driver/cache/export.h"
#include "driver/cache/key.h"
#include "driver/cache/program_codec.h"
#include "plugin/compile.h"
#include "plugin/cpp/exported_executable.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"

namespace tilerun::fuzz {
namespace {

// INTERNAL is a broken invariant of ours, which no input may reach.
template <typename T>
bool Accepted(const absl::StatusOr<T>& result) {
  if (absl::IsInternal(result.status())) throw std::logic_error(result.status().ToString());
  return result.ok();
}

// Most changes to an input touch only its names and lines, and compiling each again would take nine
// tenths of the time.
bool IsNew(const std::string& meaning) {
  static auto* const seen = new absl::flat_hash_set<size_t>;
  return seen->insert(std::hash<std::string>()(meaning)).second;
}

std::string MeaningOf(const ir::Module& module) {
  return std::string(cache::KeyOf(module, {}, cpu::CpuTarget()).view());
}

// Whether compiling it, or running it without its loops, takes a moment. A program may rightly ask
// for hours of work, which a fuzzer would call a hang.
bool IsSmall(const ir::Block& main) {
  constexpr int64_t kMostOps = 200;
  constexpr int64_t kMostElements = 2048;
  const auto is_small = [](const auto& value) {
    const Dims& dims = value->shape.dims;
    return value->shape.element_count() <= kMostElements &&
           std::ranges::all_of(dims, [](int64_t size) { return size <= kMostElements; });
  };
  bool small = std::ranges::all_of(main.arguments, is_small);
  int64_t op_count = 0;
  ir::Walk(main, [&](const ir::Op& op) {
    small = small && ++op_count <= kMostOps && std::ranges::all_of(op.results, is_small);
    if (const auto* window = std::get_if<Dims>(op.attributes.Find(ir::Attr::kWindowDimensions))) {
      small = small && Shape{.dims = *window}.Validate().ok() && Product(*window) <= kMostElements;
    }
  });
  return small;
}

// Shows whether the verifier has checked all that the evaluator relies on.
void EvaluateOnOnes(const ir::Block& main) {
  bool can_run = true;
  ir::Walk(main, [&](const ir::Op& op) {
    can_run = can_run && op.opcode != ir::Opcode::kWhile && eval::CanEvaluate(op);
  });
  if (!can_run) return;
  std::vector<Literal> arguments;
  for (const auto& argument : main.arguments) {
    std::memset(arguments.emplace_back(argument->shape).mutable_data(), 1,
                argument->shape.byte_size());
  }
  Accepted(eval::Evaluate(main, arguments));
}

template <typename Import>
void ReadProgram(std::string_view input, Import import) {
  if (input.empty()) return;
  const frontend::Devices devices = {.replica_count = 1 + (input[0] >> 2 & 1),
                                     .partition_count = 1 << (input[0] & 3),
                                     .may_choose_result_sharding = {true}};
  absl::StatusOr<ir::Module> module = import(input.substr(1), devices);
  if (!Accepted(module) || !IsNew(MeaningOf(*module))) return;
  TILERUN_CHECK(!ir::Print(module->main, module->name).empty());
  TILERUN_CHECK(ir::FromProto(ir::ToProto(module->main)).ok());
  if (!IsSmall(module->main)) return;
  EvaluateOnOnes(module->main);
  config::Options options;
  options.set_engine(config::EVALUATOR);  // LLVM would take most of the time.
  absl::StatusOr<compiler::CompiledProgram> compiled =
      compiler::Compile(*std::move(module), options, cpu::CpuTarget());
  if (Accepted(compiled)) Accepted(cpu::Load(*std::move(compiled)));
}

void CheckSharding(const absl::StatusOr<Sharding>& sharding) {
  if (!Accepted(sharding)) return;
  TILERUN_CHECK(Sharding::Parse(sharding->ToString()).value() == *sharding);
  TILERUN_CHECK(Sharding::FromProto(sharding->ToProto()).value() == *sharding);
  const Shape shape = {.dims = Dims(sharding->tiles().size(), 1)};
  const int64_t device_count = std::max<int64_t>(std::ssize(sharding->devices()), 1);
  if (!sharding->Check(shape, device_count).ok()) return;
  TILERUN_CHECK(sharding->ShardShape(shape) == shape);
  TILERUN_CHECK(Product(sharding->ShardBox(shape, device_count - 1).limit) <= 1);
}

// A file's machine code is trusted, so this loads all of its Program but that.
void LoadWithoutCode(const ir::Module& module, std::string_view code) {
  std::optional<proto::Program> program = cache::ProgramCodec(module).Decode(code);
  if (!program) return;
  program->clear_objects();
  Accepted(cpu::Load({*std::move(program)}));
}

void LoadAsUsersDo(const std::string& file) {
  static const int kDescriptor = memfd_create("exported", 0);
  TILERUN_CHECK(ftruncate(kDescriptor, 0) == 0 &&
                pwrite(kDescriptor, file.data(), file.size(), 0) == std::ssize(file));
  Accepted(ExportedExecutable::Load(absl::StrCat("/proc/self/fd/", kDescriptor)));
}

}  // namespace

void Bytecode(std::string_view input) { ReadProgram(input, frontend::ImportMlirBytecode); }

void Hlo(std::string_view input) { ReadProgram(input, hlo::ImportHlo); }

void Shardings(std::string_view input) {
  CheckSharding(Sharding::Parse(input));
  CheckSharding(Sharding::FromProto(input));
  constexpr int kDeviceCount = 8;
  const Shape shape = {.dims = {5, 8}};
  const auto annotation = spmd::Annotation::Parse(input, shape, kDeviceCount);
  if (!Accepted(annotation)) return;
  TILERUN_CHECK(
      spmd::Annotation::Parse(annotation->ToString(kDeviceCount), shape, kDeviceCount).ok());
}

void Exported(std::string_view input) {
  Accepted(cache::Parse(input));
  const std::string file = cache::MakeHeader(cache::kExportedExecutable, input).append(input);
  absl::StatusOr<proto::ExportedExecutable> exported = cache::Parse(file);
  if (!Accepted(exported)) return;
  const absl::StatusOr<ir::Module> module = plugin::Import(exported->format(), exported->program());
  if (!Accepted(module)) return LoadAsUsersDo(file);
  LoadWithoutCode(*module, exported->code());
  exported->set_program(MeaningOf(*module));
  exported->clear_code();
  exported->clear_code_key();
  if (IsSmall(module->main) && IsNew(exported->SerializeAsString())) LoadAsUsersDo(file);
}

}  // namespace tilerun::fuzz
