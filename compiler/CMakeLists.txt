add_subdirectory(ir)
add_subdirectory(spmd)
add_subdirectory(import)
add_subdirectory(hlo)
add_subdirectory(special)
add_subdirectory(eval)
add_subdirectory(formulas)
add_subdirectory(kernel)
add_subdirectory(plan)
add_subdirectory(passes)
add_subdirectory(numerics)
add_subdirectory(schedule)
add_subdirectory(codegen)
add_subdirectory(tiles)

tilerun_proto(program_proto program.proto DEPS tilerun_ir_proto)

tilerun_library(compiler
  SOURCES compiler.cc dumper.cc pipeline.cc write_program.cc
  DEPS tilerun_codegen tilerun_numerics tilerun_schedule tilerun_spmd
       tilerun_passes tilerun_plan tilerun_program_proto tilerun_tiles)
