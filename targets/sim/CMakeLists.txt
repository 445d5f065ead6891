add_subdirectory(plan)
add_subdirectory(numerics)
add_subdirectory(device)

tilerun_library(sim_target
  SOURCES target.cc
  DEPS tilerun_cpu tilerun_numerics tilerun_tiles)
