#include "compiler/frontend/mlir/importer.h"

#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/frontend/mlir/converters.h"

namespace tilerun::frontend {
namespace {

constexpr int64_t kBeingMeasured = -1;

void CheckDepth(int depth) {
  if (depth > kMaxCallDepth) {
    OverLimit(absl::StrFormat("calls and regions nest more than %d deep", kMaxCallDepth));
  }
}

// The name that users know: "stablehlo.add" for VHLO's "add_v1".
std::string PublicName(const Bytecode::OpName& name) {
  if (name.dialect == "vhlo") return "stablehlo." + std::string(WithoutVersion(name.name));
  return std::string(name.dialect) + "." + std::string(name.name);
}

}  // namespace

const EncodedRegion& BodyOf(const EncodedOp& function) {
  Require(function.regions.size() == 1, "a module or a function must have one region");
  return function.regions[0];
}

Importer::Importer(const Bytecode& bytecode, const Devices& devices)
    : bytecode_(bytecode),
      devices_(devices),
      sdy_(devices.partition_count),
      types_(bytecode),
      bindings_(bytecode.value_types.size()) {
  infos_.reserve(bytecode.op_names.size());
  for (const Bytecode::OpName& name : bytecode.op_names) infos_.push_back(FindOpInfo(name));
  for (const EncodedOp& op : BodyOf(bytecode.module).ops) {
    const Bytecode::OpName& name = bytecode.op_names[op.name];
    Require(op.results.count == 0, "a value is defined outside all functions");
    if (name.dialect == "func") {
      Unsupported("the program must be a StableHLO portable artifact, in the VHLO dialect");
    }
    if (name.name == "func_v1") functions_[GetAttribute(op, "sym_name").AsString()] = &op;
    if (name.dialect == "sdy" && name.name == "mesh" && devices.count() > 1) {
      sdy_.AddMesh(GetAttribute(op, "sym_name").AsString(), GetAttribute(op, "mesh"));
    }
  }
  Require(bytecode.module.regions[0].arguments.count == 0, "a module has arguments");
}

const EncodedOp& Importer::Function(std::string_view name) const {
  const auto found = functions_.find(name);
  if (found == functions_.end()) Invalid("there is no function named " + std::string(name));
  return *found->second;
}

int64_t Importer::InlinedSize(const EncodedOp& function, int depth) {
  const auto [known, is_new] = inlined_sizes_.try_emplace(&function, kBeingMeasured);
  if (is_new) {
    const int64_t size = InlinedSize(BodyOf(function), depth);
    return inlined_sizes_[&function] = size;
  }
  if (known->second == kBeingMeasured) {
    Unsupported(absl::StrFormat("the function %s calls itself, and recursion is not supported",
                                std::string(GetAttribute(function, "sym_name").AsString())));
  }
  return known->second;
}

int64_t Importer::InlinedSize(const EncodedRegion& region, int depth) {
  CheckDepth(depth);
  int64_t size = 0;
  const auto add_callee = [&](const Attribute& name) {
    size += InlinedSize(Function(name.AsString()), depth + 1);
  };
  for (const EncodedOp& op : region.ops) {
    ++size;
    for (const EncodedRegion& inner : op.regions) size += InlinedSize(inner, depth + 1);
    if (infos_[op.name] != nullptr) {
      const std::string_view name = WithoutVersion(bytecode_.op_names[op.name].name);
      if (name == "call") add_callee(GetAttribute(op, "callee"));
      if (name == "composite") add_callee(GetAttribute(op, "decomposition"));
      if (name == "custom_call") {
        std::ranges::for_each(GetAttribute(op, "called_computations").AsArray(), add_callee);
      }
    }
    if (size > kMaxImportedOps) {
      OverLimit(absl::StrFormat("the program has more than %d ops once its calls are inlined",
                                kMaxImportedOps));
    }
  }
  return size;
}

ir::Block Importer::ImportRegion(const EncodedRegion& region, const ir::Location& caller) {
  ir::Block block;
  for (size_t i = 0; i < region.arguments.count; ++i) {
    for (const Shape& shape : TypeOf(region.arguments.first + i).leaves) block.AddArgument(shape);
  }
  block.results = Inline(region, ir::ArgumentsOf(block), block, caller);
  return block;
}

ir::Values Importer::Inline(const EncodedRegion& region, std::span<ir::Value* const> arguments,
                            ir::Block& block, const ir::Location& caller) {
  Require(!region.ops.empty() &&
              WithoutVersion(bytecode_.op_names[region.ops.back().name].name) == "return",
          "a region does not end in a return");
  CheckDepth(++depth_);
  Bind(region.arguments, arguments);
  for (const EncodedOp& op : std::span(region.ops).first(region.ops.size() - 1)) {
    Convert(op, block, caller);
  }
  --depth_;
  return Operands(region.ops.back());
}

void Importer::Convert(const EncodedOp& op, ir::Block& block, const ir::Location& caller) {
  const ir::Location location = locations_.Get(AttributeAt(op.location), caller);
  try {
    const OpInfo* info = infos_[op.name];
    if (info == nullptr || info->convert == nullptr) Unsupported("this op is not supported");
    SourceOp source(*this, op, *info, Operands(op), block, location, caller);
    ir::Values results = info->convert(source);
    if (devices_.partition_count > 1) results = ApplyAnnotations(source, std::move(results));
    Bind(op.results, results);
    budget_.ChargeNewOps(block);
  } catch (Refusal& refusal) {
    if (!std::exchange(refusal.names_op, true)) {
      refusal.message =
          absl::StrFormat("%s%s: %s", PublicName(bytecode_.op_names[op.name]),
                          location ? " at " + location->ToString() : "", refusal.message);
    }
    throw;
  }
}

ir::Values Importer::Operands(const EncodedOp& op) const {
  ir::Values values;
  values.reserve(op.operands.size());
  for (const ValueId id : op.operands) {
    values.insert(values.end(), bindings_[id].begin(), bindings_[id].end());
  }
  return values;
}

void Importer::Bind(ValueRange ids, std::span<ir::Value* const> values) {
  constexpr const char* kWrongCount = "the number of values differs from what is declared";
  for (ValueId id = ids.first; id < ids.first + ids.count; ++id) {
    const std::vector<Shape>& shapes = TypeOf(id).leaves;
    Require(shapes.size() <= values.size(), kWrongCount);
    bindings_[id].clear();
    for (const Shape& shape : shapes) {
      if (values[0]->shape != shape) {
        Invalid(absl::StrFormat("a value is declared as %s but is %s", shape.ToString(),
                                values[0]->shape.ToString()));
      }
      bindings_[id].push_back(values[0]);
      values = values.subspan(1);
    }
  }
  Require(values.empty(), kWrongCount);
}

std::optional<Attribute> Importer::FindAttribute(const EncodedOp& op, std::string_view name) {
  if (const OpInfo* info = infos_[op.name]) {
    ByteReader reader(op.properties);
    for (const OpInfo::Property& property : info->properties) {
      const uint64_t index = reader.Varint();
      if (property.name == name) return AttributeAt(index);
    }
  }
  return op.dictionary ? AttributeAt(*op.dictionary).Find(name) : std::nullopt;
}

Attribute Importer::GetAttribute(const EncodedOp& op, std::string_view name) {
  const std::optional<Attribute> attribute = FindAttribute(op, name);
  if (!attribute) Invalid("the attribute " + std::string(name) + " is missing");
  return *attribute;
}

const Attribute::Tensor& Importer::SharedTensor(const Attribute& attribute) {
  const auto found = tensors_.find(attribute.index());
  if (found != tensors_.end()) return found->second;
  return tensors_.emplace(attribute.index(), attribute.AsTensor()).first->second;
}

SourceOp::SourceOp(Importer& importer, const EncodedOp& op, const OpInfo& info, ir::Values operands,
                   ir::Block& block, ir::Location location, const ir::Location& caller)
    : importer_(importer),
      op_(op),
      info_(info),
      operands_(std::move(operands)),
      block_(block),
      builder_(block, std::move(location)),
      caller_(caller) {}

ir::Value* SourceOp::operand(size_t index) const {
  Require(index < operands_.size(), "an operand is missing");
  return operands_[index];
}

const ValueType& SourceOp::operand_type(size_t index) const {
  Require(index < op_.operands.size(), "an operand is missing");
  return importer_.TypeOf(op_.operands[index]);
}

std::vector<Shape> SourceOp::result_shapes() const {
  std::vector<Shape> shapes;
  for (size_t i = 0; i < op_.results.count; ++i) {
    const std::vector<Shape>& leaves = importer_.TypeOf(op_.results.first + i).leaves;
    shapes.insert(shapes.end(), leaves.begin(), leaves.end());
  }
  return shapes;
}

const Shape& SourceOp::result_shape() const {
  Require(op_.results.count > 0 && !importer_.TypeOf(op_.results.first).leaves.empty(),
          "a result is missing");
  return importer_.TypeOf(op_.results.first).leaves[0];
}

std::optional<Attribute> SourceOp::FindExtra(std::string_view name) const {
  return op_.dictionary ? importer_.AttributeAt(*op_.dictionary).Find(name) : std::nullopt;
}

void SourceOp::NoteHloAnnotation(spmd::Annotation of_result) {
  importer_.hlo_annotations().insert_or_assign(op_.results.first, std::move(of_result));
}

const spmd::Annotation* SourceOp::HloAnnotationOfOperand() const {
  Require(!op_.operands.empty(), "an operand is missing");
  const auto found = importer_.hlo_annotations().find(op_.operands[0]);
  return found == importer_.hlo_annotations().end() ? nullptr : &found->second;
}

ir::Attributes SourceOp::CommonAttributes() const {
  ir::Attributes attributes;
  ByteReader reader(op_.properties);
  for (const OpInfo::Property& property : info_.properties) {
    const uint64_t index = reader.Varint();
    if (!property.attr) continue;
    const Attribute value = importer_.AttributeAt(index);
    if (value.kind() == Attribute::Kind::kTensor) {
      attributes.Set(*property.attr, value.AsInts());
    } else {
      attributes.Set(*property.attr, value.AsInt());
    }
  }
  return attributes;
}

const EncodedRegion& SourceOp::region(size_t index) const {
  Require(index < op_.regions.size(), "a region is missing");
  return op_.regions[index];
}

ir::Block SourceOp::ImportRegion(size_t index) {
  return importer_.ImportRegion(region(index), caller_);
}

ir::Block SourceOp::ImportFunction(std::string_view name) {
  return importer_.ImportRegion(BodyOf(importer_.Function(name)), builder_.location());
}

ir::Values SourceOp::InlineRegion() {
  // That of an async_start may use the operands as they are.
  const bool takes_operands = region(0).arguments.count > 0;
  return importer_.Inline(region(0), takes_operands ? operands_ : ir::Values(), block_,
                          builder_.location());
}

ir::Values SourceOp::InlineFunction(std::string_view name) {
  return importer_.Inline(BodyOf(importer_.Function(name)), operands_, block_, builder_.location());
}

}  // namespace tilerun::frontend
