// Decodes the attributes of Shardy's dialect, sdy.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/node_hash_map.h"
#include "compiler/frontend/mlir/attributes.h"
#include "compiler/spmd/annotation.h"

namespace tilerun::frontend {

// A mesh as it is written.
struct MeshGrid {
  std::vector<std::string_view> names;
  Dims sizes;
  Dims devices;  // In row-major order. Empty if that is their own.
};

// All methods here throw a Refusal.
class SdyReader {
 public:
  explicit SdyReader(int64_t device_count) : device_count_(device_count) {}

  void AddMesh(std::string_view name, const Attribute& mesh) { named_.try_emplace(name, mesh); }

  MeshGrid GridNamed(std::string_view name) const;

  // The shardings in a sharding_per_value.
  static std::vector<Attribute> ShardingsOf(const Attribute& list);

  spmd::Annotation Read(const Attribute& sharding, const Shape& shape);

  // Set if the sharding is on a mesh of one device.
  std::optional<int64_t> SoleDevice(const Attribute& sharding);

  // The manual_axes of a manual computation, which belong to the mesh of its shardings.
  spmd::Split ManualAxes(const Attribute& names, const std::vector<Attribute>& shardings);

 private:
  struct Mesh {
    std::vector<std::string_view> names;
    std::vector<spmd::Split> axes;
    std::optional<int64_t> sole_device;

    const spmd::Split& Axis(std::string_view name) const;
  };

  const Attribute& MeshNamed(std::string_view name) const;
  const Mesh& MeshOf(const Attribute& sharding);
  Mesh ReadMesh(const Attribute& mesh) const;
  static spmd::Split ReadAxes(const Mesh& mesh, const Attribute& owner, ByteReader& fields);

  int64_t device_count_;
  absl::flat_hash_map<std::string_view, Attribute> named_;
  absl::node_hash_map<uint64_t, Mesh> meshes_;  // By attribute.
};

// The `size` parts that follow the first `before`.
spmd::Split SubAxis(const spmd::Split& axis, int64_t before, int64_t size);

// Like spmd::Then, but refuses splits that overlap.
spmd::Split ThenOrRefuse(const spmd::Split& major, const spmd::Split& minor);

}  // namespace tilerun::frontend
