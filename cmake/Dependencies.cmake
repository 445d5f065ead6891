# Finds the libraries that Tilerun needs. If any are missing, one error names them all.

set(missing_packages)

# tilerun_require(CONDITION PACKAGE): unless CONDITION holds, Debian's PACKAGE is missing.
macro(tilerun_require condition package)
  if(NOT ${condition})
    list(APPEND missing_packages ${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(absl QUIET)
tilerun_require(absl_FOUND libabsl-dev)
find_package(Boost CONFIG QUIET)
tilerun_require(Boost_FOUND libboost-dev)
find_path(TILERUN_HWLOC_INCLUDE_DIR hwloc.h)
find_library(TILERUN_HWLOC hwloc)
tilerun_require("(;TILERUN_HWLOC_INCLUDE_DIR;AND;TILERUN_HWLOC;)" libhwloc-dev)
find_package(hwy QUIET)
tilerun_require(hwy_FOUND libhwy-dev)
find_package(Protobuf QUIET)
tilerun_require(Protobuf_FOUND libprotobuf-dev)
tilerun_require(Protobuf_PROTOC_EXECUTABLE protobuf-compiler)
find_package(spdlog QUIET)
tilerun_require(spdlog_FOUND libspdlog-dev)

include(Llvm)
tilerun_require(llvm_found llvm-19-dev)
find_library(TILERUN_ZLIB z)
tilerun_require(TILERUN_ZLIB zlib1g-dev)
find_library(TILERUN_ZSTD zstd)
tilerun_require(TILERUN_ZSTD libzstd-dev)

if(TILERUN_BUILD_TESTS)
  find_package(GTest CONFIG QUIET)
  tilerun_require(GTest_FOUND libgtest-dev)
  tilerun_require("TARGET;GTest::gmock" libgmock-dev)
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Tilerun needs libraries that were not found. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing_packages}\n"
                      "Elsewhere, install their equivalents. See docs/install.md.")
endif()

# hwloc has no CMake package.
add_library(tilerun::hwloc UNKNOWN IMPORTED GLOBAL)
set_target_properties(tilerun::hwloc PROPERTIES
  IMPORTED_LOCATION ${TILERUN_HWLOC} INTERFACE_INCLUDE_DIRECTORIES ${TILERUN_HWLOC_INCLUDE_DIR})
