#include "targets/sim/plan/place_tensors.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "base/arithmetic.h"
#include "targets/sim/plan/saturating.h"
#include "targets/sim/plan/tile_loads.h"
#include "targets/sim/plan/transfers.h"

namespace tilerun::tiles {
namespace {

using proto::TileTensor;

constexpr size_t kTensorsListed = 10;

// On a tile that is full already, buffers are counted as this fraction of it.
constexpr int64_t kLastResortFraction = 64;

class Placer {
 public:
  Placer(Steps steps, const Machine& machine)
      : plan_(std::move(steps.plan)),
        steps_(std::move(steps.steps)),
        tensors_(std::move(steps.tensors)),
        machine_(machine),
        flat_(machine.chip().flat_memory()),
        products_(machine),
        loads_(machine.tiles()),
        placements_(tensors_.size()),
        buffers_(steps_.size()) {}

  proto::TilePlan Run() {
    std::vector<std::vector<int>> dying(steps_.size());
    for (int id = 0; id < std::ssize(tensors_); ++id) {
      const Tensor& tensor = tensors_[id];
      dying[tensor.last_step].push_back(id);
      if (tensor.kind == TileTensor::ARGUMENT || tensor.kind == TileTensor::CONSTANT) Place(id);
    }
    for (int s = 0; s < std::ssize(steps_); ++s) {
      for (const Output& output : steps_[s].outputs) PlaceOutput(output, s);
      PlanStep(s);
      loads_.Add(buffers_[s]);
      Record(s);
      loads_.Remove(buffers_[s]);
      for (const int id : dying[s]) {
        if (tensors_[id].last_step == s) Release(id);
      }
    }
    DescribePeak();
    return std::move(plan_);
  }

 private:
  // Each array starts where the last ended, so that small ones do not crowd one tile.
  void Place(int id) {
    const int64_t bytes = tensors_[id].shape.byte_size();
    if (tensors_[id].home == Home::kRemote) remote_bytes_ += Real(bytes);
    if (tensors_[id].home != Home::kTiles) return;
    placements_[id] = {next_tile_, machine_.SpreadOf(bytes), bytes};
    next_tile_ = (next_tile_ + placements_[id].spread.tiles) % machine_.tiles();
    loads_.Add(placements_[id]);
  }

  void Release(int id) {
    if (tensors_[id].home == Home::kRemote) remote_bytes_ -= Real(tensors_[id].shape.byte_size());
    loads_.Remove(placements_[id]);
  }

  void PlaceOutput(const Output& output, int s) {
    const Tensor& made = tensors_[output.tensor];
    const int64_t bytes = made.shape.byte_size();
    for (const int id : output.may_overwrite) {
      Tensor& old = tensors_[id];
      if (old.last_step != s || old.outlasts || old.shape.byte_size() != bytes) continue;
      old.last_step = s - 1;
      placements_[output.tensor] = placements_[id];
      return;
    }
    Place(output.tensor);
    if (!output.else_copies) return;
    if (made.home == Home::kTiles) {
      steps_[s].work.accesses +=
          2 * machine_.Vectors(machine_.TileElements(made.shape), made.shape.type);
    } else {
      ChargeInbound(made.home, bytes, machine_, *plan_.mutable_steps(s));
      ChargeOutbound(made.home, bytes, machine_, *plan_.mutable_steps(s));
    }
  }

  void PlanStep(int s) {
    const Work& work = steps_[s].work;
    proto::TileStep& record = *plan_.mutable_steps(s);
    int64_t budget = machine_.buffer_budget();
    if (!flat_) {
      const int64_t usable = machine_.usable_tile_bytes();
      const int64_t free = usable - Count(loads_.fullest() + work.scratch);
      budget = std::min(budget, free > 0 ? free : CeilDiv(usable, kLastResortFraction));
    }

    Phases phases = work.further;
    double buffer = std::min(work.received, Real(budget));
    if (const double inner = std::max(work.accesses, work.arithmetic); inner > 0) {
      const double rounds = buffer > 0 ? std::ceil(work.received / buffer) : 1;
      phases.Add(machine_.Exchange(work.received / rounds), rounds);
      phases.Add(machine_.Compute(inner / rounds), rounds);
    }
    int64_t tiles = steps_[s].tiles;
    if (work.product) {
      const ProductPlan* product = &products_.Plan(*work.product, machine_.buffer_budget());
      if (product->buffer_bytes > budget) product = &products_.Plan(*work.product, budget);
      phases.Add(product->phases);
      buffer = Real(product->buffer_bytes);
      tiles = product->over_tiles.count();
      record.set_detail(product->ToString());
    }
    record.mutable_cycles()->set_sync(Count(phases.sync));
    record.mutable_cycles()->set_exchange(Count(phases.exchange));
    record.mutable_cycles()->set_compute(Count(phases.compute));
    if (flat_ || tiles == 0) return;
    const int64_t tile_bytes = std::min(Count(buffer + work.scratch), kMaxArrayBytes / tiles);
    buffers_[s] = {next_tile_, {tiles, tile_bytes}, tiles * tile_bytes};
  }

