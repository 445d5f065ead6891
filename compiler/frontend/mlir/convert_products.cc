// Convolutions, and the older spellings of dot_general.

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

bool Has(std::string_view labels, char label) { return labels.find(label) != std::string::npos; }

// An array with a letter for each dimension.
struct Labelled {
  Value* value;
  std::string labels;

  Dims DimsOf(std::string_view wanted) const {
    Dims dims;
    for (const char label : wanted) dims.push_back(static_cast<int64_t>(labels.find(label)));
    return dims;
  }

  // The labels that are in `others` if `present`, or else those that are not.
  std::string Filter(std::string_view others, bool present) const {
    std::string kept = labels;
    std::erase_if(kept, [&](char label) { return Has(others, label) != present; });
    return kept;
  }
};

std::string CheckedLabels(std::string_view labels, const Shape& shape) {
  for (const char label : labels) {
    if (!absl::ascii_isalpha(label) || std::ranges::count(labels, label) > 1) {
      Unsupported("only distinct letters are supported as the labels of an array");
    }
  }
  Require(std::ssize(labels) == shape.rank(), "the labels do not match an array's rank");
  return std::string(labels);
}

// Sums over the dimensions whose labels are not `needed`.
Labelled SumUnneeded(ir::Builder& builder, Labelled x, std::string_view needed) {
  const Dims summed = x.DimsOf(x.Filter(needed, false));
  if (summed.empty()) return x;
  const ElementType type = x.value->shape.type;
  const ir::Op* sum = builder.Reduce({x.value}, {builder.Splat({type, {}}, 0)}, summed,
                                     ir::BinaryRegion(Opcode::kAdd, type));
  return {sum->result(), x.Filter(needed, true)};
}

Labelled Contract(ir::Builder& builder, const Labelled& lhs, const Labelled& rhs,
                  std::string_view output, ElementType type) {
  const Labelled shared{nullptr, lhs.Filter(rhs.labels, true)};
  const std::string batch = shared.Filter(output, true);
  const std::string summed = shared.Filter(output, false);
  const std::string from_lhs = batch + lhs.Filter(rhs.labels, false);
  const std::string from_rhs = rhs.Filter(lhs.labels, false);
  Shape shape{type, ir::Join(ir::Pick(lhs.value->shape.dims, lhs.DimsOf(from_lhs)),
                             ir::Pick(rhs.value->shape.dims, rhs.DimsOf(from_rhs)))};
  return {builder.CreateOne(Opcode::kDotGeneral, {lhs.value, rhs.value}, std::move(shape),
                            {{Attr::kLhsBatchingDimensions, lhs.DimsOf(batch)},
                             {Attr::kRhsBatchingDimensions, rhs.DimsOf(batch)},
                             {Attr::kLhsContractingDimensions, lhs.DimsOf(summed)},
                             {Attr::kRhsContractingDimensions, rhs.DimsOf(summed)}}),
          from_lhs + from_rhs};
}

}  // namespace

// Also a dynamic_conv, whose third operand gives the padding.
Values ConvertConvolution(SourceOp& op) {
  ir::Attributes attributes = op.CommonAttributes();
  if (op.operands().size() > 2) attributes.Set(Attr::kPadding, ConstantIntegers(op.operand(2)));
  Value* kernel =
      ReverseWindows(op.builder(), op.operand(1), op.Get("kernel_spatial_dimensions").AsInts(),
                     op.Get("window_reversal").AsInts());
  return CreateLike(op, Opcode::kConvolution, {op.operand(0), kernel}, std::move(attributes));
}

Values ConvertDot(SourceOp& op) {
  return CreateLike(op, Opcode::kDotGeneral, op.operands(),
                    {{Attr::kLhsBatchingDimensions, Dims()},
                     {Attr::kRhsBatchingDimensions, Dims()},
                     {Attr::kLhsContractingDimensions, Dims{op.operand(0)->shape.rank() - 1}},
                     {Attr::kRhsContractingDimensions, Dims{0}}});
}

// Also a unary_einsum.
Values ConvertEinsum(SourceOp& op) {
  ir::Builder& builder = op.builder();
  const std::string_view config = op.Get("einsum_config").AsString();
  const size_t arrow = config.find("->");
  if (arrow == std::string::npos) Unsupported("an einsum without \"->\" is not supported");
  const std::string_view inputs = config.substr(0, arrow);
  const size_t comma = inputs.find(',');
  const std::string output = CheckedLabels(config.substr(arrow + 2), op.result_shape());
  Require(std::ranges::all_of(output, [&](char label) { return Has(inputs, label); }),
          "a label of the result is in no operand");

  Labelled x{op.operand(0), CheckedLabels(inputs.substr(0, comma), op.operand(0)->shape)};
  if (comma == std::string::npos) {
    x = SumUnneeded(builder, x, output);
  } else {
    Labelled y{op.operand(1), CheckedLabels(inputs.substr(comma + 1), op.operand(1)->shape)};
    x = SumUnneeded(builder, x, output + y.labels);
    y = SumUnneeded(builder, y, output + x.labels);
    x = Contract(builder, x, y, output, op.result_shape().type);
  }
  return {builder.Transpose(x.value, x.DimsOf(output))};
}

}  // namespace tilerun::frontend
