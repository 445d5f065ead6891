tilerun_library(cpu_profiler
  SOURCES kernel_facts.cc peaks.cc recording.cc
  DEPS tilerun_runtime hwy::hwy)
