#include "driver/sharded/halo_exchange.h"

#include <utility>
#include <vector>

#include "base/status.h"
#include "compiler/compiler.h"
#include "driver/sharded/halo_module.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"

namespace tilerun {

HaloExchange::HaloExchange(ShardLayout layout, std::shared_ptr<const Executable> executable)
    : layout_(std::move(layout)), executable_(std::move(executable)) {}

absl::StatusOr<HaloExchange> HaloExchange::Compile(ShardLayout layout,
                                                   const config::Options& options) {
  TILERUN_ASSIGN_OR_RETURN(ir::Module module, HaloModule(layout));
  TILERUN_ASSIGN_OR_RETURN(compiler::CompiledProgram compiled,
                           compiler::Compile(std::move(module), options, cpu::CpuTarget()));
  TILERUN_ASSIGN_OR_RETURN(std::unique_ptr<Executable> executable, cpu::Load(std::move(compiled)));
  return HaloExchange(std::move(layout), std::move(executable));
}

absl::Status HaloExchange::UpdateHalo(ShardedTensor& tensor) const {
  if (tensor.layout() != layout_) {
    return absl::InvalidArgumentError("the exchange was compiled for another layout");
  }
  std::vector<std::shared_ptr<Executor>> devices;
  for (const TensorRef& shard : tensor.shards()) {
    devices.push_back(shard->executor().shared_from_this());
  }
  TILERUN_ASSIGN_OR_RETURN(std::vector<ShardedTensor> results,
                           LaunchSharded(*executable_, devices, {&tensor, 1}, {&layout_, 1}));
  tensor = std::move(results[0]);
  return absl::OkStatus();
}

}  // namespace tilerun
