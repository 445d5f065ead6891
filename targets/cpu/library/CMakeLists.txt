# The products are among the kernels, and use their helpers.
set(products
  block_reader.cc contraction.cc convolution.cc direct_convolution.cc dot.cc fused_product.cc gemm.cc
  gemm_block.cc gemm_task.cc lanewise.cc lanewise_block.cc product_kernel.cc staged_array.cc
  thin_groups.cc view.cc weights.cc weights_block.cc weights_calls.cc winograd.cc winograd_block.cc
  words.cc)
list(TRANSFORM products PREPEND ../products/)
tilerun_library(kernels
  SOURCES axes.cc decompositions.cc dft.cc fft.cc fft_plan.cc fft_stages.cc lane_solvers.cc lapack.cc
          library_kernel.cc linear_systems.cc matrix_routine.cc ordering_simd.cc radix_sort.cc
          ragged_batches.cc random_key.cc rounding_key.cc sort.cc sparse_product.cc top_k.cc trap.cc
          dense/lines.cc dense/matrix.cc dense/reflectors.cc dense/spectra.cc dense/triangles.cc
          dense/tridiagonal.cc
          ${products}
  DEPS tilerun_cpu_machine tilerun_eval tilerun_ffi tilerun_ir hwy::hwy hwy::hwy_contrib
       ${CMAKE_DL_LIBS})

# On Arm, GCC would load all of a register tile's operands first, and so run out of registers.
set_property(SOURCE ../products/gemm_block.cc
  PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>)
set_source_files_properties(../products/weights.cc ../products/winograd.cc ../products/words.cc
  PROPERTIES COMPILE_OPTIONS -fopenmp-simd SKIP_PRECOMPILE_HEADERS ON)
