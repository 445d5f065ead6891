// Calls to handlers of the XLA FFI.

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/frontend/mlir/sharding_rules.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/ffi_call.pb.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Values;

namespace {

// Dictionaries can share entries, so their number is not bounded by the size of the bytecode.
constexpr int kMaxFfiAttributes = 1 << 16;
constexpr int kMaxFfiNesting = 32;
constexpr size_t kMaxFfiBytes = size_t{1} << 30;

void WriteElements(const Literal& literal, proto::FfiCall::Elements& out) {
  out.set_type(static_cast<uint32_t>(literal.shape().type));
  out.mutable_data()->assign(reinterpret_cast<const char*>(literal.data()), literal.bytes().size());
}

struct FfiTotals {
  size_t count = 0;
  size_t bytes = 0;
};

void WriteDictionary(const Attribute& dictionary, int depth, FfiTotals& totals,
                     proto::FfiCall::Dictionary& out) {
  auto entries = dictionary.AsDictionary();
  totals.count += entries.size();
  if (depth > kMaxFfiNesting || totals.count > kMaxFfiAttributes) {
    OverLimit(absl::StrFormat("it has more than %d attributes, or they nest more than %d deep",
                              kMaxFfiAttributes, kMaxFfiNesting));
  }
  std::ranges::sort(entries, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [name, value] : entries) {
    proto::FfiCall::Attribute& written = *out.add_attributes();
    written.set_name(std::string(name));
    switch (value.kind()) {
      case Attribute::Kind::kBool:
      case Attribute::Kind::kFloat:
      case Attribute::Kind::kInteger:
        WriteElements(value.AsScalar(), *written.mutable_scalar());
        break;
      case Attribute::Kind::kTensor:
        WriteElements(value.AsSmallLiteral(), *written.mutable_array());
        break;
      case Attribute::Kind::kString:
        written.set_text(std::string(value.AsString()));
        break;
      case Attribute::Kind::kDictionary:
        WriteDictionary(value, depth + 1, totals, *written.mutable_dictionary());
        break;
      default:
        Unsupported("the attribute " + std::string(name) +
                    " is not a scalar, a string, a NumPy array or a dictionary");
    }
    totals.bytes += name.size() + written.text().size() + written.array().data().size();
    if (totals.bytes > kMaxFfiBytes) {
      OverLimit(absl::StrFormat("its attributes have more than %d bytes", kMaxFfiBytes));
    }
  }
}

// For each array, its dimensions from the slowest in memory to the fastest.
std::vector<Dims> MemoryOrders(const Attribute& layouts, const std::vector<Shape>& shapes) {
  const std::vector<Attribute> list = layouts.AsArray();
  Require(list.empty() || list.size() == shapes.size(),
          "it needs a layout for each array, or none");
  std::vector<Dims> orders;
  for (const Shape& shape : shapes) {
    const Dims row_major = ir::Sequence(shape.rank());
    Dims order = list.empty() ? row_major : list[orders.size()].AsInts();
    if (!list.empty()) std::ranges::reverse(order);
    Require(std::ranges::is_permutation(order, row_major),
            "a layout must name each dimension once");
    orders.push_back(std::move(order));
  }
  return orders;
}

void WriteAliases(const SourceOp& op, const Values& operands, const std::vector<Shape>& results,
                  proto::FfiCall& call) {
  for (const Attribute& attribute : op.Get("output_operand_aliases").AsArray()) {
    const Attribute::Alias alias = attribute.AsAlias();
    if (!alias.operand_path.empty() || alias.result_path.size() > 1) {
      Unsupported("aliases within tuples are not supported");
    }
    const int64_t result = alias.result_path.empty() ? 0 : alias.result_path[0];
    Require(alias.operand >= 0 && alias.operand < std::ssize(operands) && result >= 0 &&
                result < std::ssize(results) && operands[alias.operand]->shape == results[result],
            "an alias must join an operand and a result of the same shape and layout");
    for (const proto::FfiCall::Alias& other : call.aliases()) {
      Require(other.operand() != alias.operand && other.result() != result,
              "an operand or a result has two aliases");
    }
    proto::FfiCall::Alias& written = *call.add_aliases();
    written.set_operand(alias.operand);
    written.set_result(result);
  }
}

}  // namespace

// JAX keeps a dictionary beside backend_config, which once had to be a string.
std::optional<Attribute> ConfigDictionary(const SourceOp& op) {
  const Attribute config = op.Get("backend_config");
  return config.kind() == Attribute::Kind::kDictionary ? config : op.Find("mhlo.backend_config");
}

Values ConvertFfiCall(SourceOp& op, ir::Attributes attributes) {
  ir::Builder& builder = op.builder();
  proto::FfiCall call;
  if (const std::optional<Attribute> config = ConfigDictionary(op)) {
    FfiTotals totals;
    WriteDictionary(*config, 0, totals, *call.mutable_attributes());
  }
  Values operands = op.operands();
  std::vector<Shape> shapes = op.result_shapes();
  const auto operand_orders = MemoryOrders(op.Get("operand_layouts"), ir::ShapesOf(operands));
  const auto result_orders = MemoryOrders(op.Get("result_layouts"), shapes);
  for (size_t i = 0; i < operands.size(); ++i) {
    call.add_operands()->mutable_order()->Add(operand_orders[i].begin(), operand_orders[i].end());
    operands[i] = builder.Transpose(operands[i], operand_orders[i]);
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    call.add_results()->mutable_order()->Add(result_orders[i].begin(), result_orders[i].end());
    shapes[i].dims = ir::Pick(shapes[i].dims, result_orders[i]);
  }
  WriteAliases(op, operands, shapes, call);
  attributes.Set(Attr::kFfiCall, call.SerializeAsString());
  if (const std::optional<proto::ShardingRule> rule = RuleOfHandler(op, call)) {
    attributes.Set(Attr::kShardingRule, rule->SerializeAsString());
  }
  Values results = ResultsOf(
      *builder.Create(Opcode::kCustomCall, std::move(operands), shapes, std::move(attributes)));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = builder.Transpose(results[i], ir::InversePermutation(result_orders[i]));
  }
  return results;
}

}  // namespace tilerun::frontend
