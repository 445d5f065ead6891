# The tests of memory, streams and arrays. They need no compiler, so a sanitizer builds them quickly.
add_library(tilerun_executor_cases OBJECT
  checking_test.cc memory_test.cc stream_test.cc suite.cc tensor_control_test.cc)
target_link_libraries(tilerun_executor_cases PRIVATE tilerun_platforms tilerun_test_options)
target_precompile_headers(tilerun_executor_cases REUSE_FROM tilerun_test_headers)

tilerun_test(executor
  SOURCES executor_test.cc main.cc simulator_test.cc
  DEPS tilerun_executor_cases tilerun_platforms)

# All that a device must pass: those, and programs. It calls only what libtilerun exports. tests/device
# runs it. Its users link it whole, as nothing refers to the tests.
add_library(tilerun_suite_archive STATIC programs_test.cc
  $<TARGET_OBJECTS:tilerun_executor_cases> $<TARGET_OBJECTS:tilerun_random_programs>)
target_link_libraries(tilerun_suite_archive
  PUBLIC tilerun GTest::gmock absl::flat_hash_map absl::str_format
  PRIVATE $<BUILD_INTERFACE:tilerun_test_options>)
target_precompile_headers(tilerun_suite_archive REUSE_FROM tilerun_test_headers)

add_library(tilerun_executor_suite INTERFACE)
target_link_libraries(tilerun_executor_suite INTERFACE
  $<BUILD_INTERFACE:$<LINK_LIBRARY:WHOLE_ARCHIVE,tilerun_suite_archive>>
  $<INSTALL_INTERFACE:$<LINK_LIBRARY:WHOLE_ARCHIVE,tilerun::tilerun_suite_archive>>)
