# tools/check_packages builds the example outside the checkout, and uses it from JAX.
set(example ${PROJECT_SOURCE_DIR}/examples/new_device)
add_library(toy SHARED ${example}/toy_device.cc ${example}/toy_kernels.cc
  ${example}/toy_platform.cc ${example}/toy_target.cc)
target_link_libraries(toy PUBLIC tilerun)
set_property(TARGET toy PROPERTY CXX_VISIBILITY_PRESET default)
# This only tells clang-tidy the flags.
add_library(toy_test OBJECT EXCLUDE_FROM_ALL ${example}/toy_test.cc)
target_link_libraries(toy_test PRIVATE tilerun)

add_library(stale_platform MODULE stale_platform.cc)
target_link_libraries(stale_platform PRIVATE tilerun)

tilerun_test(device SOURCES device_test.cc probes.cc DEPS toy tilerun_executor_suite)
target_compile_definitions(device_test PRIVATE TOY_PATH="$<TARGET_FILE:toy>"
  STALE_PATH="$<TARGET_FILE:stale_platform>")
add_dependencies(device_test stale_platform)
