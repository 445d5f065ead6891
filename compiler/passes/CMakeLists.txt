tilerun_library(passes
  SOURCES alternate_carries.cc barriers.cc combine_collectives.cc count_trips.cc
          expand_arg_extrema.cc expand_complex.cc expand_long_dots.cc expand_row_scatters.cc expand_select_and_scatter.cc
          extract_sort_keys.cc find_scans.cc fold_constants.cc fold_transposes.cc fuse.cc
          fuse_multiply_adds.cc fuse_rows.cc fusion_groups.cc hoist_invariants.cc
          merge_duplicates.cc pack_loop_weights.cc
          relax_arithmetic.cc same_work.cc schedule.cc share_kernels.cc
          simplify.cc simplify_control_flow.cc split_concatenations.cc split_reductions.cc
          unify_contraction_types.cc widen_sums.cc
  DEPS tilerun_eval tilerun_formulas tilerun_plan)
