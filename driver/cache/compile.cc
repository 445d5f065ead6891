#include "driver/cache/compile.h"

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <utility>

#include "base/log.h"
#include "base/status.h"
#include "config/options.h"
#include "driver/cache/key.h"
#include "driver/cache/program_codec.h"
#include "driver/cache/store.h"

namespace tilerun::cache {
namespace {

using compiler::CompiledProgram;

// Up to here, a program that needs no machine code compiles about as fast as a file is written.
constexpr int64_t kMaxQuickOps = 32;

int64_t CountOps(const ir::Block& main) {
  int64_t count = 0;
  ir::Walk(main, [&](const ir::Op&) { ++count; });
  return count;
}

// Well above what a compile takes on a busy machine, so that only a stalled one outlasts it.
std::chrono::milliseconds PatienceFor(int64_t op_count) {
  return std::chrono::milliseconds(std::min<int64_t>(5'000 + 2 * op_count, 60'000));
}

Store& StoreFor(const config::Options& options) {
  struct Stores {
    std::mutex mutex;  // Guards `by_options`.
    std::map<std::string, std::optional<Store>> by_options;
  };
  // Never destroyed, as other threads may compile while the process exits.
  static auto* const stores = new Stores;
  const std::scoped_lock lock(stores->mutex);
  std::optional<Store>& store = stores->by_options[options.cache().SerializeAsString()];
  if (store) return *store;
  return store.emplace(DirectoryFor(options.cache()),
                       config::WithDefaults(options).cache().max_bytes());
}

CompiledProgram Adopt(proto::Program program, const ir::Module& module, const char* source) {
  Log(LogLevel::kInfo, "took %s from %s", module.name, source);
  return {std::move(program), module.name, compiler::MarkOrigins(module.main)};
}

absl::StatusOr<CompiledProgram> CompileOrThrow(ir::Module& module, const config::Options& options,
                                               const compiler::Target& target,
                                               const OfferedCode& offered) {
  const auto compile = [&] { return compiler::Compile(std::move(module), options, target); };
  if (!options.dump_directory().empty()) return compile();
  const int64_t op_count = CountOps(module.main);
  const bool is_short = op_count <= kMaxQuickOps;
  const bool skips_cache =
      options.cache().disabled() || (is_short && target.IsQuickFor(module, options));
  if (skips_cache && offered.key.empty()) return compile();

  const Digest key = KeyOf(module, options, target);
  const ProgramCodec codec(module);
  if (offered.key == key.view()) {
    if (auto program = codec.Decode(offered.bytes)) {
      return Adopt(*std::move(program), module, "its exported code");
    }
  }
  if (skips_cache) return compile();

  std::optional<CompiledProgram> fresh;
  const auto make = [&]() -> absl::StatusOr<std::string> {
    TILERUN_ASSIGN_OR_RETURN(CompiledProgram compiled, compile());
    proto::Program& program = fresh.emplace(std::move(compiled)).program;
    const bool has_code = !program.objects().empty() || !program.device_kernels().empty();
    return is_short && !has_code ? "" : codec.Encode(program);
  };
  TILERUN_ASSIGN_OR_RETURN(const SharedBytes entry,
                           StoreFor(options).FindOrMake(key, PatienceFor(op_count), make));
  if (fresh) return *std::move(fresh);
  if (auto program = codec.Decode(*entry)) return Adopt(*std::move(program), module, "the cache");
  return compile();
}

}  // namespace

absl::StatusOr<CompiledProgram> Compile(ir::Module module, const config::Options& options,
                                        const compiler::Target& target,
                                        const OfferedCode& offered) {
  return CatchAll([&] { return CompileOrThrow(module, options, target, offered); });
}

}  // namespace tilerun::cache
