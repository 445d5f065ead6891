#include "targets/sim/device/simulator.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/arithmetic.h"
#include "base/status.h"
#include "config/chips.h"
#include "driver/executor/executor_core.h"

namespace tilerun::sim {

using Kind = TraceEvent::Kind;

Simulator::Simulator(std::string name, config::Chip chip, const config::Options& options)
    : name_(std::move(name)),
      chip_(std::move(chip)),
      faults_(options.sim().faults()),
      profile_interval_(options.report().every_nth_run()),
      link_(name_, options.sim()),
      timeline_(options.report().trace() || !options.report().directory().empty(),
                options.report().max_events()),
      attached_(options.connection() == config::ALWAYS) {
  if (attached_) timeline_.Add({.kind = Kind::kAttach});
}

Simulator* Simulator::Of(const Executor& executor) {
  return dynamic_cast<Simulator*>(executor.core().allocator().model());
}

void Simulator::Forget(const MemoryBlock& block) {
  const std::scoped_lock lock(mutex_);
  resident_.Remove(block);
}

void Simulator::AddPagedBlocks(MemoryStats& stats) const {
  const std::scoped_lock lock(mutex_);
  stats.bytes_in_use += resident_.bytes();
  stats.peak_bytes_in_use = std::max({stats.peak_bytes_in_use, stats.bytes_in_use, peak_bytes_});
}

absl::Status Simulator::CheckNotLost() const {
  if (faults_.lose_at_run() == 0 || runs_ < faults_.lose_at_run()) return absl::OkStatus();
  return absl::UnavailableError(absl::StrFormat(
      "%s was lost at run %d, as sim.faults.lose_at_run asks", name_, faults_.lose_at_run()));
}

absl::Status Simulator::BookAllocation(int64_t size) {
  const std::scoped_lock lock(mutex_);
  TILERUN_RETURN_IF_ERROR(CheckNotLost());
  if (++allocations_ != faults_.fail_allocation()) return absl::OkStatus();
  return absl::ResourceExhaustedError(
      absl::StrFormat("allocation %d on %s, of %s, failed, as sim.faults.fail_allocation asks",
                      allocations_, name_, DescribeBytes(size)));
}

TransferNumber Simulator::CrossHostLink(TraceEvent event, Allocator& allocator) {
  const TransferNumber transfer = event.transfer = link_.NumberTransfer();
  event.cycles = config::TransferCycles(chip_, chip_.host_link(), event.bytes);
  allocator.CountTraffic(event.kind == Kind::kToDevice ? LinkStats{.bytes_from_host = event.bytes}
                                                       : LinkStats{.bytes_to_host = event.bytes});
  timeline_.Add(std::move(event));
  return transfer;
}

absl::StatusOr<TransferNumber> Simulator::BookUpload(const BlockRange& to) {
  const std::scoped_lock lock(mutex_);
  TILERUN_RETURN_IF_ERROR(CheckNotLost());
  if (to.block->is_paged()) return kNoTransfer;
  return CrossHostLink({.kind = Kind::kToDevice, .cause = "write", .bytes = to.size, .arrays = 1},
                       to.block->allocator());
}

absl::StatusOr<TransferNumber> Simulator::BookDownload(const BlockRange& from) {
  const std::scoped_lock lock(mutex_);
  TILERUN_RETURN_IF_ERROR(CheckNotLost());
  if (from.block->is_paged() && !from.block->dirty()) return kNoTransfer;
  from.block->set_dirty(false);
  return CrossHostLink({.kind = Kind::kToHost, .cause = "read", .bytes = from.size, .arrays = 1},
                       from.block->allocator());
}

int64_t Simulator::SweepCycles(int64_t bytes, int64_t bytes_per_cycle) const {
  return chip_.exchange().sync_cycles() + CeilDiv(bytes, chip_.tiles() * bytes_per_cycle);
}

absl::Status Simulator::BookCopy(const BlockRange& from, const BlockRange& to) {
  const std::scoped_lock lock(mutex_);
  TILERUN_RETURN_IF_ERROR(CheckNotLost());
  Allocator& target = to.block->allocator();
  const bool is_local = &from.block->allocator() == &target;
  const bool receives = target.model() == this;
  if (receives) to.block->set_dirty(from.block->dirty());
  if (receives && !is_local) target.CountTraffic({.bytes_from_peers = to.size});
  const config::Exchange& exchange = chip_.exchange();
  const int64_t cycles =
      is_local ? exchange.latency_cycles() + SweepCycles(to.size, exchange.bytes_per_cycle())
               : config::TransferCycles(chip_, chip_.ladder().link(), to.size);
  const std::string_view cause = is_local ? "on_chip" : receives ? "from_peer" : "to_peer";
  timeline_.Add(
      {.kind = Kind::kCopy, .cycles = cycles, .cause = cause, .bytes = to.size, .arrays = 1});
  return absl::OkStatus();
}

absl::Status Simulator::BookFill(const BlockRange& to) {
  const std::scoped_lock lock(mutex_);
  TILERUN_RETURN_IF_ERROR(CheckNotLost());
  const config::Compute& compute = chip_.compute();
  const int64_t cycles = compute.launch_cycles() + SweepCycles(to.size, compute.vector_bytes());
  timeline_.Add(
      {.kind = Kind::kCopy, .cycles = cycles, .cause = "fill", .bytes = to.size, .arrays = 1});
  return absl::OkStatus();
}

absl::Status Simulator::Deliver(TransferNumber transfer, std::span<std::byte> arrived) {
  return link_.Deliver(transfer, {&arrived, 1});
}

Event Simulator::ReadClock(std::shared_ptr<std::chrono::nanoseconds> reading) {
  Event read = Event::Pending();
  timeline_.AtEnd([read, reading = std::move(reading), hz = chip_.clock_hz()](int64_t cycle) {
    const std::chrono::duration<double> time(static_cast<double>(cycle) / static_cast<double>(hz));
    *reading = std::chrono::round<std::chrono::nanoseconds>(time);
    read.Set(absl::OkStatus());
  });
  return read;
}

}  // namespace tilerun::sim
