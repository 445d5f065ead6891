# The products are among the kernels, and use their helpers.
tilerun_library(kernels
  SOURCES axes.cc decompositions.cc dft.cc fft.cc fft_stages.cc lapack.cc library_kernel.cc
          linear_systems.cc matrix_routine.cc ordering_simd.cc radix_sort.cc random_key.cc
          rounding_key.cc scratch.cc sort.cc top_k.cc trap.cc ../products/contraction.cc
          ../products/convolution.cc ../products/dot.cc ../products/gemm.cc
          ../products/gemm_block.cc ../products/lanewise.cc ../products/lanewise_block.cc
          ../products/staged_array.cc ../products/weights.cc ../products/weights_block.cc
          ../products/weights_calls.cc
  DEPS tilerun_cpu_machine tilerun_eval tilerun_ffi tilerun_ir hwy::hwy hwy::hwy_contrib
       ${CMAKE_DL_LIBS})

# On Arm, GCC would load all of a register tile's operands first, and so run out of registers.
set_property(SOURCE ../products/gemm_block.cc
  PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set_source_files_properties(../products/weights.cc PROPERTIES
  COMPILE_OPTIONS -fopenmp-simd SKIP_PRECOMPILE_HEADERS ON)
