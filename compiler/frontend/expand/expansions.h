// The rewrites that both front ends share, by file. They check what they rely on,
// leave the rest to the verifier, and throw a Refusal. Enums have the numbers that VHLO and HLO
// agree on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/frontend/expand/devices.h"
#include "compiler/frontend/expand/refusal.h"
#include "compiler/ir/builder.h"
#include "compiler/spmd/annotation.h"

namespace tilerun::frontend {

// devices.cc
void CheckDeviceCounts(const Devices& devices);
void ReplicateUnlessFree(const std::vector<bool>& may_choose, std::vector<std::string>& shardings);

// elementwise.cc
ir::Value* Clamp(ir::Builder& builder, ir::Value* low, ir::Value* x, ir::Value* high);

// batch_norm.cc
struct BatchNormOptions {
  int64_t feature_index = 0;
  Literal epsilon;
};
ir::Values BatchNormGrad(ir::Builder& builder, const ir::Values& operands,
                         const BatchNormOptions& options);
ir::Values BatchNormInference(ir::Builder& builder, const ir::Values& operands,
                              const BatchNormOptions& options);
ir::Values BatchNormTraining(ir::Builder& builder, const ir::Values& operands,
                             const BatchNormOptions& options);

// collectives.cc

// What the numbers in an op's groups stand for.
enum class Numbering : uint8_t {
  kReplicas,       // Each partition has groups of its own.
  kPartitions,     // Each replica has groups of its own.
  kWholeReplicas,  // A replica with all its partitions.
  kDevices,
};

// How many such numbers there are.
int64_t NumberCount(Numbering numbering, const Devices& devices);

// An op that has no use_global_device_ids passes none.
Numbering NumberingOf(int64_t channel_id, std::optional<bool> use_global_device_ids);

// Sets replica_groups and group_size from rows of `row_size` numbers, and returns the latter. No
// numbers stand for one group of all.
int64_t SetGroups(Dims numbers, int64_t row_size, Numbering numbering, const Devices& devices,
                  ir::Attributes& attributes);
Dims DevicePairs(const Dims& numbers, Numbering numbering, const Devices& devices);
ir::Value* Permute(ir::Builder& builder, ir::Value* x, Dims pairs, const Devices& devices);
ir::Value* PartitionId(ir::Builder& builder, const Devices& devices);
ir::Value* ReplicaId(ir::Builder& builder, const Devices& devices);

// custom_calls.cc
bool OnlyPlacesItsOperands(std::string_view target);
void RefuseForeignTarget(const std::string& target, bool calls_computation);

// The exact answer, which meets any recall target. The operands are arrays, then initial values.
// `dimension` must be one of the first's.
ir::Values ApproxTopK(ir::Builder& builder, const ir::Values& operands, int64_t dimension,
                      int64_t k, ir::Block comparator);

// products.cc

// The kernel that gives a convolution the effect of its window_reversal.
ir::Value* ReverseWindows(ir::Builder& builder, ir::Value* kernel, const Dims& spatial,
                          const Dims& is_reversed);

// random.cc

// rng_bit_generator: returns the new state and the bits.
ir::Values RandomBits(ir::Builder& builder, int64_t algorithm, ir::Value* state,
                      const std::vector<Shape>& results);
ir::Value* RandomSample(ir::Builder& builder, int64_t distribution, ir::Value* first,
                        ir::Value* second, const Shape& shape);

// map.cc
ir::Value* Map(ir::Builder& builder, const ir::Block& region, const ir::Values& inputs,
               const Shape& result);

// shardings.cc
Dims UnspecifiedDims(std::string_view backend_config);  // Those that it leaves open.
ir::Value* Constrain(ir::Builder& builder, ir::Value* x, const spmd::Annotation& annotation,
                     int64_t partition_count);
void AddToGroup(ir::Builder& builder, ir::Value* x, int64_t group);

// SPMDFullToShardShape if it `enters` a manual region, else SPMDShardToFullShape.
ir::Value* CreateBorder(ir::Builder& builder, ir::Value* x, const Shape& result,
                        const spmd::Annotation& outer_side, bool enters, int64_t partition_count);

}  // namespace tilerun::frontend
