tilerun_library(feeds
  SOURCES doorbell.cc failure.cc feed.cc host_embedding.cc infeed.cc outfeed.cc
          registry.cc rendezvous.cc ring.cc
  DEPS tilerun_base Boost::headers)
