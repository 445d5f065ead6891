tilerun_test(base SOURCES base_test.cc DEPS tilerun_base)
tilerun_test(tasks
  SOURCES graph_test.cc replay_test.cc scheduler_test.cc topology_test.cc DEPS tilerun_base)
