tilerun_library(mlir
  SOURCES attributes.cc bytecode.cc convert_async.cc convert_basic.cc convert_batch_norm.cc
          convert_collectives.cc convert_custom_call.cc convert_ffi_call.cc convert_indexing.cc
          convert_lapack.cc convert_products.cc convert_random.cc convert_regions.cc
          convert_scaled_dot.cc convert_shardings.cc importer.cc locations.cc mesh_groups.cc
          mlir_import.cc op_table.cc sdy_reader.cc sharding_rules.cc size_budget.cc types.cc
  DEPS tilerun_expand tilerun_ffi_call_proto tilerun_sharding_rule_proto)
