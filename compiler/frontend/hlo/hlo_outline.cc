#include "compiler/frontend/hlo/hlo_outline.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/frontend/hlo/shapes.h"
#include "compiler/frontend/hlo/shardings.h"

namespace tilerun::hlo {
namespace {

constexpr char kEntryName[] = "main";
constexpr char kCallTarget[] = "tilerun.program";

wire::Instruction& Append(wire::Computation& computation, const char* opcode,
                          const wire::Shape& shape) {
  wire::Instruction& instruction = *computation.add_instructions();
  instruction.set_id(computation.instructions_size());
  instruction.set_name(absl::StrCat(opcode, ".", instruction.id()));
  instruction.set_opcode(opcode);
  *instruction.mutable_shape() = shape;
  return instruction;
}

wire::Module::Signature SignatureOf(const Outline& outline) {
  wire::Module::Signature signature;
  for (const Shape& shape : outline.parameters) {
    signature.add_parameter_names(absl::StrCat("p", signature.parameters_size()));
    *signature.add_parameters() = WriteShape(shape);
  }
  *signature.mutable_result() = WriteTuple(outline.results);
  return signature;
}

wire::Computation EntryOf(const wire::Module::Signature& signature, std::string_view text) {
  wire::Computation entry;
  entry.set_name(kEntryName);
  Numbers parameter_ids;
  for (const wire::Shape& shape : signature.parameters()) {
    wire::Instruction& parameter = Append(entry, "parameter", shape);
    parameter.set_parameter_number(parameter_ids.size());
    parameter_ids.Add(parameter.id());
  }
  wire::Instruction& call = Append(entry, "custom-call", signature.result());
  *call.mutable_operand_ids() = std::move(parameter_ids);
  call.set_custom_call_target(kCallTarget);
  call.set_backend_config(std::string(text));
  entry.set_root_id(call.id());
  return entry;
}

}  // namespace

std::string WriteOutline(const Outline& outline) {
  wire::ModuleWithConfig whole;
  wire::Module& module = *whole.mutable_module();
  module.set_name(std::string(outline.name));
  module.set_entry_computation_name(kEntryName);
  *module.mutable_signature() = SignatureOf(outline);
  *module.add_computations() = EntryOf(module.signature(), outline.text);
  for (const std::string& sharding : outline.parameter_shardings) {
    module.add_parameter_shardings(sharding);
  }
  if (!outline.result_shardings.empty()) {
    module.set_result_sharding(WriteTupleSharding(outline.result_shardings));
  }

  wire::ModuleWithConfig::Config& config = *whole.mutable_config();
  *config.mutable_signature() = module.signature();
  config.set_replica_count(outline.replica_count);
  config.set_partition_count(outline.partition_count);
  return whole.SerializeAsString();
}

}  // namespace tilerun::hlo
