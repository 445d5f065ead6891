tilerun_library(cpu_blocks
  SOURCES band_convolutions.cc block_loop.cc block_operands.cc block_scores.cc block_writer.cc
          find_sweeps.cc hidden_columns.cc layout.cc op_layouts.cc task_memory.cc write_sweep.cc
  DEPS tilerun_cpu_machine tilerun_engines tilerun_eval tilerun_memory tilerun_passes)
