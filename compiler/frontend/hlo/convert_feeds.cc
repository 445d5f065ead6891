// HLO's infeed and outfeed, as the custom calls of driver/runtime/feed_thunks.h. An op's config
// is the name of its feed, by default "infeed" or "outfeed".

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/frontend/hlo/converters.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"

namespace tilerun::hlo {

using ir::Value;
using ir::Values;

namespace {

std::string NumpyName(ElementType type) {
  const std::string bits = std::to_string(BitWidth(type));
  if (type == ElementType::kPred) return "bool";
  if (type == ElementType::kBF16) return "bfloat16";
  if (IsInteger(type)) return (IsSigned(type) ? "int" : "uint") + bits;
  if (IsComplex(type)) return "complex" + bits;
  Require(IsFloat(type), "a feed cannot hold a token");
  const std::string format(Name(type).substr(1 + bits.size()));  // The "e5m2" of "f8e5m2".
  return absl::StrCat("float", bits, format.empty() ? "" : "_", format);
}

std::string Structure(const wire::Shape& shape) {
  if (!IsTuple(shape)) return "*";
  const auto append = [](std::string* out, const wire::Shape& member) {
    *out += Structure(member);
  };
  return absl::StrCat("(", absl::StrJoin(shape.members(), ", ", append),
                      shape.members_size() == 1 ? ",)" : ")");
}

// What the Python package calls the type of such an element: see `describe` in _elements.py.
std::string Signature(const wire::Shape& element) {
  const auto append = [](std::string* out, const Shape& leaf) {
    absl::StrAppend(out, NumpyName(leaf.type), "[", absl::StrJoin(leaf.dims, ","), "]");
  };
  std::string text = absl::StrJoin(Type(element).leaves, ", ", append);
  if (!IsTuple(element)) return text;
  return absl::StrCat(text, text.empty() ? "" : " ", "as ", Structure(element));
}

Value* Handle(SourceOp& op, const std::string& config) {
  const std::string& name = config.empty() ? op.fields().opcode() : config;
  return op.builder().CreateOne(ir::Opcode::kCustomCall, {}, {ElementType::kS32, {}},
                                ir::CallAttributes(ir::Builtin::kFeedHandle, "name=" + name));
}

}  // namespace

// Ops with a side effect keep their order, so the token only passes through.
Values ConvertInfeed(SourceOp& op) {
  const wire::Shape& shape = op.fields().shape();
  Require(IsTuple(shape) && shape.members_size() == 2, "it must return an element and a token");
  const ir::Op* dequeue =
      op.builder().Create(ir::Opcode::kCustomCall, {Handle(op, op.fields().infeed_config())},
                          Type(shape.members(0)).leaves,
                          ir::CallAttributes(ir::Builtin::kDequeue, Signature(shape.members(0))));
  return ir::Join(ResultsOf(*dequeue), {op.operand(0)});
}

Values ConvertOutfeed(SourceOp& op) {
  Values operands = ir::Join({Handle(op, op.fields().outfeed_config())}, op.leaves_of(0));
  op.builder().Create(
      ir::Opcode::kCustomCall, std::move(operands), {},
      ir::CallAttributes(ir::Builtin::kEnqueue, Signature(op.producer(0).fields.shape())));
  return {op.operand(1)};
}

}  // namespace tilerun::hlo
