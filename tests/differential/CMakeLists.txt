# Also part of the installed suite, so it calls only what libtilerun exports.
add_library(tilerun_random_programs OBJECT
  check.cc random_contractions.cc random_elementwise.cc random_layers.cc random_movement.cc
  random_program.cc random_reductions.cc scope.cc shrink.cc)
target_link_libraries(tilerun_random_programs PRIVATE tilerun_plugin tilerun_test_options)
target_precompile_headers(tilerun_random_programs REUSE_FROM tilerun_test_headers)

tilerun_test(differential
  SOURCES differential_test.cc narrow_types_test.cc paths_test.cc text_test.cc
  DEPS tilerun_ir_parser tilerun_plugin tilerun_random_programs)
