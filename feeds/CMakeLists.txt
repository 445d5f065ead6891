tilerun_library(feeds
  SOURCES bench.cc doorbell.cc failure.cc feed.cc host_embedding.cc infeed.cc outfeed.cc
          registry.cc rendezvous.cc ring.cc soak.cc
  DEPS tilerun_base Boost::headers)
