tilerun_library(cpu_batches
  SOURCES batch.cc batch_work.cc put_batches_last.cc split_batches.cc
  DEPS tilerun_cpu_blocks tilerun_spmd)
