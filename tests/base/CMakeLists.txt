tilerun_test(base SOURCES base_test.cc DEPS tilerun_base)
tilerun_test(tasks SOURCES scheduler_test.cc topology_test.cc DEPS tilerun_base)
