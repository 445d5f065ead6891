tilerun_library(formulas
  SOURCES complex_algebra.cc complex_exponentials.cc complex_logarithms.cc real.cc
  DEPS tilerun_ir)
