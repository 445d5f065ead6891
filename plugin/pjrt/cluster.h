// The other processes of a `jax.distributed` job.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "driver/collectives/network.h"
#include "plugin/process.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace tilerun::pjrt {

// What the options of PJRT_Client_Create say.
struct ClientOptions {
  std::string platform = "tilecpu";
  std::string alias;  // What the framework is told in place of `platform`, unless it is empty.
  int process = 0;
  int process_count = 1;
  std::string coordinator;  // "host:port"
};

struct Cluster {
  std::shared_ptr<collectives::Network> network;       // Null if this process is the only one.
  std::vector<std::vector<std::string>> device_kinds;  // By process, and then by ordinal.
};

// Waits until every process has opened the platform. It makes no connection. The network uses the
// key-value store in `args` until it is closed.
absl::StatusOr<Cluster> JoinCluster(const PJRT_Client_Create_Args& args,
                                    const ClientOptions& options,
                                    const plugin::OpenPlatform& opened);

}  // namespace tilerun::pjrt
