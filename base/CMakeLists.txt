tilerun_library(base
  SOURCES aligned_bytes.cc cgroups.cc element_type.cc literal.cc log.cc packing.cc perf_map.cc
          scratch.cc shape.cc status.cc strided_copy.cc usable_cpus.cc
          tasks/graph.cc tasks/measure_costs.cc tasks/parallel.cc tasks/replay.cc
          tasks/scheduler.cc tasks/topology.cc tasks/trace.cc
  DEPS absl::status absl::statusor absl::strings absl::str_format absl::inlined_vector
       absl::flat_hash_map absl::flat_hash_set absl::function_ref spdlog::spdlog Threads::Threads)
target_link_libraries(tilerun_base PRIVATE tilerun::hwloc)
set_source_files_properties(packing.cc PROPERTIES
  COMPILE_OPTIONS -fopenmp-simd SKIP_PRECOMPILE_HEADERS ON)
