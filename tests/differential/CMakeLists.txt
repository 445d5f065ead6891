tilerun_test(differential
  SOURCES differential_test.cc paths_test.cc random_contractions.cc random_elementwise.cc
          random_layers.cc random_movement.cc random_program.cc random_reductions.cc scope.cc
          shrink.cc text_test.cc
  DEPS tilerun_cpu tilerun_ir_parser tilerun_platforms)
