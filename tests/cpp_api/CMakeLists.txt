tilerun_test(cpp_api SOURCES cpp_api_test.cc DEPS toy)
target_compile_definitions(cpp_api_test PRIVATE STEP_PATH="${CMAKE_CURRENT_SOURCE_DIR}/step.mlirbc"
  STORED_PATH="${PROJECT_SOURCE_DIR}/tests/python/stored/format1.tilerun")
