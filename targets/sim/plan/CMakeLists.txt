tilerun_proto(tile_plan_proto tile_plan.proto)

# All that a running device needs.
tilerun_library(tally SOURCES tally.cc DEPS tilerun_tile_plan_proto absl::cord absl::status)

tilerun_library(tiles
  SOURCES combine.cc folding.cc ladder.cc list_steps.cc machine.cc op_costs.cc place_tensors.cc
          plan_tiles.cc product_planner.cc refusal.cc step_writer.cc tile_loads.cc time_regions.cc
          transfers.cc
  DEPS tilerun_config tilerun_memory tilerun_tally
  # A fused multiply-add would make estimates differ between hosts.
  OPTIONS -ffp-contract=off)
