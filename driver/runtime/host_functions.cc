#include "driver/runtime/host_functions.h"

#include <atomic>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "base/status.h"
#include "compiler/frontend/mlir/mlir_import.h"
#include "compiler/ir/builtins.h"
#include "compiler/spmd/custom_partitioning.h"
#include "compiler/spmd/sharding.h"
#include "feeds/registry.h"
#include "feeds/rendezvous.h"

namespace tilerun {
namespace {

absl::StatusOr<std::string> CallAndWait(int64_t function, std::string operands) {
  static std::atomic<int64_t> last_id = 0;  // Runs have the positive ones.
  const feeds::Rendezvous::Key key = {--last_id, 0};
  feeds::Rendezvous& host = feeds::Rendezvous::Shared();
  host.StartReceive(key);
  host.StartSend({key, function, std::move(operands)});
  const std::atomic<bool> never_cancelled = false;
  return host.FinishReceive(key, never_cancelled);
}

absl::StatusOr<spmd::WorkOnShards> AskForWork(const ir::Op& call, std::vector<Sharding> suggested,
                                              const frontend::Devices& devices) {
  int64_t function = 0;
  if (!absl::SimpleAtoi(call.String(ir::Attr::kBackendConfig), &function)) {
    return absl::InvalidArgumentError("its backend_config must be the id of a host function");
  }
  TILERUN_ASSIGN_OR_RETURN(const std::string answer,
                           CallAndWait(function, Sharding::Tuple(std::move(suggested)).ToProto()));
  uint64_t size = 0;
  if (answer.copy(reinterpret_cast<char*>(&size), sizeof(size)) < sizeof(size) ||
      size > answer.size() - sizeof(size)) {
    return absl::InvalidArgumentError("the host's answer is cut short");
  }
  const std::string_view rest = std::string_view(answer).substr(sizeof(size));
  TILERUN_ASSIGN_OR_RETURN(const Sharding chosen, Sharding::FromProto(rest.substr(0, size)));
  TILERUN_ASSIGN_OR_RETURN(ir::Module body,
                           frontend::ImportMlirBytecode(rest.substr(size), devices));
  return spmd::WorkOnShards{chosen.elements(), std::move(body.main)};
}

absl::Status ReportSharding(const ir::Op& op, std::span<const int64_t> functions) {
  Sharding sharding;
  if (op.attributes.Find(ir::Attr::kInShardings) != nullptr && op.operands.size() == 1) {
    TILERUN_ASSIGN_OR_RETURN(const Sharding all,
                             Sharding::Parse(op.String(ir::Attr::kInShardings)));
    sharding = all.elements().at(0);
  }
  const int64_t channel = std::stoll(op.String(ir::Attr::kBackendConfig));
  return CallAndWait(functions[channel], sharding.ToProto()).status();
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> DetachHostFunctions(ir::Module& module) {
  std::vector<int64_t> functions;
  std::map<std::pair<bool, int64_t>, size_t> channels;
  absl::Status status;
  ir::Walk(module.main, [&](ir::Op& op) {
    const bool is_feed = ir::BuiltinOf(op) == ir::Builtin::kFeedHandle;
    if (!is_feed && ir::FamilyOf(op) != ir::Family::kHostCall) return;
    int64_t function = 0;
    const std::string& config = op.String(ir::Attr::kBackendConfig);
    if (constexpr std::string_view kByName = "name="; is_feed && config.starts_with(kByName)) {
      function = feeds::HandleOf(config.substr(kByName.size()));  // As HLO's feeds do.
    } else if (!absl::SimpleAtoi(config, &function)) {
      status.Update(ir::OpError(absl::StatusCode::kInvalidArgument, op,
                                "its backend_config must be the id of a host function or a feed"));
      return;
    }
    const auto [entry, is_new] = channels.try_emplace({is_feed, function}, functions.size());
    if (is_new) functions.push_back(function);
    op.attributes.Set(ir::Attr::kBackendConfig, std::to_string(entry->second));
  });
  if (!status.ok()) return status;
  return functions;
}

absl::Status AskHostToPartition(ir::Module& module) {
  return spmd::PartitionCustomCalls(module, [&](const ir::Op& call, std::vector<Sharding> all) {
    return AskForWork(call, std::move(all), {module.replica_count, module.partition_count});
  });
}

absl::Status ReportShardings(const ir::Block& main, std::span<const int64_t> functions) {
  absl::Status status;
  ir::Walk(main, [&](const ir::Op& op) {
    if (status.ok() && ir::BuiltinOf(op) == ir::Builtin::kInspectSharding) {
      status = ReportSharding(op, functions);
    }
  });
  return status;
}

}  // namespace tilerun
