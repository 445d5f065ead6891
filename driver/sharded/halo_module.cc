#include "driver/sharded/halo_module.h"

#include "base/status.h"
#include "compiler/spmd/annotation.h"
#include "compiler/spmd/shard_builder.h"

namespace tilerun {
namespace {

using ir::Value;
using spmd::ShardBuilder;

// Fills both halos of one dimension. Its borders span the halos of the other dimensions, so doing
// these in turn fills the corners too.
class DimensionExchange {
 public:
  DimensionExchange(ShardBuilder& builder, const spmd::Placement& placement, int64_t dim,
                    const ShardLayout::Cut& cut)
      : builder_(builder),
        groups_{placement.dims[dim], Without(placement.Used(), placement.dims[dim])},
        dim_(dim),
        cut_(cut) {}

  Value* Apply(Value* shard) {
    if (groups_.along.is_whole() && !cut_.periodic) return shard;
    const int64_t low = cut_.low_halo;
    Value* from_below = Fetch(shard, AfterOwnSize(0), low, 1);
    Value* from_above = Fetch(shard, builder_.Index(low), cut_.high_halo, -1);
    shard = Store(shard, from_below, builder_.Index(0), 0);
    return Store(shard, from_above, AfterOwnSize(low), groups_.along.count() - 1);
  }

 private:
  Value* AfterOwnSize(int64_t offset) {
    Dims positions = cut_.sizes;
    for (int64_t& position : positions) position += offset;
    return builder_.ByPart(groups_.along, positions);
  }

  // What arrives when each part sends its `border` to the one `step` further on.
  Value* Fetch(Value* shard, Value* border, int64_t width, int64_t step) {
    if (width == 0) return nullptr;
    Value* sent = builder_.DynamicSliceInDim(shard, dim_, border, width);
    const int64_t count = groups_.along.count();
    if (count == 1) return sent;
    Dims pairs;
    for (int64_t part = 0; part < count; ++part) {
      const int64_t target = (part + step + count) % count;
      if (cut_.periodic || target == part + step) pairs.insert(pairs.end(), {part, target});
    }
    return builder_.Permute(sent, pairs, groups_);
  }

  // The `outermost` part has no neighbour on that side, unless the dimension is periodic.
  Value* Store(Value* shard, Value* values, Value* halo, int64_t outermost) {
    if (values == nullptr) return shard;
    if (!cut_.periodic) {
      Value* part = builder_.Offset(groups_.along, 1);
      Value* kept = builder_.DynamicSliceInDim(shard, dim_, halo, values->shape.dims[dim_]);
      values = builder_.Select(
          builder_.Compare(ir::Direction::kEq, part, builder_.Index(outermost)), kept, values);
    }
    return builder_.DynamicUpdateSlice(shard, values,
                                       builder_.StartsInDim(shard->shape.rank(), dim_, halo));
  }

  ShardBuilder& builder_;
  const ShardBuilder::Groups groups_;
  const int64_t dim_;
  const ShardLayout::Cut& cut_;
};

}  // namespace

absl::StatusOr<ir::Module> HaloModule(const ShardLayout& layout) {
  TILERUN_ASSIGN_OR_RETURN(
      const spmd::Annotation annotation,
      spmd::Annotation::Of(layout.sharding(), layout.shape(), layout.device_count()));
  ir::Module module = {.name = "update_halo",
                       .donations = {{.donated = true, .result = 0}},
                       .parameter_memory_kinds = {""},
                       .result_memory_kinds = {""},
                       .replica_count = static_cast<int>(layout.device_count())};
  ShardBuilder builder(module.main,
                       {.partition_count = layout.device_count(), .index_type = ElementType::kS64});
  Value* shard = module.main.AddArgument(layout.shard_shape());
  for (int64_t dim = 0; const ShardLayout::Cut& cut : layout.cuts()) {
    shard = DimensionExchange(builder, annotation.placement, dim++, cut).Apply(shard);
  }
  module.main.results = {shard};
  return module;
}

}  // namespace tilerun
