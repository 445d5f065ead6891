tilerun_library(runtime
  SOURCES blocks_thunk.cc buffer_plan.cc build_thunks.cc check_races.cc collective_thunks.cc
          compute_thunks.cc estimate.cc
          control_thunks.cc device_constants.cc effectful_run.cc element_parts.cc executable.cc
          failure_log.cc feed_thunks.cc host_functions.cc host_transfer_thunks.cc
          launch_together.cc launcher.cc loaded_program.cc mirror.cc op_tally.cc
          plan_collective.cc profile.cc program_effects.cc run.cc run_context.cc
          run_observer.cc sequence_thunk.cc thunk.cc thunk_graph.cc thunk_order.cc
  DEPS tilerun_collectives tilerun_executor tilerun_program_proto tilerun_ir tilerun_eval
       tilerun_feeds tilerun_mlir tilerun_spmd)

# It includes the evaluator's loops.
set_source_files_properties(plan_collective.cc PROPERTIES
  COMPILE_OPTIONS -fopenmp-simd SKIP_PRECOMPILE_HEADERS ON)
