#include "compiler/frontend/mlir/mesh_groups.h"

#include <algorithm>
#include <string>

#include "absl/strings/str_format.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {
namespace {

using spmd::Split;

// VHLO's numbers for these attributes.
enum Code : uint8_t { kSubAxis = 21, kAxis = 22, kMeshAxis = 24, kMesh = 25 };

ByteReader FieldsOf(const Attribute& attribute, Code code) {
  Require(attribute.is_vhlo() && attribute.code() == code, "an attribute is of the wrong kind");
  return attribute.fields();
}

MeshGrid ReadGrid(const Attribute& mesh) {
  MeshGrid grid;
  ByteReader fields = FieldsOf(mesh, kMesh);
  for (const Attribute& axis : mesh.Next(fields).AsArray()) {
    ByteReader axis_fields = FieldsOf(axis, kMeshAxis);
    grid.names.push_back(axis.Next(axis_fields).AsString());
    grid.sizes.push_back(axis_fields.SignedVarint());
  }
  if (const std::optional<Attribute> ids = mesh.NextOptional(fields)) grid.devices = ids->AsInts();
  return grid;
}

Split ReadAxis(const Attribute& axis, const MeshGrid& grid, const std::vector<Split>& splits) {
  const auto named = [&](const Attribute& name) {
    const auto found = std::ranges::find(grid.names, name.AsString());
    if (found == grid.names.end()) {
      Invalid("the mesh has no axis named " + std::string(name.AsString()));
    }
    return splits[found - grid.names.begin()];
  };
  if (axis.kind() == Attribute::Kind::kString) return named(axis);
  ByteReader fields = FieldsOf(axis, kAxis);
  Split whole = named(axis.Next(fields));
  if (fields.Varint() == 0) return whole;
  ByteReader sub_axis = FieldsOf(axis.Next(fields), kSubAxis);
  const int64_t before = sub_axis.SignedVarint();
  return SubAxis(whole, before, sub_axis.SignedVarint());
}

}  // namespace

GroupTable MeshGroups(const Attribute& groups, const SdyReader& sdy, int64_t device_count) {
  Require(groups.kind() == Attribute::Kind::kMeshGroups,
          "replica_groups must be a table of numbers, or axes of a mesh");
  ByteReader fields = groups.fields();
  const Attribute mesh = groups.Next(fields);
  const MeshGrid grid =
      mesh.kind() == Attribute::Kind::kString ? sdy.GridNamed(mesh.AsString()) : ReadGrid(mesh);
  OrRefuse(Sharding::Tiled(grid.sizes, grid.devices));  // Checks them.
  if (Product(grid.sizes) != device_count) {
    Invalid(absl::StrFormat("a mesh has %d devices, but the program has %d of that kind",
                            Product(grid.sizes), device_count));
  }

  // These split the mesh's positions, not its devices.
  const std::vector<Split> splits = Split::OfGrid(grid.sizes, ir::Sequence(device_count));
  Split places;
  for (const Attribute& axis : groups.Next(fields).AsArray()) {
    places = ThenOrRefuse(places, ReadAxis(axis, grid, splits));
  }
  GroupTable table{Dims(device_count), places.count()};
  Dims filled_rows(table.row_size);  // By place.
  for (int64_t position = 0; position < device_count; ++position) {
    const int64_t place = places.part(position);
    table.numbers[filled_rows[place]++ * table.row_size + place] =
        grid.devices.empty() ? position : grid.devices[position];
  }
  return table;
}

}  // namespace tilerun::frontend
