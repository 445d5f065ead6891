#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "base/export.h"
#include "config/options.pb.h"
#include "driver/sharded/sharded_tensor.h"

namespace tilerun {

// The program that fills the halos of tensors of one layout. Any thread may call.
class TILERUN_API HaloExchange {
 public:
  static absl::StatusOr<HaloExchange> Compile(ShardLayout layout,
                                              const config::Options& options = {});

  // Queues the copies of each shard's borders to its neighbours' halos, corners included. A halo
  // without a neighbour keeps its values. This donates the shards, so that only borders move, and
  // gives `tensor` the new ones. If it fails, `tensor` is as it was.
  absl::Status UpdateHalo(ShardedTensor& tensor) const;

 private:
  HaloExchange(ShardLayout layout, std::shared_ptr<const Executable> executable);

  ShardLayout layout_;
  std::shared_ptr<const Executable> executable_;
};

}  // namespace tilerun
