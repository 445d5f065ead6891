#include "targets/sim/device/simulated_run.h"

#include <algorithm>
#include <new>
#include <thread>
#include <utility>

#include "base/status.h"
#include "compiler/ir/builtins.h"

namespace tilerun::sim {
namespace {

constexpr std::chrono::duration<double> kPollInterval = std::chrono::milliseconds(5);

// What the run moves of arrays that live off the chip. Feeds and callbacks count their own bytes.
LinkStats ArrayTraffic(const proto::TilePlan& plan, const tiles::Tally& tally) {
  LinkStats traffic = {.bytes_from_remote = tally.traffic.from_remote(),
                       .bytes_to_remote = tally.traffic.to_remote()};
  if (tally.traffic.from_host() == 0 && tally.traffic.to_host() == 0) return traffic;
  for (int i = 0; i < plan.steps_size(); ++i) {
    const proto::TileStep& step = plan.steps(i);
    const ir::Family family = ir::FamilyOf(ir::BuiltinNamed(step.name()));
    if (family == ir::Family::kFeed || family == ir::Family::kHostCall) continue;
    traffic.bytes_from_host += step.traffic().from_host() * tally.step_runs[i];
    traffic.bytes_to_host += step.traffic().to_host() * tally.step_runs[i];
  }
  return traffic;
}

// Takes back what the steps of these origins paid for the host link.
void Refund(const proto::TilePlan& plan, std::span<const int> origins, tiles::Tally& tally) {
  for (int i = 0; i < plan.steps_size() && !origins.empty(); ++i) {
    const proto::TileStep& step = plan.steps(i);
    if (std::ranges::count(origins, step.origin()) == 0) continue;
    const int64_t runs = tally.step_runs[i];
    tally.step_cycles[i] -= step.cycles().host() * runs;
    tally.cycles.set_host(tally.cycles.host() - step.cycles().host() * runs);
    tally.traffic.set_from_host(tally.traffic.from_host() - step.traffic().from_host() * runs);
  }
}

}  // namespace

SimulatedRun::SimulatedRun(Orders orders, std::shared_ptr<Allocator> allocator, Timeline& timeline,
                           HostLink& link)
    : orders_(std::move(orders)),
      allocator_(std::move(allocator)),
      timeline_(timeline),
      link_(link),
      ticket_(timeline.Open()) {}

SimulatedRun::~SimulatedRun() {
  if (ended_) return;
  try {
    orders_.execute.error = "it did not start, as an argument failed or the device was closed";
  } catch (const std::bad_alloc&) {
    orders_.execute.error = "out of memory";  // Short enough to need none.
  }
  timeline_.Close(ticket_, std::move(orders_.execute));
}

absl::Status SimulatedRun::Begin(const std::atomic<bool>& cancelled) {
  if (Stalls()) {
    const auto end = std::chrono::steady_clock::now() + orders_.stall;
    while (std::chrono::steady_clock::now() < end) {
      if (cancelled) return absl::CancelledError("the run was cancelled while the device stalled");
      std::this_thread::sleep_for(std::min(kPollInterval, orders_.stall));
    }
  }
  TILERUN_RETURN_IF_ERROR(orders_.failure);
  for (const auto& [transfer, shipment] : orders_.before) {
    TILERUN_RETURN_IF_ERROR(Deliver(transfer, shipment));
  }
  began_ = true;
  return absl::OkStatus();
}

absl::Status SimulatedRun::Deliver(std::span<std::byte> arrived) {
  return link_.Deliver(orders_.execute.transfer, {&arrived, 1});
}

absl::Status SimulatedRun::Deliver(TransferNumber transfer, const Shipment& shipment) {
  if (!link_.Inspects(transfer)) return absl::OkStatus();
  std::vector<std::span<std::byte>> parts;
  for (const BlockRef& block : shipment.blocks) parts.emplace_back(block->data(), block->size());
  return link_.Deliver(transfer, parts);
}

void SimulatedRun::Count(const Profile::BranchCount& count) {
  if (orders_.execute.program->fixed_tally != nullptr) return;
  counts_.push_back({count.op_id, count.branch, count.count});
}

absl::Status SimulatedRun::End(absl::Status outcome) {
  if (outcome.ok()) outcome = Deliver(orders_.execute.transfer, orders_.written_to_host);
  if (began_ && !orders_.execute.on_host) Tally();
  if (!outcome.ok()) orders_.execute.error = outcome.ToString();
  ended_ = true;
  timeline_.Close(ticket_, std::move(orders_.execute));
  return outcome;
}

void SimulatedRun::Tally() {
  TraceEvent& execute = orders_.execute;
  const ProgramFacts& program = *execute.program;
  execute.tally = program.fixed_tally;
  if (execute.tally == nullptr || !spared_origins_.empty()) {
    tiles::Tally tally = tiles::TallyRun(program.plan, counts_);
    Refund(program.plan, spared_origins_, tally);
    allocator_->CountTraffic(ArrayTraffic(program.plan, tally));
    execute.tally = std::make_shared<const tiles::Tally>(std::move(tally));
  } else {
    allocator_->CountTraffic(program.has_steps() ? ArrayTraffic(program.plan, *execute.tally)
                                                 : orders_.unplanned_traffic);
  }
  execute.cycles = tiles::Total(execute.tally->cycles);
}

}  // namespace tilerun::sim
