#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "config/chip.pb.h"
#include "config/options.pb.h"
#include "driver/executor/executor.h"
#include "driver/runtime/run_model.h"
#include "targets/sim/device/host_link.h"
#include "targets/sim/device/resident_arrays.h"
#include "targets/sim/device/timeline.h"

namespace tilerun::sim {

// The rules of one simulated chip: where arrays are, which program is loaded, what each step costs
// and which faults strike. docs/simulator.md gives them in words.
class Simulator final : public runtime::RunModel {
 public:
  // `options` are those of this device, with their defaults.
  Simulator(std::string name, config::Chip chip, const config::Options& options);

  // Null for a device that is not simulated.
  static Simulator* Of(const Executor& executor);

  const config::Chip& chip() const { return chip_; }
  Timeline& timeline() { return timeline_; }

  bool PagesArrays() const override { return !chip_.flat_memory(); }
  void Forget(const MemoryBlock& block) override;
  void AddPagedBlocks(MemoryStats& stats) const override;

  absl::Status BookAllocation(int64_t size) override;
  absl::StatusOr<TransferNumber> BookUpload(const BlockRange& to) override;
  absl::StatusOr<TransferNumber> BookDownload(const BlockRange& from) override;
  absl::Status BookCopy(const BlockRange& from, const BlockRange& to) override;
  absl::Status BookFill(const BlockRange& to) override;
  absl::Status Deliver(TransferNumber transfer, std::span<std::byte> arrived) override;

  int64_t cycles() const override { return timeline_.totals().cycles; }
  Event ReadClock(std::shared_ptr<std::chrono::nanoseconds> reading) override;

  absl::StatusOr<std::unique_ptr<runtime::ModelledProgram>> Study(
      const compiler::CompiledProgram& program, runtime::ModelledProgram::Traits traits,
      Allocator& allocator) override;

 private:
  class Program;
  class RunBooking;

  // The caller of these two holds `mutex_`.
  absl::Status CheckNotLost() const;
  // `event` has its kind, bytes and cause.
  TransferNumber CrossHostLink(TraceEvent event, Allocator& allocator);

  // To touch `bytes` that are spread over all tiles.
  int64_t SweepCycles(int64_t bytes, int64_t bytes_per_cycle) const;

  const std::string name_;
  const config::Chip chip_;
  const config::Faults faults_;
  const int64_t profile_interval_;
  HostLink link_;
  Timeline timeline_;

  mutable std::mutex mutex_;  // Guards all below. No block is released while it is held.
  ResidentArrays resident_;
  std::shared_ptr<const ProgramFacts> loaded_;
  std::optional<size_t> loaded_fingerprint_;
  int64_t peak_bytes_ = 0;
  int64_t allocations_ = 0;
  int64_t runs_ = 0;
  bool attached_ = false;
};

}  // namespace tilerun::sim
