tilerun_library(codegen
  SOURCES backend.cc byte_floats.cc code_generator.cc conversions.cc kernel_emitter.cc lane_folds.cc
          lane_index.cc lanes.cc loaded_code.cc loop_emitter.cc loop_plan.cc routine_emitter.cc
          running_fold.cc scalar_emitter.cc scatter_store.cc vector_math.cc widen_vectors.cc
          math/arcs.cc math/bessel.cc math/calls.cc math/error_functions.cc math/exponentials.cc
          math/gamma.cc math/logarithms.cc math/periodic.cc math/polynomials.cc math/powers.cc
          math/real.cc math/series.cc
  DEPS tilerun_eval tilerun_vectorizer
  PRECOMPILE <llvm/IR/IRBuilder.h> <llvm/IR/Module.h>)
target_link_libraries(tilerun_codegen PRIVATE tilerun::llvm)
