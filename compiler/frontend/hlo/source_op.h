// Walks the instructions of a computation, inlining calls, and hands each to its converter.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/frontend/hlo/computations.h"
#include "compiler/ir/builder.h"

namespace tilerun::hlo {

ir::Block ImportEntry(const Computation& entry, const frontend::Devices& devices);

// One instruction, as its converter sees it. Tuples are flattened, and operands have the valid
// shapes that the module declares. The importer checks the shapes of what a converter returns and
// the verifier checks what it builds, so it need only check what it relies on itself.
class SourceOp {
 public:
  // `bound` has the leaves of the instructions before this one, by position.
  SourceOp(const Instruction& instruction, const std::vector<ir::Values>& bound,
           const frontend::Devices& devices, ir::Block& block, const ir::Location& caller);

  ir::Builder& builder() { return builder_; }
  const Instruction& instruction() const { return instruction_; }
  const wire::Instruction& fields() const { return instruction_.fields; }
  const frontend::Devices& devices() const { return devices_; }

  size_t operand_count() const { return instruction_.operands.size(); }
  const Instruction& producer(size_t index) const;
  const ir::Values& leaves_of(size_t index) const { return bound_[producer(index).position]; }
  ir::Value* operand(size_t index) const;  // Which must be an array or a token.
  ir::Values operands() const;             // The leaves of all.

  const std::vector<Shape>& result_shapes() const { return instruction_.type.leaves; }
  const Shape& result_shape(size_t index = 0) const;

  int64_t only_dimension() const;  // Of `dimensions`.
  std::optional<std::string_view> FrontendAttribute(std::string_view key) const;

  // Builds an op with the results that the instruction declares.
  ir::Values Create(ir::Opcode opcode, ir::Values operands, ir::Attributes attributes = {},
                    std::vector<ir::Block> regions = {});

  // A called computation, as a region with the same parameters.
  ir::Block ImportCallee(size_t index) const;
  // Appends its ops to `block`, and returns its results.
  ir::Values InlineCallee(size_t index, std::span<ir::Value* const> arguments,
                          ir::Block& block) const;
  ir::Block& block() { return block_; }

 private:
  const Computation& callee(size_t index) const;

  const Instruction& instruction_;
  const std::vector<ir::Values>& bound_;
  const frontend::Devices& devices_;
  ir::Block& block_;
  ir::Builder builder_;
};

}  // namespace tilerun::hlo
