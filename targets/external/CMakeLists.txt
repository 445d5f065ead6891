tilerun_library(external
  SOURCES list_ops.cc loader.cc take_ops.cc target.cc
  DEPS tilerun_cache tilerun_cpu)
