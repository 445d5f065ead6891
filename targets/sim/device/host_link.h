#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "config/options.pb.h"
#include "driver/executor/device_model.h"

namespace tilerun::sim {

// What the way between the host and one chip does to bytes: it may flip a bit, and may notice that.
// Any thread may call.
class HostLink {
 public:
  HostLink(std::string device_name, const config::Sim& sim);

  TransferNumber NumberTransfer() { return ++last_transfer_; }

  // If not, Deliver would do nothing.
  bool Inspects(TransferNumber transfer) const {
    return transfer != kNoTransfer && (verified_ || transfer == corrupt_transfer_);
  }

  // See DeviceModel::Deliver. A transfer may come in several calls, and each in several parts.
  absl::Status Deliver(TransferNumber transfer, std::span<const std::span<std::byte>> parts);

 private:
  const std::string device_name_;
  const bool verified_;
  const TransferNumber corrupt_transfer_;
  const uint64_t seed_;

  std::atomic<TransferNumber> last_transfer_ = kNoTransfer;
  std::atomic<bool> has_corrupted_ = false;
};

}  // namespace tilerun::sim
