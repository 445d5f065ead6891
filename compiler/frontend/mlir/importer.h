// Walks the ops of a module from `main`, inlining calls, and hands each to its converter.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/frontend/mlir/attributes.h"
#include "compiler/frontend/mlir/bytecode.h"
#include "compiler/frontend/mlir/locations.h"
#include "compiler/frontend/mlir/mlir_import.h"
#include "compiler/frontend/mlir/op_table.h"
#include "compiler/frontend/mlir/sdy_reader.h"
#include "compiler/frontend/mlir/size_budget.h"
#include "compiler/ir/builder.h"

namespace tilerun::frontend {

// All methods here throw a Refusal.
class Importer {
 public:
  Importer(const Bytecode& bytecode, const Devices& devices);

  const Devices& devices() const { return devices_; }
  SdyReader& sdy() { return sdy_; }

  // The HLO shardings of the values that have one. SPMDFullToShardShape needs its operand's.
  absl::flat_hash_map<ValueId, spmd::Annotation>& hlo_annotations() { return hlo_annotations_; }

  const EncodedOp& Function(std::string_view name) const;

  // Refuses recursion, and a function that would be too large once its calls are inlined.
  void CheckSize(const EncodedOp& function) { InlinedSize(function, 0); }

  // The new block may use values of the blocks around it: see captures.h.
  ir::Block ImportRegion(const EncodedRegion& region, const ir::Location& caller);

  // Appends the region's ops to `block`, and returns what it returns.
  ir::Values Inline(const EncodedRegion& region, std::span<ir::Value* const> arguments,
                    ir::Block& block, const ir::Location& caller);

  // Looks among the op's properties, then in its dictionary.
  std::optional<Attribute> FindAttribute(const EncodedOp& op, std::string_view name);
  Attribute GetAttribute(const EncodedOp& op, std::string_view name);
  Attribute AttributeAt(uint64_t index) { return {bytecode_, types_, index}; }

  // Like Attribute::AsTensor, but all inlined copies of a constant share their bytes.
  const Attribute::Tensor& SharedTensor(const Attribute& attribute);

  const ValueType& TypeOf(ValueId value) { return types_.Of(value); }

 private:
  int64_t InlinedSize(const EncodedOp& function, int depth);
  int64_t InlinedSize(const EncodedRegion& region, int depth);
  void Convert(const EncodedOp& op, ir::Block& block, const ir::Location& caller);
  ir::Values Operands(const EncodedOp& op) const;
  void Bind(ValueRange ids, std::span<ir::Value* const> values);

  const Bytecode& bytecode_;
  const Devices& devices_;
  SdyReader sdy_;
  absl::flat_hash_map<ValueId, spmd::Annotation> hlo_annotations_;
  TypeTable types_;
  LocationTable locations_;
  std::vector<const OpInfo*> infos_;  // By op name.
  absl::flat_hash_map<std::string_view, const EncodedOp*> functions_;
  absl::flat_hash_map<const EncodedOp*, int64_t> inlined_sizes_;
  absl::flat_hash_map<uint64_t, Attribute::Tensor> tensors_;
  // The leaves of each value. With no recursion, each call may overwrite those of the last.
  std::vector<absl::InlinedVector<ir::Value*, 1>> bindings_;
  SizeBudget budget_;
  int depth_ = 0;
};

// The one region of a function.
const EncodedRegion& BodyOf(const EncodedOp& function);

// One op of the bytecode, as its converter sees it. Tuples are flattened, and operands have the
// valid shapes that the bytecode declares. The importer checks the shapes of what a converter
// returns and the verifier checks what it builds, so it need only check what it relies on itself.
class SourceOp {
 public:
  SourceOp(Importer& importer, const EncodedOp& op, const OpInfo& info, ir::Values operands,
           ir::Block& block, ir::Location location, const ir::Location& caller);

  ir::Builder& builder() { return builder_; }
  const OpInfo& info() const { return info_; }
  const Devices& devices() const { return importer_.devices(); }
  SdyReader& sdy() { return importer_.sdy(); }

  const ir::Values& operands() const { return operands_; }
  ir::Value* operand(size_t index) const;
  const ValueType& operand_type(size_t index) const;  // Before flattening.
  std::vector<Shape> result_shapes() const;
  const Shape& result_shape() const;  // Of the first.

  std::optional<Attribute> Find(std::string_view name) const {
    return importer_.FindAttribute(op_, name);
  }
  Attribute Get(std::string_view name) const { return importer_.GetAttribute(op_, name); }
  const Attribute::Tensor& GetTensor(std::string_view name) const {
    return importer_.SharedTensor(Get(name));
  }

  // Looks only in the dictionary.
  std::optional<Attribute> FindExtra(std::string_view name) const;

  void NoteHloAnnotation(spmd::Annotation of_result);
  const spmd::Annotation* HloAnnotationOfOperand() const;  // Null if it has none.

  // The properties that the IR knows by the same name.
  ir::Attributes CommonAttributes() const;

  // These blocks may use values of the blocks around them: see captures.h.
  size_t region_count() const { return op_.regions.size(); }
  ir::Block ImportRegion(size_t index);
  ir::Block ImportFunction(std::string_view name);

  // Both take this op's operands as their arguments.
  ir::Values InlineRegion();
  ir::Values InlineFunction(std::string_view name);

 private:
  const EncodedRegion& region(size_t index) const;

  Importer& importer_;
  const EncodedOp& op_;
  const OpInfo& info_;
  ir::Values operands_;
  ir::Block& block_;
  ir::Builder builder_;
  const ir::Location& caller_;
};

}  // namespace tilerun::frontend
