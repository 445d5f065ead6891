tilerun_library(kernels
  SOURCES library_kernel.cc random_key.cc rounding_key.cc scratch.cc trap.cc
          axes.cc contraction.cc convolution.cc dot.cc gemm.cc gemm_block.cc lanewise.cc
          lanewise_block.cc staged_array.cc
          ordering_simd.cc radix_sort.cc sort.cc top_k.cc
          dft.cc fft.cc fft_stages.cc
          decompositions.cc lapack.cc linear_systems.cc matrix_routine.cc
  DEPS tilerun_base tilerun_ffi tilerun_ir hwy::hwy hwy::hwy_contrib ${CMAKE_DL_LIBS})

# On Arm, GCC would load all of a tile's operands first, and so run out of registers.
set_property(SOURCE gemm_block.cc PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
