#include "compiler/frontend/mlir/op_table.h"

#include <string>

#include "absl/container/flat_hash_map.h"
#include "compiler/frontend/mlir/converters.h"

namespace tilerun::frontend {
namespace {

struct Row {
  std::string_view name;
  Converter convert;
  std::string_view properties;  // In alphabetical order, as the bytecode stores them.
};

// VHLO never changes a version of an op, so neither do these rows. Elementwise ops are listed only
// if they need more than ConvertDirectly or have attributes that matter.
constexpr Row kVhloOps[] = {
    {"after_all_v1", ConvertDirectly},
    {"all_gather_v1", ConvertCollective,
     "all_gather_dim channel_id replica_groups use_global_device_ids"},
    {"all_gather_v2", ConvertCollective,
     "all_gather_dim channel_id replica_groups use_global_device_ids"},
    {"all_reduce_v1", ConvertCollective, "channel_id replica_groups use_global_device_ids"},
    {"all_reduce_v2", ConvertCollective, "channel_id replica_groups use_global_device_ids"},
    {"all_to_all_v1", ConvertCollective,
     "channel_id concat_dimension replica_groups split_count split_dimension"},
    {"all_to_all_v2", ConvertCollective,
     "channel_id concat_dimension replica_groups split_count split_dimension"},
    {"async_done_v1", ConvertIdentity},
    {"async_start_v1", ConvertInlineRegion},
    {"batch_norm_grad_v1", ConvertBatchNormGrad, "epsilon feature_index"},
    {"batch_norm_inference_v1", ConvertBatchNormInference, "epsilon feature_index"},
    {"batch_norm_training_v1", ConvertBatchNormTraining, "epsilon feature_index"},
    {"bitcast_convert_v1", ConvertDirectly},
    {"broadcast_in_dim_v1", ConvertDirectly, "broadcast_dimensions"},
    {"broadcast_v1", ConvertBroadcast, "broadcast_sizes"},
    {"call_v1", ConvertCall, "callee"},
    {"case_v1", ConvertCase},
    {"cholesky_v1", ConvertDirectly, "lower"},
    {"clamp_v1", ConvertClamp},
    {"collective_broadcast_v1", ConvertCollective, "channel_id replica_groups"},
    {"collective_broadcast_v2", ConvertCollectiveBroadcast,
     "channel_id has_dynamic_root replica_groups"},
    {"collective_permute_v1", ConvertCollectivePermute, "channel_id source_target_pairs"},
    {"collective_reduce_v1", ConvertCollectiveReduce,
     "channel_id has_dynamic_root replica_groups use_global_device_ids"},
    {"compare_v1", ConvertCompare, "compare_type comparison_direction"},
    {"composite_v1", ConvertComposite, "composite_attributes decomposition name version"},
    {"composite_v2", ConvertComposite, "composite_attributes decomposition name version"},
    {"concatenate_v1", ConvertDirectly, "dimension"},
    {"constant_v1", ConvertConstant, "value"},
    {"convolution_v1", ConvertConvolution,
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions padding precision_config rhs_dilation window_reversal "
     "window_strides"},
    {"create_token_v1", ConvertCreateToken},
    {"custom_call_v1", ConvertCustomCall,
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts"},
    {"custom_call_v2", ConvertCustomCall,
     "api_version backend_config call_target_name called_computations has_side_effect "
     "operand_layouts output_operand_aliases result_layouts result_tilings"},
    {"dot_general_v1", ConvertDirectly,
     "lhs_batching_dimensions lhs_contracting_dimensions precision_config rhs_batching_dimensions "
     "rhs_contracting_dimensions"},
    {"dot_general_v2", ConvertDirectly,
     "accumulation_type allow_imprecise_accumulation lhs_batching_dimensions lhs_component_count "
     "lhs_contracting_dimensions lhs_precision_type num_primitive_operations precision_config "
     "rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions rhs_precision_type"},
    {"dot_general_v3", ConvertScaledDot,
     "accumulation_type allow_imprecise_accumulation block_scaling_config lhs_batching_dimensions "
     "lhs_component_count lhs_contracting_dimensions lhs_precision_type num_primitive_operations "
     "precision_config rhs_batching_dimensions rhs_component_count rhs_contracting_dimensions "
     "rhs_precision_type sparsity_config"},
    {"dot_v1", ConvertDot, "precision_config"},
    {"dynamic_broadcast_in_dim_v1", ConvertDynamicBroadcast,
     "broadcast_dimensions known_expanding_dimensions known_nonexpanding_dimensions"},
    {"dynamic_conv_v1", ConvertConvolution,
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions padding precision_config rhs_dilation window_reversal "
     "window_strides"},
    {"dynamic_conv_v2", ConvertConvolution,
     "batch_group_count feature_group_count input_batch_dimension input_feature_dimension "
     "input_spatial_dimensions kernel_input_feature_dimension kernel_output_feature_dimension "
     "kernel_spatial_dimensions lhs_dilation output_batch_dimension output_feature_dimension "
     "output_spatial_dimensions precision_config rhs_dilation window_reversal window_strides"},
    {"dynamic_gather_v1", ConvertGather,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims start_index_map"},
    {"dynamic_gather_v2", ConvertGather,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
     "start_index_map start_indices_batching_dims"},
    {"dynamic_iota_v1", ConvertDynamicIota, "iota_dimension"},
    {"dynamic_pad_v1", ConvertDynamicPad},
    {"dynamic_reshape_v1", ConvertDynamicReshape},
    {"dynamic_slice_v1", ConvertDirectly, "slice_sizes"},
    {"dynamic_update_slice_v1", ConvertDirectly},
    {"einsum_v1", ConvertEinsum, "einsum_config"},
    {"exp2_v1", ConvertWithAccuracy, "result_accuracy"},
    {"fft_v1", ConvertDirectly, "fft_length fft_type"},
    {"func_v1", nullptr, "arg_attrs function_type res_attrs sym_name sym_visibility"},
    {"gather_v1", ConvertGather,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims slice_sizes "
     "start_index_map"},
    {"gather_v2", ConvertGather,
     "collapsed_slice_dims index_vector_dim indices_are_sorted offset_dims operand_batching_dims "
     "slice_sizes start_index_map start_indices_batching_dims"},
    {"get_dimension_size_v1", ConvertGetDimensionSize, "dimension"},
    {"get_tuple_element_v1", ConvertGetTupleElement, "index"},
    {"if_v1", ConvertIf},
    {"iota_v1", ConvertDirectly, "iota_dimension"},
    {"log2_v1", ConvertWithAccuracy, "result_accuracy"},
    {"map_v1", ConvertMap, "dimensions"},
    {"optimization_barrier_v1", ConvertDirectly},
    {"pad_v1", ConvertDirectly, "edge_padding_high edge_padding_low interior_padding"},
    {"partition_id_v1", ConvertPartitionId},
    {"real_dynamic_slice_v1", ConvertRealDynamicSlice},
    {"recv_v2", ConvertSendOrRecv, "channel_id channel_type is_host_transfer source_target_pairs"},
    {"reduce_precision_v1", ConvertDirectly, "exponent_bits mantissa_bits"},
    {"reduce_scatter_v1", ConvertCollective,
     "channel_id replica_groups scatter_dimension use_global_device_ids"},
    {"reduce_v1", ConvertReduction, "dimensions"},
    {"reduce_window_v1", ConvertReduction,
     "base_dilations padding window_dilations window_dimensions window_strides"},
    {"replica_id_v1", ConvertReplicaId},
    {"reshape_v1", ConvertDirectly},
    {"return_v1", nullptr},
    {"reverse_v1", ConvertDirectly, "dimensions"},
    {"rng_bit_generator_v1", ConvertRngBitGenerator, "rng_algorithm"},
    {"rng_v1", ConvertRng, "rng_distribution"},
    {"scatter_v1", ConvertScatter,
     "index_vector_dim indices_are_sorted inserted_window_dims scatter_dims_to_operand_dims "
     "unique_indices update_window_dims"},
    {"scatter_v2", ConvertScatter,
     "index_vector_dim indices_are_sorted input_batching_dims inserted_window_dims "
     "scatter_dims_to_operand_dims scatter_indices_batching_dims unique_indices "
     "update_window_dims"},
    {"select_and_scatter_v1", ConvertSelectAndScatter, "padding window_dimensions window_strides"},
    {"select_v1", ConvertSelect},
    {"send_v2", ConvertSendOrRecv, "channel_id channel_type is_host_transfer source_target_pairs"},
    {"slice_v1", ConvertDirectly, "limit_indices start_indices strides"},
    {"sort_v1", ConvertSort, "dimension is_stable"},
    {"torch_index_select_v1", ConvertTorchIndexSelect, "batch_dims dim"},
    {"transpose_v1", ConvertDirectly, "permutation"},
    {"triangular_solve_v1", ConvertDirectly, "left_side lower transpose_a unit_diagonal"},
    {"tuple_v1", ConvertIdentity},
    {"unary_einsum_v1", ConvertEinsum, "einsum_config"},
    {"while_v1", ConvertWhile},
};

OpInfo MakeInfo(const Row& row) {
  OpInfo info{row.convert, ir::OpcodeNamed(WithoutVersion(row.name))};
  for (std::string_view rest = row.properties; !rest.empty();) {
    const std::string_view name = rest.substr(0, rest.find(' '));
    info.properties.push_back({name, ir::AttrNamed(name)});
    rest.remove_prefix(std::min(name.size() + 1, rest.size()));
  }
  return info;
}

absl::flat_hash_map<std::string, OpInfo> MakeVhloTable() {
  absl::flat_hash_map<std::string, OpInfo> table;
  for (const Row& row : kVhloOps) table.emplace(std::string(row.name), MakeInfo(row));
  for (const ir::OpFacts& facts : ir::AllOpFacts()) {
    if (!facts.elementwise) continue;
    const ir::Opcode opcode = facts.opcode;
    const std::string name(ir::Name(opcode));
    if (table.try_emplace(name + "_v1", OpInfo{ConvertDirectly, opcode}).second) {
      table.try_emplace(name + "_v2", OpInfo{ConvertWithAccuracy, opcode, {{"result_accuracy"}}});
    }
  }
  return table;
}

// Shardy's other ops leave their operand's value as it is, and only say how to move it.
const OpInfo* FindShardyInfo(std::string_view name) {
  static const OpInfo kIdentity{ConvertIdentity};
  static const auto& table = *new absl::flat_hash_map<std::string_view, OpInfo>{
      {"manual_computation",
       MakeInfo({"", ConvertManualComputation, "in_shardings manual_axes out_shardings"})},
      {"mesh", MakeInfo({"", nullptr, "mesh sym_name"})},
      {"named_computation", {ConvertInlineRegion}},
      {"reshard", MakeInfo({"", ConvertShardingConstraint, "sharding"})},
      {"sharding_constraint", MakeInfo({"", ConvertShardingConstraint, "sharding"})},
      {"sharding_group", MakeInfo({"", ConvertShardingGroup, "group_id"})}};
  const auto found = table.find(name);
  return found == table.end() ? &kIdentity : &found->second;
}

}  // namespace

const OpInfo* FindOpInfo(const Bytecode::OpName& name) {
  static const auto& vhlo = *new auto(MakeVhloTable());
  static const OpInfo kCast{ConvertIdentity};
  if (name.dialect == "sdy") return FindShardyInfo(name.name);
  if (name.dialect == "builtin" && name.name == "unrealized_conversion_cast") return &kCast;
  if (name.dialect != "vhlo") return nullptr;
  const auto found = vhlo.find(absl::string_view(name.name.data(), name.name.size()));
  return found == vhlo.end() ? nullptr : &found->second;
}

std::string_view WithoutVersion(std::string_view name) { return name.substr(0, name.rfind("_v")); }

}  // namespace tilerun::frontend
