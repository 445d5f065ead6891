// The ops and attributes of the IR. Unless noted, each means what the StableHLO specification
// says under the same name.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilerun::ir {

enum class Opcode : uint8_t {
#define TILERUN_ELEMENTWISE(id, ...) id,
#define TILERUN_STRUCTURED(id, ...) id,
#include "base/export.h"
#include "compiler/ir/ops.inc"
};

// Attributes have VHLO's flat names. Booleans and enums are integers. None is optional: importers
// fill in defaults. `padding` is flat: low and high for the first dimension, then for the next.
#define TILERUN_ATTRIBUTES(X)                                         \
  X(kBackendConfig, "backend_config")                                 \
  X(kBaseDilations, "base_dilations")                                 \
  X(kBatchGroupCount, "batch_group_count")                            \
  X(kBlockCount, "block_count")                                       \
  X(kBroadcastDimensions, "broadcast_dimensions")                     \
  X(kCallTargetName, "call_target_name")                              \
  X(kChannelId, "channel_id")                                         \
  X(kCollapsedSliceDims, "collapsed_slice_dims")                      \
  X(kComparisonDirection, "comparison_direction")                     \
  X(kConcatDimension, "concat_dimension")                             \
  X(kDimension, "dimension")                                          \
  X(kDimensions, "dimensions")                                        \
  X(kEdgePaddingHigh, "edge_padding_high")                            \
  X(kEdgePaddingLow, "edge_padding_low")                              \
  X(kExponentBits, "exponent_bits")                                   \
  X(kFeatureGroupCount, "feature_group_count")                        \
  X(kFfiCall, "ffi_call")                                             \
  X(kFftLength, "fft_length")                                         \
  X(kFftType, "fft_type")                                             \
  X(kFusesProducts, "fuses_products")                                 \
  X(kGroupId, "group_id")                                             \
  X(kGroupSize, "group_size")                                         \
  X(kHasSideEffect, "has_side_effect")                                \
  X(kIndexVectorDim, "index_vector_dim")                              \
  X(kInputBatchDimension, "input_batch_dimension")                    \
  X(kInputBatchingDims, "input_batching_dims")                        \
  X(kInputFeatureDimension, "input_feature_dimension")                \
  X(kInputSpatialDimensions, "input_spatial_dimensions")              \
  X(kInsertedWindowDims, "inserted_window_dims")                      \
  X(kInShardings, "in_shardings")                                     \
  X(kInteriorPadding, "interior_padding")                             \
  X(kIotaDimension, "iota_dimension")                                 \
  X(kK, "k")                                                          \
  X(kKernelInputFeatureDimension, "kernel_input_feature_dimension")   \
  X(kKernelOutputFeatureDimension, "kernel_output_feature_dimension") \
  X(kKernelSpatialDimensions, "kernel_spatial_dimensions")            \
  X(kKeyCount, "key_count")                                           \
  X(kLeftSide, "left_side")                                           \
  X(kLhsBatchingDimensions, "lhs_batching_dimensions")                \
  X(kLhsContractingDimensions, "lhs_contracting_dimensions")          \
  X(kLhsDilation, "lhs_dilation")                                     \
  X(kLimitIndices, "limit_indices")                                   \
  X(kLower, "lower")                                                  \
  X(kMantissaBits, "mantissa_bits")                                   \
  X(kManualAxes, "manual_axes")                                       \
  X(kOffsetDims, "offset_dims")                                       \
  X(kOperandBatchingDims, "operand_batching_dims")                    \
  X(kOutputBatchDimension, "output_batch_dimension")                  \
  X(kOutputFeatureDimension, "output_feature_dimension")              \
  X(kOutputSpatialDimensions, "output_spatial_dimensions")            \
  X(kOutShardings, "out_shardings")                                   \
  X(kPadding, "padding")                                              \
  X(kPermutation, "permutation")                                      \
  X(kReplicaGroups, "replica_groups")                                 \
  X(kReverse, "reverse")                                              \
  X(kRhsBatchingDimensions, "rhs_batching_dimensions")                \
  X(kRhsContractingDimensions, "rhs_contracting_dimensions")          \
  X(kRhsDilation, "rhs_dilation")                                     \
  X(kScatterDimsToOperandDims, "scatter_dims_to_operand_dims")        \
  X(kScatterIndicesBatchingDims, "scatter_indices_batching_dims")     \
  X(kSharding, "sharding")                                            \
  X(kShardingRule, "sharding_rule")                                   \
  X(kSliceSizes, "slice_sizes")                                       \
  X(kSourceTargetPairs, "source_target_pairs")                        \
  X(kSplitDimension, "split_dimension")                               \
  X(kStartIndexMap, "start_index_map")                                \
  X(kStartIndices, "start_indices")                                   \
  X(kStartIndicesBatchingDims, "start_indices_batching_dims")         \
  X(kStrides, "strides")                                              \
  X(kTotalOrder, "total_order")                                       \
  X(kTransposeA, "transpose_a")                                       \
  X(kTripCount, "trip_count")                                         \
  X(kUnitDiagonal, "unit_diagonal")                                   \
  X(kUpdateWindowDims, "update_window_dims")                          \
  X(kValue, "value")                                                  \
  X(kWindowDilations, "window_dilations")                             \
  X(kWindowDimensions, "window_dimensions")                           \
  X(kWindowStrides, "window_strides")

#define TILERUN_ENUMERATOR(id, name) id,
enum class Attr : uint8_t { TILERUN_ATTRIBUTES(TILERUN_ENUMERATOR) };
#undef TILERUN_ENUMERATOR

// A compare has a direction, and `total_order` in place of StableHLO's compare_type: signedness
// follows from the element type. These enums have VHLO's numbers.
enum class Direction : uint8_t { kEq, kNe, kGe, kGt, kLe, kLt };
enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };
enum class Transpose : uint8_t { kNone = 1, kTranspose, kAdjoint };

TILERUN_API std::string_view Name(Opcode opcode);
TILERUN_API std::string_view Name(Attr attr);
TILERUN_API std::optional<Opcode> OpcodeNamed(std::string_view name);
TILERUN_API std::optional<Attr> AttrNamed(std::string_view name);

}  // namespace tilerun::ir
