#include "targets/sim/plan/refusal.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "config/chips.h"
#include "targets/sim/plan/saturating.h"
#include "targets/sim/plan/tally.h"

namespace tilerun::tiles {
namespace {

using proto::TileTensor;

constexpr int kTensorsNamed = 5;

std::string Digits(int64_t number) {
  std::string text = absl::StrCat(number);
  for (int64_t at = std::ssize(text) - 3; at > 0; at -= 3) text.insert(text.begin() + at, ',');
  return text;
}

std::string At(std::string_view name, int origin, std::span<const ir::Location> locations) {
  const bool known = origin >= 0 && origin < std::ssize(locations) &&
                     locations[origin] != nullptr && !locations[origin]->file.empty();
  return absl::StrFormat("%s%s", name, known ? " at " + locations[origin]->ToString() : "");
}

std::string Describe(const TileTensor& tensor, std::span<const ir::Location> locations) {
  const std::string step = At(tensor.name(), tensor.origin(), locations);
  const std::string reader = tensor.name().empty() ? "never read" : "first read by " + step;
  switch (tensor.kind()) {
    case TileTensor::ARGUMENT:
      return absl::StrFormat("argument %d, %s, %s", tensor.index(), tensor.shape(), reader);
    case TileTensor::CONSTANT:
      return absl::StrFormat("a constant, %s, %s", tensor.shape(), reader);
    case TileTensor::RESULT:
      return absl::StrFormat("result %d, %s, made by %s", tensor.index(), tensor.shape(), step);
    case TileTensor::TEMPORARY:
      return "the buffers of " + step;
    default:
      return absl::StrFormat("%s, made by %s", tensor.shape(), step);
  }
}

// Whether a result could take the place of an argument that is not donated yet.
bool MayDonate(const ir::Module& module, int argument) {
  const auto is_donated = [&](size_t i) {
    return i < module.donations.size() && module.donations[i].donated;
  };
  const Shape& shape = module.main.argument(argument)->shape;
  int64_t spare_results = std::ranges::count(module.main.results, shape, &ir::Value::shape);
  for (size_t i = 0; i < module.main.arguments.size(); ++i)
    spare_results -= is_donated(i) && module.main.argument(i)->shape == shape ? 1 : 0;
  return !is_donated(argument) && spare_results > 0;
}

std::string Advice(const proto::TileMemory& memory, int64_t capacity, const ir::Module& module) {
  const auto lists = [&](TileTensor::Kind kind) {
    return std::ranges::count(memory.largest(), kind, &TileTensor::kind) > 0;
  };
  std::string advice = absl::StrFormat(
      "To make it fit:\n  - use a smaller batch or narrower types, or work in parts with "
      "jax.lax.map\n  - shard it over at least %s devices, or more if they need each other's "
      "parts\n",
      Digits(Times(module.partition_count,
                   std::max<int64_t>((memory.peak_bytes() - 1) / capacity + 1, 2))));
  if (lists(TileTensor::VALUE)) {
    advice +=
        "  - recompute values rather than keep them, with jax.checkpoint or schedule.recompute\n";
  }
  if (std::ranges::any_of(memory.largest(), [&](const TileTensor& tensor) {
        return tensor.kind() == TileTensor::ARGUMENT && MayDonate(module, tensor.index());
      })) {
    advice += "  - donate the arguments that results replace\n";
  }
  if (lists(TileTensor::ARGUMENT)) {
    advice += "  - keep the arguments that are read once or in parts in \"pinned_host\" memory\n";
  }
  return advice + "  - or model a larger chip, with sim.model or sim.memory_bytes";
}

std::string Explain(std::string_view name, std::span<const ir::Location> locations,
                    const Machine& machine, const ir::Module& module, const proto::TilePlan& plan) {
  const config::Chip& chip = machine.chip();
  const proto::TileMemory& memory = plan.memory();
  std::string text = absl::StrFormat("%s does not fit on %s: ", name, chip.name());
  if (memory.remote_bytes() > chip.remote_bytes()) {
    return text +
           absl::StrFormat(
               "its arrays in \"pinned_host\" memory need %s bytes of remote memory, and there "
               "are %s. Shard them over more devices, or use \"unpinned_host\" memory",
               Digits(memory.remote_bytes()), Digits(chip.remote_bytes()));
  }
  const proto::TileStep& step = plan.steps(static_cast<int>(memory.peak_step()));
  const std::string moment =
      absl::StrFormat("step %d of %d, %s", memory.peak_step() + 1, plan.steps_size(),
                      At(step.name(), step.origin(), locations));
  const int64_t capacity = config::MemoryBytes(chip);
  if (chip.flat_memory()) {
    text += absl::StrFormat(
        "it needs %s bytes of memory and has %s, at %s.\nThe largest tensors then:\n",
        Digits(memory.peak_bytes()), Digits(capacity), moment);
  } else {
    text += absl::StrFormat(
        "tile %d needs %s bytes of memory and has %s for arrays, at %s. "
        "The whole chip needs %s bytes and has %s.\nThe largest tensors on that tile then:\n",
        memory.peak_tile(), Digits(memory.peak_tile_bytes()), Digits(machine.usable_tile_bytes()),
        moment, Digits(memory.peak_bytes()), Digits(capacity));
  }
  for (int i = 0; i < std::min(memory.largest_size(), kTensorsNamed); ++i) {
    const TileTensor& tensor = memory.largest(i);
    const std::string part = chip.flat_memory() ? "" : Digits(tensor.tile_bytes()) + " of ";
    text += absl::StrFormat("  %s%s bytes: %s\n", part, Digits(tensor.bytes()),
                            Describe(tensor, locations));
  }
  return text + Advice(memory, capacity, module);
}

}  // namespace

absl::Status CheckFit(const ir::Module& module, std::span<const ir::Location> locations,
                      const Machine& machine, proto::TilePlan& plan) {
  const config::Chip& chip = machine.chip();
  const proto::TileMemory& memory = plan.memory();
  if (memory.peak_bytes() <= config::MemoryBytes(chip) &&
      memory.remote_bytes() <= chip.remote_bytes() &&
      (chip.flat_memory() || memory.peak_tile_bytes() <= machine.usable_tile_bytes())) {
    return absl::OkStatus();
  }
  plan.set_refusal(Explain("The program", {}, machine, module, plan));
  absl::Status status =
      absl::ResourceExhaustedError(Explain(module.name, locations, machine, module, plan));
  AttachPlan(plan, status);
  return status;
}

}  // namespace tilerun::tiles
