#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "driver/runtime/run_model.h"
#include "targets/sim/device/host_link.h"
#include "targets/sim/device/resident_arrays.h"
#include "targets/sim/device/timeline.h"

namespace tilerun::sim {

// Does what was decided when a run was booked, and tells the timeline how long the run took.
class SimulatedRun final : public runtime::ModelledRun {
 public:
  struct Orders {
    struct Delivery {
      TransferNumber transfer = kNoTransfer;
      Shipment shipment;
    };

    TraceEvent execute;                      // Without its time and outcome.
    absl::Status failure;                    // If set, the run ends at once with this.
    std::chrono::duration<double> stall{0};  // Of the host's time.
    std::vector<Delivery> before;
    Shipment written_to_host;
    LinkStats unplanned_traffic;  // Of a program that has no steps.
  };

  // Takes a place on the timeline. `allocator` keeps the timeline and the link alive.
  SimulatedRun(Orders orders, std::shared_ptr<Allocator> allocator, Timeline& timeline,
               HostLink& link);
  ~SimulatedRun() override;

  bool Stalls() const override { return orders_.stall.count() > 0; }
  absl::Status Begin(const std::atomic<bool>& cancelled) override;
  bool InspectsBytes() const override { return link_.Inspects(orders_.execute.transfer); }
  absl::Status Deliver(std::span<std::byte> arrived) override;
  void Count(const Profile::BranchCount& count) override;
  void SpareLink(int origin) override { spared_origins_.push_back(origin); }
  absl::Status End(absl::Status outcome) override;

 private:
  absl::Status Deliver(TransferNumber transfer, const Shipment& shipment);
  void Tally();

  Orders orders_;
  const std::shared_ptr<Allocator> allocator_;
  Timeline& timeline_;
  HostLink& link_;
  const Timeline::Ticket ticket_;
  std::vector<tiles::BranchCount> counts_;
  std::vector<int> spared_origins_;
  bool began_ = false;
  bool ended_ = false;
};

}  // namespace tilerun::sim
