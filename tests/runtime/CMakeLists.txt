# Stands in for generated code: the tests load its object file as a program's.
add_library(runtime_test_code OBJECT test_code.cc)
target_include_directories(runtime_test_code PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(runtime_test_code PRIVATE
  -fno-sanitize=all -fno-stack-protector -fno-exceptions -fvisibility=default)

tilerun_test(runtime
  SOURCES failure_log_test.cc lanes_test.cc launch_test.cc program_builder.cc thunk_graph_test.cc
          thunk_test.cc
  DEPS tilerun_cpu tilerun_platforms)
target_compile_definitions(runtime_test PRIVATE
  TEST_CODE_PATH="$<TARGET_OBJECTS:runtime_test_code>")
add_dependencies(runtime_test runtime_test_code)

# A process has one number of threads.
foreach(threads 1 3 8 64)
  add_test(NAME runtime_on_${threads}
    COMMAND runtime_test --gtest_brief=1 --gtest_filter=*Thunks.*:ThunkGraphs.*:Lanes.*)
  set_tests_properties(runtime_on_${threads} PROPERTIES TIMEOUT 600
    ENVIRONMENT TILERUN_TEST_THREADS=${threads})
endforeach()
