tilerun_library(kernel
  SOURCES can_lower.cc cost_model.cc element_builder.cc graph_builder.cc index.cc index_maps.cc
          kernel.cc lower.cc nest_builder.cc printer.cc reshape_loops.cc routine.cc rows.cc
          scalar_op.cc tile_search.cc tiling.cc
  DEPS tilerun_ir)
# GCC takes the unused part of an absl::InlinedVector for a mistake.
target_compile_options(tilerun_kernel PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
