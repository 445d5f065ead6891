#include "compiler/frontend/mlir/sdy_reader.h"

#include <algorithm>
#include <initializer_list>
#include <string>

#include "absl/strings/str_format.h"

namespace tilerun::frontend {
namespace {

using spmd::Split;

// Shardy's numbers for its attributes. A client sends its own version, whatever we ask for.
enum Code : uint8_t {
  kManualAxes = 0,
  kMeshAxis = 1,
  kMesh = 2,
  kSubAxis = 3,
  kAxis = 4,
  kDimension = 5,
  kSharding = 6,
  kShardings = 7,
  kUnreducedSharding = 15,
  kUnreducedShardings = 16,
  kShardingWithReduction = 17,
};

ByteReader FieldsOf(const Attribute& attribute, std::initializer_list<uint64_t> codes) {
  Require(attribute.kind() == Attribute::Kind::kSdy, "a sharding is not an attribute of sdy");
  if (attribute.code() == kShardingWithReduction) {
    Unsupported("unreduced axes are only supported for sums");
  }
  if (std::ranges::find(codes, attribute.code()) == codes.end()) {
    Unsupported(absl::StrFormat(
        "a sharding has the sdy attribute code %d where %d is expected; this JAX may be too new",
        attribute.code(), *codes.begin()));
  }
  return attribute.fields();
}

ByteReader FieldsOfSharding(const Attribute& sharding) {
  return FieldsOf(sharding, {kSharding, kUnreducedSharding});
}

std::vector<Attribute> ReadList(const Attribute& owner, ByteReader& fields) {
  std::vector<Attribute> items;
  for (size_t count = fields.Count(); count > 0; --count) items.push_back(owner.Next(fields));
  return items;
}

Split SubAxisOf(const Split& axis, const Attribute& sub_axis) {
  ByteReader fields = FieldsOf(sub_axis, {kSubAxis});
  const int64_t before = fields.SignedVarint();
  return SubAxis(axis, before, fields.SignedVarint());
}

MeshGrid ReadGrid(const Attribute& mesh) {
  MeshGrid grid;
  ByteReader fields = FieldsOf(mesh, {kMesh});
  for (const Attribute& axis : ReadList(mesh, fields)) {
    ByteReader axis_fields = FieldsOf(axis, {kMeshAxis});
    grid.names.push_back(axis.NextString(axis_fields));
    grid.sizes.push_back(axis_fields.SignedVarint());
  }
  grid.devices.resize(fields.Count());
  for (int64_t& device : grid.devices) device = fields.SignedVarint();
  return grid;
}

}  // namespace

Split SubAxis(const Split& axis, int64_t before, int64_t size) {
  Require(before > 0 && size > 0 && axis.count() % before == 0 && axis.count() / before % size == 0,
          "a sub-axis does not divide its axis");
  return axis.After(before).Major(size);
}

Split ThenOrRefuse(const Split& major, const Split& minor) {
  Require(AreIndependent(major, minor), "a sharding uses an axis twice");
  return Then(major, minor);
}

const Split& SdyReader::Mesh::Axis(std::string_view name) const {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) Invalid("the mesh has no axis named " + std::string(name));
  return axes[found - names.begin()];
}

std::vector<Attribute> SdyReader::ShardingsOf(const Attribute& list) {
  ByteReader fields = FieldsOf(list, {kShardings, kUnreducedShardings});
  return ReadList(list, fields);
}

const Attribute& SdyReader::MeshNamed(std::string_view name) const {
  const auto named = named_.find(name);
  if (named == named_.end()) Invalid("there is no mesh named " + std::string(name));
  return named->second;
}

MeshGrid SdyReader::GridNamed(std::string_view name) const { return ReadGrid(MeshNamed(name)); }

