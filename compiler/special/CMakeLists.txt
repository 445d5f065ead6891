tilerun_library(special SOURCES scalars.cc DEPS Boost::headers)
