tilerun_library(cpu_passes
  SOURCES alternate_carries.cc expand_arg_extrema.cc expand_complex.cc expand_long_dots.cc
          expand_row_scatters.cc flatten_loop_indices.cc fold_transposes.cc fuse.cc
          fuse_epilogues.cc fuse_multiply_adds.cc fuse_operands.cc fuse_rows.cc
          fusion_groups.cc narrow_barriers.cc pack_edges.cc pack_loop_weights.cc pin_values.cc
          select_tiny_updates.cc share_kernels.cc split_concatenations.cc split_reductions.cc
          split_scans.cc split_scatters.cc stream_weights.cc unify_contraction_types.cc
  DEPS tilerun_cpu_machine tilerun_engines tilerun_formulas tilerun_kernels tilerun_memory
       tilerun_passes)
