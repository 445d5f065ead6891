tilerun_test(kernels
  SOURCES contraction_test.cc dense_test.cc fft_test.cc harness.cc ordering_test.cc weights_test.cc
  DEPS tilerun_eval tilerun_kernels tilerun_cpu_passes)
