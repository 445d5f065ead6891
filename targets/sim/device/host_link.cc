#include "targets/sim/device/host_link.h"

#include <boost/crc.hpp>
#include <random>
#include <utility>

#include "absl/strings/str_format.h"

namespace tilerun::sim {
namespace {

using Parts = std::span<const std::span<std::byte>>;

// It covers the sequence number, so the bytes of one transfer cannot pass for those of another.
uint32_t Checksum(TransferNumber transfer, Parts parts) {
  boost::crc_32_type crc;
  crc.process_bytes(&transfer, sizeof(transfer));
  for (const std::span<std::byte> part : parts) crc.process_bytes(part.data(), part.size());
  return crc.checksum();
}

void FlipBit(uint64_t bit, Parts parts) {
  uint64_t byte = bit / 8;
  for (const std::span<std::byte> part : parts) {
    if (byte < part.size()) {
      part[byte] ^= std::byte{1} << (bit % 8);
      return;
    }
    byte -= part.size();
  }
}

}  // namespace

HostLink::HostLink(std::string device_name, const config::Sim& sim)
    : device_name_(std::move(device_name)),
      verified_(sim.verified_transfers()),
      corrupt_transfer_(sim.faults().corrupt_transfer()),
      seed_(sim.faults().seed()) {}

absl::Status HostLink::Deliver(TransferNumber transfer, Parts parts) {
  uint64_t bytes = 0;
  for (const std::span<std::byte> part : parts) bytes += part.size();
  if (!Inspects(transfer) || bytes == 0) return absl::OkStatus();

  const uint32_t sent = verified_ ? Checksum(transfer, parts) : 0;
  const bool corrupts = transfer == corrupt_transfer_ && !has_corrupted_.exchange(true);
  const uint64_t bit = corrupts ? std::mt19937_64(seed_)() % (8 * bytes) : 0;
  if (corrupts) FlipBit(bit, parts);
  const uint32_t received = verified_ ? Checksum(transfer, parts) : 0;
  if (received == sent) return absl::OkStatus();

  // The two ends may be the same memory, and the sender's value must survive.
  if (corrupts) FlipBit(bit, parts);
  return absl::DataLossError(absl::StrFormat(
      "transfer %d over the host link of %s was corrupted: its %d bytes were sent with the "
      "checksum %08x, and arrived with %08x",
      transfer, device_name_, bytes, sent, received));
}

}  // namespace tilerun::sim
