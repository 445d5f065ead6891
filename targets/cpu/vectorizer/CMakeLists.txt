tilerun_library(vectorizer
  SOURCES cost_model.cc lane_search.cc printer.cc routine.cc vectorize.cc
  DEPS tilerun_cpu_machine tilerun_loops tilerun_memory)
# GCC takes the unused part of an absl::InlinedVector for a mistake.
target_compile_options(tilerun_vectorizer PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
