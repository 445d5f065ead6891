// What a simulator decides when a program is launched.
#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "config/chips.h"
#include "targets/sim/device/simulated_run.h"
#include "targets/sim/device/simulator.h"

namespace tilerun::sim {

using Kind = TraceEvent::Kind;
using Operand = runtime::ModelledProgram::Operand;

class Simulator::Program final : public runtime::ModelledProgram {
 public:
  Program(Simulator& simulator, Allocator& allocator, std::shared_ptr<const ProgramFacts> facts,
          Traits traits)
      : simulator_(simulator), allocator_(allocator), facts_(std::move(facts)), traits_(traits) {}

  absl::Status CheckRun(std::span<const Operand> operands) const override;
  std::shared_ptr<runtime::ModelledRun> BookRun(std::span<const Operand> operands) override;

 private:
  friend class RunBooking;

  // A chip that loads one program at a time leaves trivial ones to the host, and so spares a swap.
  bool runs_on_host() const { return simulator_.PagesArrays() && !traits_.needs_device; }
  int64_t peak_bytes() const { return facts_->plan.memory().peak_bytes(); }
  // What a run needs at its peak, beyond the device memory that is allocated when it starts.
  int64_t FurtherBytes(std::span<const Operand> operands) const;

  Simulator& simulator_;
  Allocator& allocator_;
  const std::shared_ptr<const ProgramFacts> facts_;
  const Traits traits_;
  int64_t runs_since_load_ = 0;  // Guarded by the simulator's lock.
};

// The steps of one booking, under the simulator's lock.
class Simulator::RunBooking {
 public:
  RunBooking(Program& program, std::span<const Operand> operands)
      : sim_(program.simulator_), program_(program), operands_(operands) {}

  SimulatedRun::Orders Book() {
    orders_.execute = {.kind = Kind::kExecute, .program = program_.facts_, .run = ++sim_.runs_};
    StrikeFaults();
    if (!orders_.failure.ok()) return std::move(orders_);
    if (program_.runs_on_host()) {
      RunOnHost();
      return std::move(orders_);
    }
    if (!std::exchange(sim_.attached_, true)) sim_.timeline_.Add({.kind = Kind::kAttach});
    if (sim_.PagesArrays()) {
      RunOnTiles();
    } else {
      RunInFlatMemory();
    }
    StreamHostArrays();
    const int64_t index = program_.runs_since_load_++;
    const int64_t interval = sim_.profile_interval_;
    orders_.execute.profiled = index == 0 || (interval > 0 && index % interval == 0);
    return std::move(orders_);
  }

 private:
  void StrikeFaults() {
    if (sim_.runs_ == sim_.faults_.stall_run()) {
      const double seconds = sim_.faults_.stall_seconds();
      orders_.stall = std::chrono::duration<double>(seconds);
      const int64_t cycles = std::llround(seconds * static_cast<double>(sim_.chip_.clock_hz()));
      sim_.timeline_.Add({.kind = Kind::kStall, .cycles = cycles, .program = program_.facts_});
    }
    orders_.failure = sim_.CheckNotLost();
  }

  void RunOnHost() {
    orders_.execute.on_host = true;
    Shipment needed;
    for (const auto& [block, read, written] : operands_) {
      if (!(*block)->is_paged()) continue;
      if (read && (*block)->dirty()) needed.Add(*block);
      if (read || written) (*block)->set_dirty(false);
      if (written) sim_.resident_.Remove(**block);
    }
    Ship(Kind::kToHost, "argument", std::move(needed));
  }

  void RunInFlatMemory() {
    if (program_.runs_since_load_ == 0) Load(program_.facts_->plan.code_bytes());
    for (const auto& [block, read, written] : operands_) {
      if (written && (*block)->residency() == Residency::kDevice) (*block)->set_dirty(true);
    }
    orders_.execute.memory_bytes = program_.peak_bytes();
    const int64_t taken = program_.allocator_.fixed_bytes() + program_.FurtherBytes(operands_);
    sim_.peak_bytes_ = std::max(sim_.peak_bytes_, taken);
  }

  // A function that is compiled twice is still one program.
  bool IsLoaded() const {
    const std::optional<size_t>& fingerprint = program_.traits_.fingerprint;
    return sim_.loaded_ == program_.facts_ ||
           (fingerprint && fingerprint == sim_.loaded_fingerprint_ &&
            sim_.loaded_->id == program_.facts_->id);
  }

  void RunOnTiles() {
    if (!IsLoaded()) {
      swap_ = sim_.loaded_ != nullptr;
      Ship(Kind::kToHost, "swap", sim_.resident_.EvictAll());
      Load(program_.facts_->plan.load_bytes());
    }
    Shipment missing;
    const int64_t own_bytes = MakeOperandsResident(missing);

    // What earlier runs of the program left stays for as long as there is room.
    const int64_t reserved = sim_.chip_.reserved_bytes_per_tile() * sim_.chip_.tiles();
    const int64_t taken = program_.allocator_.fixed_bytes() + program_.peak_bytes();
    const int64_t room = std::max<int64_t>(config::MemoryBytes(sim_.chip_) - reserved - taken, 0);
    Ship(Kind::kToHost, "room", sim_.resident_.EvictDownTo(own_bytes + room));
    Ship(Kind::kToDevice, "argument", std::move(missing));

    orders_.execute.memory_bytes = taken + sim_.resident_.bytes() - own_bytes;
    sim_.peak_bytes_ = std::max(sim_.peak_bytes_, orders_.execute.memory_bytes);
  }

