tilerun_test(cache SOURCES compile_test.cc store_test.cc DEPS tilerun_cache tilerun_sim_target)

add_executable(run_exported ${PROJECT_SOURCE_DIR}/examples/exported/run_exported.cc)
target_link_libraries(run_exported PRIVATE tilerun)

tilerun_test(exported SOURCES exported_test.cc DEPS tilerun)
target_compile_definitions(exported_test PRIVATE EXAMPLE_PATH="$<TARGET_FILE:run_exported>"
  STORED_PATH="${PROJECT_SOURCE_DIR}/tests/python/stored/format1.tilerun")
add_dependencies(exported_test run_exported)
