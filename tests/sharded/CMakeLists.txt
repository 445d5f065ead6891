tilerun_test(sharded SOURCES sharded_test.cc DEPS tilerun_plugin)