  // Adds those that must come from the host to `missing`. Returns the bytes of all.
  int64_t MakeOperandsResident(Shipment& missing) {
    sim_.resident_.StartRun();
    for (const auto& [block, read, written] : operands_) {
      if (!(*block)->is_paged() || !(read || written)) continue;
      if (!sim_.resident_.Use(*block) && read) missing.Add(*block);
      if (written) (*block)->set_dirty(true);
    }
    return sim_.resident_.bytes_of_run();
  }

  void Load(int64_t bytes) {
    sim_.timeline_.Add({.kind = Kind::kLoad,
                        .cycles = config::TransferCycles(sim_.chip_, sim_.chip_.host_link(), bytes),
                        .program = program_.facts_,
                        .replaces = swap_ ? sim_.loaded_ : nullptr,
                        .swap = swap_,
                        .bytes = bytes});
    sim_.loaded_ = program_.facts_;
    sim_.loaded_fingerprint_ = program_.traits_.fingerprint;
    program_.runs_since_load_ = 0;
  }

  void Ship(Kind direction, std::string_view cause, Shipment shipment) {
    TransferNumber transfer = kNoTransfer;
    if (shipment.bytes > 0) {
      transfer = sim_.CrossHostLink({.kind = direction,
                                     .program = program_.facts_,
                                     .swap = swap_,
                                     .cause = cause,
                                     .bytes = shipment.bytes,
                                     .arrays = std::ssize(shipment.blocks)},
                                    program_.allocator_);
    }
    // Even if it is not needed: its blocks must outlive the locks.
    if (!shipment.blocks.empty()) orders_.before.push_back({transfer, std::move(shipment)});
  }

  // All that the run itself moves to and from the host's memory is one transfer, so that the
  // numbers of later ones do not depend on how far it has got. The plan has its time.
  void StreamHostArrays() {
    Shipment read_from_host;
    for (const auto& [block, read, written] : operands_) {
      if ((*block)->residency() != Residency::kHost) continue;
      if (read) orders_.unplanned_traffic.bytes_from_host += (*block)->size();
      if (written) orders_.unplanned_traffic.bytes_to_host += (*block)->size();
      if ((*block)->is_foreign()) continue;  // A fault must not write to it.
      if (read) read_from_host.Add(*block);
      if (written) orders_.written_to_host.Add(*block);
    }
    if (!program_.traits_.talks_to_host && orders_.unplanned_traffic == LinkStats()) return;
    orders_.execute.transfer = sim_.link_.NumberTransfer();
    orders_.before.push_back({orders_.execute.transfer, std::move(read_from_host)});
  }

  Simulator& sim_;
  Program& program_;
  const std::span<const Operand> operands_;
  SimulatedRun::Orders orders_;
  bool swap_ = false;
};

int64_t Simulator::Program::FurtherBytes(std::span<const Operand> operands) const {
  if (simulator_.PagesArrays()) return peak_bytes();
  if (!facts_->has_steps()) return traits_.temporary_bytes;
  int64_t allocated = traits_.constant_bytes;
  for (const auto& [block, read, written] : operands) {
    if ((*block)->residency() == Residency::kDevice) allocated += (*block)->size();
  }
  return std::max<int64_t>(peak_bytes() - allocated, 0);
}

absl::Status Simulator::Program::CheckRun(std::span<const Operand> operands) const {
  const std::scoped_lock lock(simulator_.mutex_);
  TILERUN_RETURN_IF_ERROR(simulator_.CheckNotLost());
  if (runs_on_host()) return absl::OkStatus();
  const int64_t limit = config::MemoryBytes(simulator_.chip_);
  const int64_t fixed = allocator_.fixed_bytes();
  const int64_t needed = FurtherBytes(operands);
  if (needed <= limit - fixed) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrFormat(
      "%s is out of memory: the program needs %s%s, but %s of its %s are free", simulator_.name_,
      DescribeBytes(needed), simulator_.PagesArrays() ? "" : " for its temporaries",
      DescribeBytes(limit - fixed), DescribeBytes(limit)));
}

std::shared_ptr<runtime::ModelledRun> Simulator::Program::BookRun(
    std::span<const Operand> operands) {
  const std::scoped_lock lock(simulator_.mutex_);
  return std::make_shared<SimulatedRun>(RunBooking(*this, operands).Book(),
                                        allocator_.shared_from_this(), simulator_.timeline_,
                                        simulator_.link_);
}

absl::StatusOr<std::unique_ptr<runtime::ModelledProgram>> Simulator::Study(
    const compiler::CompiledProgram& program, runtime::ModelledProgram::Traits traits,
    Allocator& allocator) {
  TILERUN_ASSIGN_OR_RETURN(std::shared_ptr<const ProgramFacts> facts, ProgramFacts::Of(program));
  return std::make_unique<Program>(*this, allocator, std::move(facts), traits);
}

}  // namespace tilerun::sim
