tilerun_library(expand
  SOURCES batch_norm.cc captures.cc collectives.cc custom_calls.cc devices.cc elementwise.cc map.cc
          products.cc random.cc shardings.cc
  DEPS tilerun_ir tilerun_sharding)
