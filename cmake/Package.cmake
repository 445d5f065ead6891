# What `cmake --install` installs: libtilerun, its public headers, and the CMake package `tilerun`.
# The wheel's files are in the component `python`, which is installed only when it is named.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The public C++ API. These include no other header of the project.
set(public_headers
  base/aligned_bytes.h base/element_type.h base/export.h base/shape.h base/status.h
  compiler/spmd/sharding.h config/options.pb.h driver/builtin_platforms.h
  driver/executor/cancellation.h driver/executor/device.h driver/executor/event.h
  driver/executor/executor.h driver/executor/host_backed_device.h driver/executor/memory.h
  driver/executor/platform.h driver/executor/stream.h driver/executor/tensor_control.h
  driver/executor/timer.h driver/runtime/executable.h driver/runtime/profile.h
  driver/sharded/halo_exchange.h driver/sharded/shard_layout.h driver/sharded/sharded_tensor.h
  plugin/cpp/compile.h plugin/cpp/exported_executable.h
  # For a platform that computes.
  base/literal.h compiler/ir/constants.h compiler/ir/dims.h compiler/ir/dot.h compiler/ir/ir.h
  compiler/ir/op_facts.h compiler/ir/opcode.h compiler/ir/ops.inc compiler/ir/printer.h
  driver/executor/platform_options.h plugin/cpp/platform_library.h targets/external/device_target.h
  # Internal, but the ones above hold their types.
  driver/executor/memory_block.h driver/executor/rounding_keys.h driver/executor/run_info.h)

# A platform's library shares C++ objects with ours, so it loads only if it was built with the same
# headers, Abseil and Protocol Buffers.
set(interface "${absl_VERSION} ${Protobuf_VERSION}")
foreach(header ${public_headers})
  string(REPLACE .pb.h .proto source ${PROJECT_SOURCE_DIR}/${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(SHA1 ${source} digest)
  string(SHA1 interface "${interface} ${digest}")
endforeach()
string(SUBSTRING ${interface} 0 12 interface)
set(abi TILERUN_ABI="${PROJECT_VERSION}+${interface}")
target_compile_definitions(tilerun INTERFACE ${abi})
set_property(SOURCE plugin/cpp/platform_library.cc TARGET_DIRECTORY tilerun_plugin
  PROPERTY COMPILE_DEFINITIONS ${abi})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tilerun)
add_custom_target(tilerun_package DEPENDS tilerun)

install(TARGETS tilerun EXPORT tilerun INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT tilerun NAMESPACE tilerun:: FILE tilerunTargets.cmake DESTINATION ${package_folder})
if(TARGET tilerun_gloo)
  install(TARGETS tilerun_gloo LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

if(TARGET tilerun_executor_suite)
  add_dependencies(tilerun_package tilerun_suite_archive)
  list(APPEND public_headers tests/executor/suite.h)
  set_property(TARGET tilerun_executor_suite PROPERTY EXPORT_NAME executor_suite)
  install(TARGETS tilerun_executor_suite tilerun_suite_archive EXPORT executor_suite
          ARCHIVE DESTINATION ${CMAKE_INSTALL_LIBDIR}/tilerun)
  install(EXPORT executor_suite NAMESPACE tilerun:: DESTINATION ${package_folder})
endif()

write_basic_package_version_file(tilerunConfigVersion.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/tilerunConfig.cmake.in tilerunConfig.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tilerunConfig.cmake
              ${PROJECT_BINARY_DIR}/tilerunConfigVersion.cmake DESTINATION ${package_folder})
install(FILES LICENSE TYPE DOC)

# Users write <tilerun/base/shape.h>, so that our folders cannot clash with theirs. In the build
# folder that is a link. The installed copy has the prefix added to its own includes.
foreach(header ${public_headers})
  set(source ${PROJECT_SOURCE_DIR}/${header})
  if(header MATCHES "\\.pb\\.h$")
    set(source ${PROJECT_BINARY_DIR}/generated/${header})
  endif()
  cmake_path(GET header PARENT_PATH folder)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/tilerun/${folder})
  file(CREATE_LINK ${source} ${PROJECT_BINARY_DIR}/include/tilerun/${header} SYMBOLIC)

  set(copy ${PROJECT_BINARY_DIR}/installed/${header})
  string(CONFIGURE [[
    file(READ "@source@" text)
    string(REGEX REPLACE "#include \"(base|compiler|config|driver|plugin|targets)/"
           "#include \"tilerun/\\1/" text "${text}")
    file(WRITE "@copy@" "${text}")]] add_prefix @ONLY)
  install(CODE "${add_prefix}")
  install(FILES ${copy} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/tilerun/${folder})
endforeach()
