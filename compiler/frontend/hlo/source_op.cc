#include "compiler/frontend/hlo/source_op.h"

#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/frontend/hlo/op_table.h"
#include "compiler/frontend/hlo/shardings.h"

namespace tilerun::hlo {
namespace {

constexpr const char* kWrongCount = "the number of values differs from what is declared";

void CheckShapes(const ir::Values& values, const std::vector<Shape>& declared) {
  Require(values.size() == declared.size(), kWrongCount);
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i]->shape != declared[i]) {
      Invalid(absl::StrFormat("a value is declared as %s but is %s", declared[i].ToString(),
                              values[i]->shape.ToString()));
    }
  }
}

struct Call {
  const Computation& computation;
  const frontend::Devices& devices;
  ir::Location caller;    // For instructions that have no location.
  bool is_entry = false;  // The shardings of its parameters and root belong to the signature.

  ir::Values Inline(std::span<ir::Value* const> arguments, ir::Block& block) const {
    std::vector<ir::Values> bound(computation.instructions.size());
    for (const Instruction* parameter : computation.parameters) {
      const size_t count = parameter->type.leaves.size();
      Require(count <= arguments.size(), kWrongCount);
      bound[parameter->position].assign(arguments.begin(),
                                        arguments.begin() + static_cast<ptrdiff_t>(count));
      CheckShapes(bound[parameter->position], parameter->type.leaves);
      arguments = arguments.subspan(count);
    }
    Require(arguments.empty(), kWrongCount);
    for (const Instruction& instruction : computation.instructions) {
      if (instruction.is_needed) Convert(instruction, bound, block);
    }
    return std::move(bound[computation.root->position]);
  }

  ir::Block AsRegion() const {
    ir::Block block;
    for (const Instruction* parameter : computation.parameters) {
      for (const Shape& shape : parameter->type.leaves) block.AddArgument(shape);
    }
    block.results = Inline(ir::ArgumentsOf(block), block);
    return block;
  }

  void Convert(const Instruction& instruction, std::vector<ir::Values>& bound,
               ir::Block& block) const {
    SourceOp op(instruction, bound, devices, block, caller);
    try {
      if (instruction.info == nullptr) Unsupported("this op is not supported");
      ir::Values& results = bound[instruction.position];
      const bool is_parameter = instruction.info->convert == nullptr;
      if (!is_parameter) results = instruction.info->convert(op);
      CheckShapes(results, instruction.type.leaves);
      const bool is_in_signature =
          is_entry && (is_parameter ||
                       (&instruction == computation.root && IsTuple(instruction.fields.shape())));
      if (devices.partition_count > 1 && !is_in_signature) ApplySharding(op, results);
    } catch (frontend::Refusal& refusal) {
      Blame(instruction.fields, op.builder().location(), refusal);
      throw;
    }
  }
};

}  // namespace

ir::Block ImportEntry(const Computation& entry, const frontend::Devices& devices) {
  return Call{.computation = entry, .devices = devices, .is_entry = true}.AsRegion();
}

SourceOp::SourceOp(const Instruction& instruction, const std::vector<ir::Values>& bound,
                   const frontend::Devices& devices, ir::Block& block, const ir::Location& caller)
    : instruction_(instruction),
      bound_(bound),
      devices_(devices),
      block_(block),
      builder_(block, instruction.location ? instruction.location : caller) {}

const Instruction& SourceOp::producer(size_t index) const {
  Require(index < operand_count(), "an operand is missing");
  return *instruction_.operands[index];
}

ir::Value* SourceOp::operand(size_t index) const {
  Require(leaves_of(index).size() == 1, "an operand must be an array, not a tuple");
  return leaves_of(index)[0];
}

ir::Values SourceOp::operands() const {
  ir::Values all;
  for (size_t i = 0; i < operand_count(); ++i) {
    all.insert(all.end(), leaves_of(i).begin(), leaves_of(i).end());
  }
  return all;
}

const Shape& SourceOp::result_shape(size_t index) const {
  Require(index < result_shapes().size(), "a result is missing");
  return result_shapes()[index];
}

int64_t SourceOp::only_dimension() const {
  Require(fields().dimensions_size() == 1, "it needs one dimension");
  return fields().dimensions(0);
}

std::optional<std::string_view> SourceOp::FrontendAttribute(std::string_view key) const {
  for (const auto& entry : fields().frontend_attributes().entries()) {
    if (entry.key() == key) return entry.value();
  }
  return std::nullopt;
}

ir::Values SourceOp::Create(ir::Opcode opcode, ir::Values operands, ir::Attributes attributes,
                            std::vector<ir::Block> regions) {
  ir::Op* op = builder_.Create(opcode, std::move(operands), result_shapes(), std::move(attributes));
  op->regions = std::move(regions);
  return ResultsOf(*op);
}

const Computation& SourceOp::callee(size_t index) const {
  Require(index < instruction_.callees.size(), "a called computation is missing");
  return *instruction_.callees[index];
}

ir::Block SourceOp::ImportCallee(size_t index) const {
  return Call{callee(index), devices_, builder_.location()}.AsRegion();
}

ir::Values SourceOp::InlineCallee(size_t index, std::span<ir::Value* const> arguments,
                                  ir::Block& block) const {
  return Call{callee(index), devices_, builder_.location()}.Inline(arguments, block);
}

}  // namespace tilerun::hlo
