tilerun_library(codegen
  SOURCES backend.cc code_generator.cc conversions.cc exponentials.cc kernel_emitter.cc
          lane_folds.cc lane_index.cc lanes.cc libm_calls.cc loaded_code.cc loop_emitter.cc
          loop_plan.cc periodic_functions.cc routine_emitter.cc running_fold.cc scalar_emitter.cc
          widen_vectors.cc
  DEPS tilerun_plan)
target_link_libraries(tilerun_codegen PRIVATE tilerun::llvm)
