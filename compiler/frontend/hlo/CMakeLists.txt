tilerun_proto(hlo_proto hlo.proto)

tilerun_library(hlo
  SOURCES computations.cc convert_basic.cc convert_collectives.cc convert_custom_call.cc
          convert_feeds.cc convert_math.cc convert_regions.cc convert_structured.cc hlo_import.cc
          hlo_outline.cc op_table.cc shapes.cc shardings.cc source_op.cc
  DEPS tilerun_hlo_proto tilerun_expand)
