tilerun_test(combine SOURCES combine_test.cc DEPS tilerun_eval tilerun_tiles)
