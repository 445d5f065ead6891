// The ops and attributes of the IR. Unless noted, each means what the StableHLO specification
// says under the same name.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace tilerun::ir {

// Operands and the result have the same dimensions, and each element is computed alone. Those that
// StableHLO lacks are CHLO's or JAX's functions of the same names.
#define TILERUN_ELEMENTWISE_OPS(X)                   \
  X(kAbs, "abs")                                     \
  X(kAcos, "acos")                                   \
  X(kAcosh, "acosh")                                 \
  X(kAdd, "add")                                     \
  X(kAnd, "and")                                     \
  X(kAsin, "asin")                                   \
  X(kAsinh, "asinh")                                 \
  X(kAtan, "atan")                                   \
  X(kAtan2, "atan2")                                 \
  X(kAtanh, "atanh")                                 \
  X(kBesselI0e, "bessel_i0e")                        \
  X(kBesselI1e, "bessel_i1e")                        \
  X(kCbrt, "cbrt")                                   \
  X(kCeil, "ceil")                                   \
  X(kCompare, "compare")                             \
  X(kComplex, "complex")                             \
  X(kConvert, "convert")                             \
  X(kCosh, "cosh")                                   \
  X(kCosine, "cosine")                               \
  X(kCountLeadingZeros, "count_leading_zeros")       \
  X(kDigamma, "digamma")                             \
  X(kDivide, "divide")                               \
  X(kErf, "erf")                                     \
  X(kErfc, "erfc")                                   \
  X(kErfInv, "erf_inv")                              \
  X(kExp2, "exp2")                                   \
  X(kExponential, "exponential")                     \
  X(kExponentialMinusOne, "exponential_minus_one")   \
  X(kFloor, "floor")                                 \
  X(kFma, "fma")                                     \
  X(kImag, "imag")                                   \
  X(kIsFinite, "is_finite")                          \
  X(kLgamma, "lgamma")                               \
  X(kLog, "log")                                     \
  X(kLog2, "log2")                                   \
  X(kLogistic, "logistic")                           \
  X(kLogPlusOne, "log_plus_one")                     \
  X(kMaximum, "maximum")                             \
  X(kMinimum, "minimum")                             \
  X(kMultiply, "multiply")                           \
  X(kNegate, "negate")                               \
  X(kNot, "not")                                     \
  X(kOr, "or")                                       \
  X(kPopcnt, "popcnt")                               \
  X(kPower, "power")                                 \
  X(kReal, "real")                                   \
  X(kReducePrecision, "reduce_precision")            \
  X(kRemainder, "remainder")                         \
  X(kRoundNearestAfz, "round_nearest_afz")           \
  X(kRoundNearestEven, "round_nearest_even")         \
  X(kRsqrt, "rsqrt")                                 \
  X(kSelect, "select")                               \
  X(kShiftLeft, "shift_left")                        \
  X(kShiftRightArithmetic, "shift_right_arithmetic") \
  X(kShiftRightLogical, "shift_right_logical")       \
  X(kSign, "sign")                                   \
  X(kSine, "sine")                                   \
  X(kSinh, "sinh")                                   \
  X(kSqrt, "sqrt")                                   \
  X(kSubtract, "subtract")                           \
  X(kTan, "tan")                                     \
  X(kTanh, "tanh")                                   \
  X(kXor, "xor")

