tilerun_library(loops
  SOURCES can_lower.cc complex_combiners.cc element_builder.cc graph_builder.cc index.cc index_maps.cc kernel.cc lower.cc
          nest_builder.cc reshape_loops.cc rows.cc scalar_op.cc scatter_plan.cc
  DEPS tilerun_ir)
# GCC takes the unused part of an absl::InlinedVector for a mistake.
target_compile_options(tilerun_loops PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
