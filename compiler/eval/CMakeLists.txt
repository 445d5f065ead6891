tilerun_library(eval
  SOURCES arithmetic.cc arrays.cc complex_math.cc contraction.cc convert.cc elementwise.cc
          evaluator.cc fold.cc indexing.cc interpreter.cc matmul.cc movement.cc narrow_floats.cc
          real_math.cc reduction.cc scalar_region.cc sort.cc window.cc
  DEPS tilerun_ir tilerun_special Boost::headers
  # Loops marked `omp simd` become vectors, with no OpenMP runtime. No flag here changes a value, and
  # multiply-adds stay apart so that the oracle's arithmetic is the same on every CPU.
  OPTIONS -fopenmp-simd -fno-math-errno -fno-trapping-math -ffp-contract=off)
