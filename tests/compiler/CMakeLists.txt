tilerun_test(compiler
  SOURCES control_flow_passes_test.cc cpu_passes_test.cc large_programs_test.cc loop_nests_test.cc
          memory_passes_test.cc op_facts_test.cc parser_test.cc product_passes_test.cc
          rewriting_passes_test.cc spread_arena_test.cc stages.cc
  DEPS tilerun_ir_parser tilerun_sim_target)
