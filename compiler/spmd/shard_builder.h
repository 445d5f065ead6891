#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "compiler/ir/builder.h"
#include "compiler/spmd/placement.h"

namespace tilerun::spmd {

// The devices, as one block of the program sees them.
struct DeviceScope {
  int64_t partition_count = 1;
  int64_t replica_count = 1;
  Split manual;  // Of the manual computations around the block. No data may cross it.
  ElementType index_type = ElementType::kS32;  // Holds any position in any array.
  bool quiets_padding = false;                 // Whether arithmetic on it must raise no exception.

  // Tells apart the devices that have the same data, if `used` is all that splits it.
  Split ReplicasOf(const Split& used) const {
    return Without(Split::ByDevice(partition_count), Then(manual, used));
  }
};

// An array of the original program, and the value that holds each device's shard of it.
struct Sharded {
  ir::Value* local = nullptr;
  Shape shape;
  Placement placement;
};

// Builds the ops that depend on which device runs them, and the collectives.
class ShardBuilder : public ir::Builder {
 public:
  // Groups with a member for each part of `along`, in order, which agree in their part of `kept`.
  struct Groups {
    Split along;
    Split kept;
  };

  ShardBuilder(ir::Block& block, DeviceScope scope, ir::Location location = nullptr)
      : Builder(block, std::move(location)), scope_(std::move(scope)) {}

  const DeviceScope& scope() const { return scope_; }

  // Scalars of the index type.
  ir::Value* Index(int64_t value) { return IntegerSplat({scope_.index_type, {}}, value); }
  ir::Value* ByPart(const Split& split, const Dims& values);
  ir::Value* Offset(const Split& split, int64_t shard_size);  // Where this device's shard starts.

  // `x` where the scalar or array `condition` holds, and the scalar `fill` elsewhere.
  ir::Value* KeepWhere(ir::Value* condition, ir::Value* x, ir::Value* fill);
  ir::Value* KeepInFirstPart(const Split& split, ir::Value* x, ir::Value* fill);

  ir::Value* Both(ir::Value* condition_or_null, ir::Value* other);

  // Counts from the scalar `first` along one dimension.
  ir::Value* Positions(const Dims& dims, int64_t dim, ir::Value* first);
  ir::Value* IsWithin(ir::Value* positions, int64_t start, int64_t limit);
  ir::Value* Clamp(ir::Value* positions, int64_t least, int64_t most);

  // The shard, with `fill` in the padding of one dimension.
  ir::Value* FillPadding(const Sharded& x, int64_t dim, ir::Value* fill);

  // The new elements hold anything.
  ir::Value* PadInDim(ir::Value* x, int64_t dim, int64_t low, int64_t high);
  ir::Value* Resize(ir::Value* x, int64_t dim, int64_t size);

  ir::Value* DynamicSlice(ir::Value* x, const ir::Values& starts, Dims sizes);
  ir::Value* DynamicSliceInDim(ir::Value* x, int64_t dim, ir::Value* start, int64_t size);
  ir::Values StartsInDim(int64_t rank, int64_t dim, ir::Value* start);

  ir::Value* AllGather(ir::Value* x, int64_t dim, const Groups& groups);
  ir::Value* AllReduce(ir::Value* x, ir::Opcode combiner, const Groups& groups);
  ir::Value* ReduceScatter(ir::Value* x, int64_t dim, ir::Opcode combiner, const Groups& groups);
  ir::Value* AllToAll(ir::Value* x, int64_t split_dim, int64_t concat_dim, const Groups& groups);
  ir::Value* BroadcastFromFirst(ir::Value* x, const Groups& groups);

  // `pairs` is flat, and names a source's part and then its target's.
  ir::Value* Permute(ir::Value* x, const Dims& pairs, const Groups& groups);

 private:
  Dims Members(const Groups& groups) const;
  ir::Value* Collective(ir::Opcode opcode, ir::Value* x, Shape result, const Groups& groups,
                        ir::Attributes attributes = {});

  DeviceScope scope_;
  ir::Value* device_id_ = nullptr;
};

}  // namespace tilerun::spmd
