tilerun_proto(op_sharding_proto op_sharding.proto)

# What importers need too.
tilerun_library(sharding
  SOURCES annotation.cc placement.cc sharding.cc sharding_proto.cc sharding_text.cc split.cc
  DEPS tilerun_base tilerun_op_sharding_proto)

tilerun_library(spmd
  SOURCES block_partitioner.cc constant_indices.cc copy_constants.cc
          custom_partitioning.cc factors.cc feed_turns.cc halo.cc merge_pads.cc
          indexing.cc op_factors.cc partition.cc propagate.cc ragged.cc reshard.cc reshard_plan.cc
          shard_builder.cc shard_indexing.cc shard_movement.cc shard_reductions.cc shard_windows.cc
          sharded_op.cc sharding_graph.cc strategy.cc windowed_einsum.cc
  DEPS tilerun_config tilerun_passes tilerun_sharding tilerun_sharding_rule_proto)

# GCC takes the unused part of an absl::InlinedVector for a mistake.
target_compile_options(tilerun_sharding PUBLIC $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