// Where these differ from StableHLO:
//   while       Operands are the carries, then values that both regions only read. Both regions
//               (condition, body) take them all; the body returns the carries.
//               It has trip_count if that is known.
//   case        Operands are an s32 index, then values that every branch takes as arguments.
//   sort        Always stable. If key_count is 0 the region compares; else there is no region, and
//               the first key_count operands are the keys.
//   custom_call Has call_target_name, backend_config and has_side_effect. A call through the XLA
//               FFI also has ffi_call, a serialized proto::FfiCall.
//   top_k       chlo.top_k, along the last dimension, with attribute k.
//   scan        Operands x, init. Element i along `dimension` is the region folded over init and
//               x[0..i], or over init and x[i..] from the far end if `reverse` is set.
//   fusion      Its region, run on its operands, as one kernel. If it has block_count, the
//               region holds fusions, which take turns on that many blocks of rows.
//   dot_general One that a library runs may have a permutation, which transposes its result.
//   reduce      A sum that stands for a dot_general has fuses_products. The multiply that gives
//               its operand then need not round.
//   undefined   An array whose contents nobody reads before they are overwritten.
#define TILERUN_OTHER_OPS(X)                      \
  X(kAfterAll, "after_all")                       \
  X(kBitcastConvert, "bitcast_convert")           \
  X(kBroadcastInDim, "broadcast_in_dim")          \
  X(kCase, "case")                                \
  X(kCholesky, "cholesky")                        \
  X(kConcatenate, "concatenate")                  \
  X(kConstant, "constant")                        \
  X(kConvolution, "convolution")                  \
  X(kCustomCall, "custom_call")                   \
  X(kDotGeneral, "dot_general")                   \
  X(kDynamicSlice, "dynamic_slice")               \
  X(kDynamicUpdateSlice, "dynamic_update_slice")  \
  X(kFft, "fft")                                  \
  X(kFusion, "fusion")                            \
  X(kGather, "gather")                            \
  X(kIota, "iota")                                \
  X(kOptimizationBarrier, "optimization_barrier") \
  X(kPad, "pad")                                  \
  X(kReduce, "reduce")                            \
  X(kReduceWindow, "reduce_window")               \
  X(kReshape, "reshape")                          \
  X(kReverse, "reverse")                          \
  X(kScan, "scan")                                \
  X(kScatter, "scatter")                          \
  X(kSelectAndScatter, "select_and_scatter")      \
  X(kSlice, "slice")                              \
  X(kSort, "sort")                                \
  X(kTopK, "top_k")                               \
  X(kTranspose, "transpose")                      \
  X(kTriangularSolve, "triangular_solve")         \
  X(kUndefined, "undefined")                      \
  X(kWhile, "while")

// Ops that involve other devices. Devices are numbered replica * partition_count + partition.
// `replica_groups` is flat: every group has `group_size` of these numbers, and each device is in
// exactly one. Those that take several operands give a result for each.
//   all_gather            Concatenates along `dimension`, in the group's order.
//   all_reduce            Its region combines two scalars, in the group's order.
//   all_to_all            Has split_dimension and concat_dimension.
//   collective_broadcast  Gives each group its first member's operands.
//   collective_permute    `source_target_pairs` is flat. A device that is no target gets zeros.
//   device_id             This device's number, as a u32.
//   ragged_all_to_all     XLA's custom call of that name, with its six operands.
//   recv, send            One array from or to the device that `source_target_pairs` names, matched
//                         by channel_id. Both take a token last and return one last.
//   reduce_scatter        An all_reduce, of which each member keeps its part along `dimension`.
#define TILERUN_COLLECTIVE_OPS(X)                 \
  X(kAllGather, "all_gather")                     \
  X(kAllReduce, "all_reduce")                     \
  X(kAllToAll, "all_to_all")                      \
  X(kCollectiveBroadcast, "collective_broadcast") \
  X(kCollectivePermute, "collective_permute")     \
  X(kDeviceId, "device_id")                       \
  X(kRaggedAllToAll, "ragged_all_to_all")         \
  X(kRecv, "recv")                                \
  X(kReduceScatter, "reduce_scatter")             \
  X(kSend, "send")

// Shardy's ops of the same names, which only importers make and compiler/spmd removes. Shardings
// are attributes in text form.
#define TILERUN_SHARDING_OPS(X)                 \
  X(kManualComputation, "manual_computation")   \
  X(kShardingConstraint, "sharding_constraint") \
  X(kShardingGroup, "sharding_group")

#define TILERUN_OPS(X) \
  TILERUN_ELEMENTWISE_OPS(X) TILERUN_OTHER_OPS(X) TILERUN_COLLECTIVE_OPS(X) TILERUN_SHARDING_OPS(X)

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
enum class Opcode : uint8_t { TILERUN_OPS(TILERUN_ENUMERATOR) };
enum class Attr : uint8_t { TILERUN_ATTRIBUTES(TILERUN_ENUMERATOR) };
#undef TILERUN_ENUMERATOR

// A compare has a direction, and `total_order` in place of StableHLO's compare_type: signedness
// follows from the element type. These enums have VHLO's numbers.
enum class Direction : uint8_t { kEq, kNe, kGe, kGt, kLe, kLt };
enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };
enum class Transpose : uint8_t { kNone = 1, kTranspose, kAdjoint };

std::string_view Name(Opcode opcode);
std::string_view Name(Attr attr);
std::optional<Opcode> OpcodeNamed(std::string_view name);
std::optional<Attr> AttrNamed(std::string_view name);

constexpr bool IsElementwise(Opcode opcode) { return opcode <= Opcode::kXor; }
constexpr bool IsCollective(Opcode opcode) {
  return opcode >= Opcode::kAllGather && opcode <= Opcode::kSend;
}

}  // namespace tilerun::ir
