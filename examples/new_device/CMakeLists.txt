# A project of its own, built against an installed Tilerun. See docs/new-device.md.
cmake_minimum_required(VERSION 3.25)
project(toy_device LANGUAGES CXX)

find_package(tilerun 0.1 REQUIRED)

add_library(toy SHARED toy_device.cc toy_kernels.cc toy_platform.cc toy_target.cc)
target_link_libraries(toy PUBLIC tilerun::tilerun)
# Tilerun's cache knows the library by this. Without it, every program is compiled afresh.
target_link_options(toy PRIVATE LINKER:--build-id)

if(SKBUILD)
  # The Python package. Its library uses the libtilerun that Python has already loaded.
  install(TARGETS toy DESTINATION toy_device)
else()
  find_package(tilerun 0.1 REQUIRED COMPONENTS executor_suite)
  enable_testing()
  add_executable(toy_test toy_test.cc)
  target_link_libraries(toy_test PRIVATE toy tilerun::executor_suite)
  add_test(NAME executor_suite COMMAND toy_test)
endif()
