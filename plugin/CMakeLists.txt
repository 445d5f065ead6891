tilerun_proto(compile_options_proto pjrt/compile_options.proto)
tilerun_proto(topology_proto pjrt/topology.proto)
tilerun_proto(xspace_proto pjrt/xspace.proto)

tilerun_library(plugin
  SOURCES compile.cc process.cc cpp/compile.cc cpp/halo_exchange.cc cpp/platform_library.cc
          python/report.cc python/setup_api.cc python/callbacks_api.cc python/feeds_api.cc
          python/sim_api.cc python/ffi_api.cc python/process_api.cc python/runs_api.cc
          fork.cc pjrt/fork.cc pjrt/waiters.cc
          pjrt/analysis.cc pjrt/assignment.cc pjrt/cluster.cc
          pjrt/buffer.cc pjrt/callback_wait.cc pjrt/client.cc pjrt/compile.cc pjrt/device.cc
          pjrt/error.cc pjrt/event.cc pjrt/executable.cc pjrt/extensions.cc pjrt/ffi.cc
          pjrt/layouts.cc pjrt/serialize.cc pjrt/shapes.cc pjrt/signature.cc pjrt/topology.cc
          cpp/exported_executable.cc python/cache_api.cc python/platforms_api.cc
          recorder.cc python/reports_api.cc pjrt/profiler.cc pjrt/profiler_rows.cc
          pjrt/plane_writer.cc python/cpu_json.cc python/tasks_api.cc
  DEPS tilerun_compile_options_proto tilerun_cache tilerun_config tilerun_external tilerun_hlo
       tilerun_mlir tilerun_platforms tilerun_sharded tilerun_sim_target tilerun_topology_proto
       tilerun_cpu_profiler tilerun_xla_headers tilerun_xspace_proto)
target_compile_definitions(tilerun_plugin PRIVATE TILERUN_VERSION="${PROJECT_VERSION}")

# libtilerun: one library for both platforms, so that a process has one registry and one pool.
add_library(tilerun SHARED pjrt/api.cc)
# Nothing inside calls the entry points or much of the public API, so those archives go in whole.
foreach(part plugin base executor platforms runtime sharded)
  target_link_libraries(tilerun PRIVATE tilerun_${part})
  target_sources(tilerun PRIVATE $<TARGET_OBJECTS:tilerun_${part}>)
endforeach()
# What users of the public API need. cmake/Package.cmake fills include/.
target_compile_features(tilerun INTERFACE cxx_std_20)
target_link_libraries(tilerun INTERFACE absl::statusor protobuf::libprotobuf)
target_include_directories(tilerun INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(tilerun SYSTEM INTERFACE
  "$<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include;${PROJECT_BINARY_DIR}/generated>")
# The options are public, and protoc's code has no TILERUN_API.
set_property(TARGET tilerun_options_proto PROPERTY CXX_VISIBILITY_PRESET default)
target_link_options(tilerun PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map
  LINKER:--gc-sections
  # Our threads outlive any dlclose.
  LINKER:-z,nodelete)
set_property(TARGET tilerun PROPERTY LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
tilerun_python_package(python/tilerun tilerun)
install(FILES python/tilerun.pth DESTINATION . COMPONENT python EXCLUDE_FROM_ALL)

if(TARGET tilerun_gloo)
  add_dependencies(tilerun tilerun_gloo)
endif()

# With these, any Python with JAX can use the build folder's python/ through PYTHONPATH.
set(site ${PROJECT_BINARY_DIR}/python)
file(WRITE ${site}/tilerun.dist-info/METADATA "Name: tilerun\nVersion: ${PROJECT_VERSION}\n")
file(WRITE ${site}/tilerun.dist-info/entry_points.txt
  "[jax_plugins]\ntilerun = tilerun._plugin\n"
  "[pytest11]\ntilerun = tilerun._pytest_plugin\n"
  "[torch_xla.plugins]\ntilecpu = tilerun._torch_xla:Tilecpu\ntilesim = tilerun._torch_xla:Tilesim\n")

add_subdirectory(tensorflow)
