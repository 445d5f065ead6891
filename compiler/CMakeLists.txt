add_subdirectory(ir)
add_subdirectory(special)
add_subdirectory(eval)
add_subdirectory(formulas)
add_subdirectory(loops)
add_subdirectory(memory)
add_subdirectory(passes)
add_subdirectory(spmd)
add_subdirectory(frontend/expand)
add_subdirectory(frontend/mlir)
add_subdirectory(frontend/hlo)

tilerun_proto(program_proto program.proto DEPS tilerun_ir_proto)

tilerun_library(compiler
  SOURCES compiler.cc dumper.cc pipeline.cc
  DEPS tilerun_program_proto tilerun_spmd)
