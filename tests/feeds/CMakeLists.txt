tilerun_test(feeds SOURCES feeds_test.cc rendezvous_test.cc DEPS tilerun_feed_benchmarks)
