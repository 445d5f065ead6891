tilerun_library(sim
  SOURCES book_run.cc host_link.cc json_writer.cc program_facts.cc recording.cc
          recording_json.cc resident_arrays.cc
          sim_platform.cc simulated_run.cc simulator.cc timeline.cc trace_compile.cc
          trace_json.cc
  DEPS tilerun_executor tilerun_config tilerun_ir tilerun_program_proto tilerun_tally Boost::headers)
