tilerun_proto(stored_proto stored.proto DEPS tilerun_program_proto)

tilerun_library(cache
  SOURCES build_id.cc compile.cc digest.cc directory.cc disk_cache.cc envelope.cc export.cc key.cc
          memory_cache.cc program_codec.cc store.cc
  DEPS tilerun_compiler tilerun_config tilerun_runtime tilerun_stored_proto)
target_link_libraries(tilerun_cache PRIVATE tilerun::llvm)
target_compile_definitions(tilerun_cache PRIVATE TILERUN_VERSION="${PROJECT_VERSION}")
# Keys name the library by its build id.
target_link_options(tilerun_cache INTERFACE LINKER:--build-id=sha1)
