tilerun_library(sharded
  SOURCES halo_module.cc shard_layout.cc sharded_tensor.cc
  DEPS tilerun_runtime)
