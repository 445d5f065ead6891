add_subdirectory(cpu)
add_subdirectory(sim)
add_subdirectory(external)

tilerun_library(platforms
  SOURCES builtin_platforms.cc
  DEPS tilerun_cpu_platform tilerun_sim)
