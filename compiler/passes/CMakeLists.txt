tilerun_library(passes
  SOURCES affine.cc barriers.cc branch_on_selects.cc combine_collectives.cc count_trips.cc
          expand_select_and_scatter.cc extract_sort_keys.cc find_scans.cc fold_constants.cc
          guard_updates.cc hoist_invariants.cc merge_duplicates.cc reduce_after_loops.cc
          relax_arithmetic.cc remove_dead_carries.cc same_work.cc simplify.cc
          simplify_control_flow.cc slice_known_indices.cc widen_sums.cc windows.cc
  DEPS tilerun_eval tilerun_loops tilerun_options_proto)
