# The kinds of target in this project.

# tilerun_library(NAME SOURCES ... DEPS ... OPTIONS ... PRECOMPILE ...): the static library
# `tilerun_NAME` for one folder. With flags in OPTIONS, or further headers in PRECOMPILE, it gets a
# precompiled header of its own.
function(tilerun_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS;OPTIONS;PRECOMPILE" ${ARGN})
  add_library(tilerun_${name} STATIC ${ARG_SOURCES})
  target_include_directories(tilerun_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(tilerun_${name} PUBLIC ${ARG_DEPS})
  if(ARG_OPTIONS OR ARG_PRECOMPILE)
    target_compile_options(tilerun_${name} PRIVATE ${ARG_OPTIONS})
    target_precompile_headers(tilerun_${name} PRIVATE ${tilerun_common_headers} ${ARG_PRECOMPILE})
  else()
    target_precompile_headers(tilerun_${name} REUSE_FROM tilerun_headers)
  endif()
endfunction()

# Builds every proto, whose headers clang-tidy needs.
add_custom_target(tilerun_protos)

# tilerun_proto(NAME FILE DEPS ...): `tilerun_NAME`, included as "folder/file.pb.h".
function(tilerun_proto name file)
  cmake_parse_arguments(ARG "" "" "DEPS" ${ARGN})
  set(proto ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set(generated ${PROJECT_BINARY_DIR}/generated)
  file(MAKE_DIRECTORY ${generated})
  file(RELATIVE_PATH stem ${PROJECT_SOURCE_DIR} ${proto})
  string(REGEX REPLACE "\\.proto$" "" stem ${generated}/${stem})
  add_custom_command(
    OUTPUT ${stem}.pb.cc ${stem}.pb.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR} --cpp_out ${generated} ${proto}
    DEPENDS ${proto})
  add_library(tilerun_${name} STATIC ${stem}.pb.cc)
  add_dependencies(tilerun_protos tilerun_${name})
  target_include_directories(tilerun_${name} SYSTEM PUBLIC ${generated})
  target_link_libraries(tilerun_${name} PUBLIC protobuf::libprotobuf ${ARG_DEPS})
  target_compile_options(tilerun_${name} PRIVATE -w)
endfunction()

# tilerun_test(NAME SOURCES ... DEPS ...): the GoogleTest program `NAME_test`.
function(tilerun_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;DEPS" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_link_libraries(${name}_test PRIVATE ${ARG_DEPS} tilerun_test_options)
  target_compile_options(${name}_test PRIVATE -fPIC)  # As the precompiled header has; not -fPIE.
  target_precompile_headers(${name}_test REUSE_FROM tilerun_test_headers)
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT XDG_CACHE_HOME=${PROJECT_BINARY_DIR}/test-caches)
endfunction()

# tilerun_python_package(FOLDER TARGET): the shared library goes into the Python package of that
# folder. The build folder's python/ has the package as if installed, made of links to the sources.
function(tilerun_python_package folder target)
  cmake_path(GET folder FILENAME package)
  set(site ${PROJECT_BINARY_DIR}/python/${package})
  set_property(TARGET ${target} PROPERTY LIBRARY_OUTPUT_DIRECTORY ${site})
  install(TARGETS ${target} LIBRARY DESTINATION ${package} COMPONENT python EXCLUDE_FROM_ALL)
  file(MAKE_DIRECTORY ${site})
  file(GLOB modules CONFIGURE_DEPENDS ${folder}/*)
  list(FILTER modules EXCLUDE REGEX "/__pycache__$")
  foreach(module ${modules})
    cmake_path(GET module FILENAME name)
    file(CREATE_LINK ${module} ${site}/${name} SYMBOLIC)
  endforeach()
endfunction()