  void Record(int s) {
    proto::TileStep& record = *plan_.mutable_steps(s);
    record.set_live_bytes(Count(loads_.total()));
    record.set_live_tile_bytes(flat_ ? CeilDiv(record.live_bytes(), machine_.tiles())
                                     : Count(loads_.fullest()));
    proto::TileMemory& memory = *plan_.mutable_memory();
    if (flat_ ? record.live_bytes() > memory.peak_bytes()
              : record.live_tile_bytes() > memory.peak_tile_bytes()) {
      memory.set_peak_tile_bytes(record.live_tile_bytes());
      memory.set_peak_step(s);
    }
    memory.set_peak_bytes(std::max(memory.peak_bytes(), record.live_bytes()));
    memory.set_remote_bytes(std::max(memory.remote_bytes(), Count(remote_bytes_)));
  }

  void DescribePeak() {
    proto::TileMemory& memory = *plan_.mutable_memory();
    const int peak = static_cast<int>(memory.peak_step());
    std::vector<int> alive;
    TileLoads loads(machine_.tiles());
    loads.Add(buffers_[peak]);
    for (int id = 0; id < std::ssize(tensors_); ++id) {
      if (tensors_[id].first_step > peak || tensors_[id].last_step < peak) continue;
      alive.push_back(id);
      loads.Add(placements_[id]);
    }
    std::vector<double> by_tile = loads.ByTile();
    if (flat_) std::ranges::fill(by_tile, Real(memory.peak_tile_bytes()));
    memory.set_peak_tile(static_cast<int>(std::ranges::max_element(by_tile) - by_tile.begin()));
    by_tile.resize(machine_.chip().tiles());
    proto::TileMemory::Run* run = nullptr;
    for (const double load : by_tile) {
      if (run == nullptr || run->bytes() != Count(load)) run = memory.add_by_tile();
      run->set_bytes(Count(load));
      run->set_tiles(run->tiles() + 1);
    }
    ListLargest(alive);
  }

  void ListLargest(std::vector<int> ids) {
    proto::TileMemory& memory = *plan_.mutable_memory();
    const int peak = static_cast<int>(memory.peak_step());
    // The step's buffers join as one more tensor.
    ids.push_back(static_cast<int>(tensors_.size()));
    tensors_.push_back({.kind = TileTensor::TEMPORARY, .named_step = peak});
    placements_.push_back(buffers_[peak]);

    const auto on_tile = [&](int id) {
      if (flat_) return CeilDiv(placements_[id].bytes, machine_.tiles());
      return placements_[id].BytesOn(memory.peak_tile(), machine_.tiles());
    };
    std::erase_if(ids, [&](int id) { return on_tile(id) == 0; });
    std::ranges::sort(ids, {},
                      [&](int id) { return std::tuple(-on_tile(id), -placements_[id].bytes, id); });
    ids.resize(std::min(ids.size(), kTensorsListed));
    for (const int id : ids) {
      const Tensor& tensor = tensors_[id];
      TileTensor& listed = *memory.add_largest();
      listed.set_kind(tensor.kind);
      listed.set_index(tensor.index);
      listed.set_origin(-1);
      if (tensor.named_step >= 0) {
        listed.set_name(plan_.steps(tensor.named_step).name());
        listed.set_origin(plan_.steps(tensor.named_step).origin());
      }
      if (tensor.kind != TileTensor::TEMPORARY) listed.set_shape(tensor.shape.ToString());
      listed.set_bytes(placements_[id].bytes);
      listed.set_tile_bytes(on_tile(id));
    }
  }

  proto::TilePlan plan_;
  std::vector<Step> steps_;
  std::vector<Tensor> tensors_;
  const Machine& machine_;
  const bool flat_;
  ProductPlanner products_;
  TileLoads loads_;
  std::vector<Placement> placements_;  // By tensor. Empty for one off the chip.
  std::vector<Placement> buffers_;     // By step.
  int64_t next_tile_ = 0;
  double remote_bytes_ = 0;
};

}  // namespace

proto::TilePlan PlaceTensors(Steps steps, const Machine& machine) {
  return Placer(std::move(steps), machine).Run();
}

}  // namespace tilerun::tiles
