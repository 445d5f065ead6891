tilerun_library(plan
  SOURCES assign_buffers.cc engines.cc in_place.cc make_plan.cc overlap_collectives.cc
          pack_arena.cc plan.cc step_chooser.cc timeline.cc
  DEPS tilerun_eval tilerun_ffi_call_proto tilerun_kernel tilerun_options_proto)
