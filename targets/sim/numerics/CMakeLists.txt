tilerun_library(numerics
  SOURCES exceptions.cc library_functions.cc numerics.cc partials.cc saturation.cc
          stochastic_rounding.cc traps.cc
  DEPS tilerun_config tilerun_cpu_passes)
