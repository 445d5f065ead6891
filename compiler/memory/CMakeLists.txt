tilerun_library(memory
  SOURCES assign_buffers.cc in_place.cc look_ahead.cc make_plan.cc memory_graph.cc order_reads.cc
          overlap_collectives.cc pack_arena.cc plan.cc recompute.cc reorder.cc spread_arena.cc
          timeline.cc
  DEPS tilerun_config tilerun_ffi_call_proto tilerun_ir)
