#include "compiler/frontend/hlo/hlo_import.h"

#include <algorithm>
#include <limits>
#include <string>
#include <utility>

#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/hlo/computations.h"
#include "compiler/frontend/hlo/shardings.h"
#include "compiler/frontend/hlo/source_op.h"
#include "compiler/ir/verifier.h"

namespace tilerun::hlo {
namespace {

void ReadDonations(const wire::Module& given, const Computation& entry, ir::Module& module) {
  std::vector<size_t> starts = {0};
  for (const Instruction* parameter : entry.parameters) {
    starts.push_back(starts.back() + parameter->type.leaves.size());
  }
  const auto donation_of = [&](const auto& donor) -> ir::Donation& {
    Require(donor.parameter() >= 0 && donor.parameter() < std::ssize(entry.parameters),
            "a parameter that does not exist is donated");
    const Type& type = entry.parameters[donor.parameter()]->type;
    return module.donations[starts[donor.parameter()] + type.LeafAt(donor.parameter_path())];
  };
  module.donations.resize(starts.back());
  for (const auto& donor : given.donors().entries()) donation_of(donor).donated = true;
  for (const auto& alias : given.aliases().entries()) {
    donation_of(alias) = {true, static_cast<int>(entry.root->type.LeafAt(alias.result_path()))};
  }
}

void AddMemoryKinds(const wire::Shape& shape, std::vector<std::string>& kinds) {
  constexpr int64_t kHostMemorySpace = 5;
  for (const wire::Shape& member : shape.members()) AddMemoryKinds(member, kinds);
  if (IsTuple(shape)) return;
  kinds.emplace_back(shape.layout().memory_space() == kHostMemorySpace ? "pinned_host" : "");
}

void ReadMemoryKinds(const wire::Module::Signature& signature, ir::Module& module) {
  for (const wire::Shape& shape : signature.parameters()) {
    AddMemoryKinds(shape, module.parameter_memory_kinds);
  }
  AddMemoryKinds(signature.result(), module.result_memory_kinds);
  module.parameter_memory_kinds.resize(module.main.arguments.size());
  module.result_memory_kinds.resize(module.main.results.size());
}

ir::Module Import(const wire::Module& given, const frontend::Devices& devices) {
  frontend::CheckDeviceCounts(devices);
  Computations computations(given);
  const Computation& entry = computations.Decode(given.entry_computation_id());
  for (const Instruction* parameter : entry.parameters) {
    if (parameter->type.is_dynamic) Unsupported("parameters of dynamic shape are not supported");
  }
  ir::Module module{Printable(given.name()), ImportEntry(entry, devices)};
  module.replica_count = devices.replica_count;
  module.partition_count = devices.partition_count;
  ReadDonations(given, entry, module);
  ReadMemoryKinds(given.signature(), module);
  if (devices.partition_count > 1) ReadSignatureShardings(entry, devices, module);
  return module;
}

}  // namespace

absl::StatusOr<ir::Module> ImportHlo(std::string_view bytes, const frontend::Devices& devices) {
  return CatchAll([&]() -> absl::StatusOr<ir::Module> {
    wire::Module given;
    if (bytes.size() > std::numeric_limits<int>::max() ||
        !given.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
      return absl::InvalidArgumentError("the program is not an HloModuleProto");
    }
    try {
      ir::Module module = Import(given, devices);
      TILERUN_RETURN_IF_ERROR(ir::Verify(module.main, ir::kMaxImportedRegionDepth));
      return module;
    } catch (const frontend::Refusal& refusal) {
      return absl::Status(refusal.code, refusal.message);
    }
  });
}

}  // namespace tilerun::hlo
