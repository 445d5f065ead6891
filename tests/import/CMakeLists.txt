tilerun_test(import SOURCES import_test.cc ir_test.cc DEPS tilerun_eval tilerun_mlir)
target_compile_definitions(import_test PRIVATE SAMPLE_PATH="${CMAKE_CURRENT_SOURCE_DIR}/sample.mlirbc")
