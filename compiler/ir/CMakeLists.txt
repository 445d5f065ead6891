tilerun_proto(ffi_call_proto ffi_call.proto)
tilerun_proto(ir_proto ir.proto)
tilerun_proto(sharding_rule_proto sharding_rule.proto)

tilerun_library(ir
  SOURCES builder.cc builtins.cc combiners.cc constants.cc cost.cc ir.cc op_facts.cc op_rules_basic.cc
          op_rules_collective.cc op_rules_structured.cc opcode.cc printer.cc queries.cc
          restore_order.cc rewrite.cc serialize.cc uses.cc verifier.cc wide_combiner.cc
  DEPS tilerun_base tilerun_ir_proto)

tilerun_library(ir_parser SOURCES parser.cc text_attributes.cc text_reader.cc DEPS tilerun_ir)
