#include "compiler/spmd/placement.h"

#include <utility>

#include "base/arithmetic.h"

namespace tilerun::spmd {

Split Placement::Used() const {
  Split used;
  for (const Split& split : dims) used = Then(used, split);
  return Then(used, unreduced);
}

Shape Placement::ShardShape(Shape shape) const {
  for (size_t d = 0; d < dims.size(); ++d) shape.dims[d] = CeilDiv(shape.dims[d], dims[d].count());
  return shape;
}

Sharding Placement::ToSharding(int64_t device_count) const {
  const Split used = Used();
  const Split replicas = Without(Split::ByDevice(device_count), used);
  const Split places = Then(used, replicas);
  Dims devices(device_count);
  for (int64_t device = 0; device < device_count; ++device) devices[places.part(device)] = device;
  Dims counts;
  for (const Split& split : dims) counts.push_back(split.count());
  return Sharding::Tiled(std::move(counts), std::move(devices),
                         {{Sharding::Kind::kUnreduced, unreduced.count()},
                          {Sharding::Kind::kReplicated, replicas.count()}})
      .value();
}

}  // namespace tilerun::spmd
