tilerun_library(cpu_machine
  SOURCES machine.cc
  DEPS tilerun_base)
target_link_libraries(tilerun_cpu_machine PRIVATE tilerun::llvm)
tilerun_library(engines
  SOURCES engines.cc
  DEPS tilerun_loops)
tilerun_library(cpu_platform
  SOURCES platform.cc
  DEPS tilerun_executor)

add_subdirectory(vectorizer)
add_subdirectory(blocks)
add_subdirectory(batches)
add_subdirectory(passes)
add_subdirectory(codegen)
add_subdirectory(library)
add_subdirectory(profiler)

tilerun_library(cpu
  SOURCES loader.cc loop_tasks.cc pipeline.cc step_chooser.cc target.cc write_program.cc
  DEPS tilerun_codegen tilerun_compiler tilerun_cpu_batches tilerun_cpu_blocks tilerun_cpu_passes
       tilerun_kernels tilerun_runtime)
# It calls generated code, which lacks the prefix that this check reads before a function.
if(TILERUN_SANITIZE MATCHES undefined AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  set_property(SOURCE loader.cc PROPERTY COMPILE_OPTIONS -fno-sanitize=function)
endif()