SdyReader::Mesh SdyReader::ReadMesh(const Attribute& attribute) const {
  const auto [names, sizes, devices] = ReadGrid(attribute);
  Mesh mesh{names};
  if (sizes.empty() && devices.size() == 1) {
    Require(devices[0] >= 0 && devices[0] < device_count_, "a mesh names a missing device");
    mesh.sole_device = devices[0];
    return mesh;
  }
  const Sharding grid = OrRefuse(Sharding::Tiled(sizes, devices));
  if (Product(sizes) == 1) {
    mesh.axes.resize(sizes.size());  // None of them splits anything.
    return mesh;
  }
  if (Product(sizes) != device_count_) {
    Invalid(absl::StrFormat("a mesh has %d devices, but the program has %d", Product(sizes),
                            device_count_));
  }
  mesh.axes = Split::OfGrid(sizes, grid.devices());
  return mesh;
}

const SdyReader::Mesh& SdyReader::MeshOf(const Attribute& sharding) {
  ByteReader fields = FieldsOfSharding(sharding);
  Attribute mesh = sharding.Next(fields);
  if (mesh.kind() == Attribute::Kind::kSymbol) {
    ByteReader symbol = mesh.fields();
    mesh = MeshNamed(mesh.Next(symbol).AsString());
  }
  const auto known = meshes_.find(mesh.index());
  if (known != meshes_.end()) return known->second;
  return meshes_.emplace(mesh.index(), ReadMesh(mesh)).first->second;
}

Split SdyReader::ReadAxes(const Mesh& mesh, const Attribute& owner, ByteReader& fields) {
  Split all;
  for (const Attribute& axis : ReadList(owner, fields)) {
    ByteReader axis_fields = FieldsOf(axis, {kAxis});
    const Split& whole = mesh.Axis(axis.NextString(axis_fields));
    const std::optional<Attribute> sub_axis = axis.NextOptional(axis_fields);
    all = ThenOrRefuse(all, sub_axis ? SubAxisOf(whole, *sub_axis) : whole);
  }
  return all;
}

spmd::Annotation SdyReader::Read(const Attribute& sharding, const Shape& shape) {
  const Mesh& mesh = MeshOf(sharding);
  spmd::Annotation annotation = {spmd::Placement::Replicated(shape.rank())};
  if (mesh.sole_device) return annotation;
  annotation.axes = mesh.axes;
  ByteReader fields = FieldsOfSharding(sharding);
  fields.Varint();
  const std::vector<Attribute> dimensions = ReadList(sharding, fields);
  Require(std::ssize(dimensions) == shape.rank(), "a sharding does not have its array's rank");
  Split used;
  for (int64_t d = 0; d < shape.rank(); ++d) {
    ByteReader dimension = FieldsOf(dimensions[d], {kDimension});
    annotation.placement.dims[d] = ReadAxes(mesh, sharding, dimension);
    used = ThenOrRefuse(used, annotation.placement.dims[d]);
    if (dimension.Byte() == 0) annotation.open_dims.push_back(d);
    if (const auto [priority, has_one] = dimension.VarintWithFlag(); has_one && priority > 0) {
      annotation.priorities.resize(shape.rank());
      annotation.priorities[d] = static_cast<int64_t>(priority);
    }
  }
  annotation.replicated = ReadAxes(mesh, sharding, fields);
  if (sharding.code() == kUnreducedSharding) {
    annotation.placement.unreduced = ReadAxes(mesh, sharding, fields);
  }
  ThenOrRefuse(ThenOrRefuse(used, annotation.replicated), annotation.placement.unreduced);
  return annotation;
}

std::optional<int64_t> SdyReader::SoleDevice(const Attribute& sharding) {
  return MeshOf(sharding).sole_device;
}

Split SdyReader::ManualAxes(const Attribute& names, const std::vector<Attribute>& shardings) {
  const auto has_axes = [&](const Attribute& sharding) { return !MeshOf(sharding).axes.empty(); };
  const auto found = std::ranges::find_if(shardings, has_axes);
  ByteReader fields = FieldsOf(names, {kManualAxes});
  Split all;
  for (const Attribute& name : ReadList(names, fields)) {
    // With no operand and no result, nothing names the mesh.
    if (found == shardings.end()) return Split::ByDevice(device_count_);
    all = ThenOrRefuse(all, MeshOf(*found).Axis(name.AsString()));
  }
  return all;
}

}  // namespace tilerun::frontend
