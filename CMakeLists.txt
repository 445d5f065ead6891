cmake_minimum_required(VERSION 3.25)
project(tilerun VERSION 0.1.0 LANGUAGES C CXX)

option(TILERUN_BUILD_TESTS "Build the C++ tests" OFF)
option(TILERUN_WERROR "Treat compiler warnings as errors" OFF)
set(TILERUN_SANITIZE "" CACHE STRING "Value for -fsanitize=, such as thread or address,undefined")

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
include(Toolchain)
include(Targets)
include(Dependencies)
include(Precompile)
include(XlaHeaders)

add_subdirectory(base)
add_subdirectory(config)
add_subdirectory(compiler)
add_subdirectory(feeds)
add_subdirectory(driver)
add_subdirectory(targets)
add_subdirectory(plugin)
add_subdirectory(bench)

if(TILERUN_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(Package)
