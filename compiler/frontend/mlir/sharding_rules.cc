#include "compiler/frontend/mlir/sharding_rules.h"

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {
namespace {

using Rule = proto::ShardingRule;

// Shardy's numbers for its attributes.
enum Code : uint8_t { kDimensionMapping = 8, kArrayMapping = 9, kOpRule = 10 };

ByteReader FieldsOf(const Attribute& attribute, Code code) {
  Require(attribute.kind() == Attribute::Kind::kSdy && attribute.code() == code,
          "sdy.sharding_rule is not a rule of Shardy's");
  return attribute.fields();
}

Dims ReadNumbers(ByteReader& fields) {
  Dims numbers(fields.Count());
  for (int64_t& number : numbers) number = fields.SignedVarint();
  return numbers;
}

std::vector<Shape> ArraysOf(const SourceOp& op) {
  return ir::Join(ir::ShapesOf(op.operands()), op.result_shapes());
}

void ReadArray(const Attribute& mapping, const Shape& shape, const Dims& sizes, Rule::Array& out) {
  ByteReader fields = FieldsOf(mapping, kArrayMapping);
  Require(fields.Count() == shape.dims.size(), "a sharding rule does not have its array's rank");
  Dims used;
  for (const int64_t size : shape.dims) {
    ByteReader dimension = FieldsOf(mapping.Next(fields), kDimensionMapping);
    const Dims factors = ReadNumbers(dimension);
    Rule::Dimension& written = *out.add_dimensions();
    for (const int64_t factor : factors) {
      Require(At(sizes, factor) >= 0 && !ir::Contains(used, factor),
              "a sharding rule has a factor twice in one array, or one of a negative size");
      used.push_back(factor);
      written.add_factors(static_cast<int32_t>(factor));
    }
    double product = 1;
    for (const int64_t factor : factors) product *= static_cast<double>(sizes[factor]);
    if (product != static_cast<double>(size)) written.clear_factors();  // It stays whole.
  }
}

Rule BatchRule(const std::vector<Shape>& arrays, int64_t batch_rank) {
  Rule rule;
  for (const Shape& shape : arrays) {
    Rule::Array& array = *rule.add_arrays();
    for (int32_t d = 0; d < shape.rank(); ++d) {
      Rule::Dimension& dimension = *array.add_dimensions();
      if (d >= batch_rank) continue;
      if (d == rule.factors_size()) rule.add_factors()->set_size(shape.dims[d]);
      dimension.add_factors(d);
      if (shape.dims[d] != rule.factors(d).size()) rule.mutable_factors(d)->set_role(Rule::WHOLE);
    }
  }
  return rule;
}

Dims FactorsOf(const Rule::Array& array) {
  Dims factors;
  for (const Rule::Dimension& dimension : array.dimensions()) {
    factors.insert(factors.end(), dimension.factors().begin(), dimension.factors().end());
  }
  return factors;
}

void Transpose(const proto::FfiCall::Buffer& buffer, Rule::Array& array) {
  const Rule::Array before = array;
  for (int d = 0; d < buffer.order_size(); ++d) {
    *array.mutable_dimensions(d) = before.dimensions(static_cast<int>(buffer.order(d)));
  }
}

// A handler is not told where its shard lies, and nobody adds up its results.
void KeepUnsafeFactorsWhole(const proto::FfiCall& call, Rule& rule) {
  std::vector<Dims> factors;
  for (const Rule::Array& array : rule.arrays()) factors.push_back(FactorsOf(array));
  const auto results = factors.begin() + call.operands_size();
  for (int i = 0; i < rule.factors_size(); ++i) {
    const auto has_it = [&](const Dims& of_array) { return ir::Contains(of_array, i); };
    const auto keeps_alias = [&](const proto::FfiCall::Alias& alias) {
      return rule.arrays(static_cast<int>(alias.operand())).SerializeAsString() ==
             rule.arrays(call.operands_size() + static_cast<int>(alias.result()))
                 .SerializeAsString();
    };
    if (rule.factors(i).role() != Rule::FREE || std::none_of(factors.begin(), results, has_it) ||
        !std::all_of(results, factors.end(), has_it) ||
        !std::ranges::all_of(call.aliases(), keeps_alias)) {
      rule.mutable_factors(i)->set_role(Rule::WHOLE);
    }
  }
}

}  // namespace

std::optional<int64_t> BatchRank(const SourceOp& op) {
  const std::optional<Attribute> all = op.FindExtra("mhlo.frontend_attributes");
  const std::optional<Attribute> text = all ? all->Find("num_batch_dims") : std::nullopt;
  if (!text) return std::nullopt;
  int64_t rank = 0;
  Require(absl::SimpleAtoi(std::string(text->AsString()), &rank) && rank >= 0,
          "num_batch_dims is not a number of dimensions");
  return rank;
}

std::optional<Rule> WrittenRule(const SourceOp& op) {
  const std::optional<Attribute> attribute = op.FindExtra("sdy.sharding_rule");
  if (!attribute) return std::nullopt;
  ByteReader fields = FieldsOf(*attribute, kOpRule);
  const Dims sizes = ReadNumbers(fields);
  Rule rule;
  for (const int64_t size : sizes) rule.add_factors()->set_size(size);
  for (const std::vector<Shape>& side : {ir::ShapesOf(op.operands()), op.result_shapes()}) {
    Require(fields.Count() == side.size(), "a sharding rule needs a part for each array");
    for (const Shape& shape : side) {
      ReadArray(attribute->Next(fields), shape, sizes, *rule.add_arrays());
    }
  }
  const auto factor = [&](int64_t index) {
    At(sizes, index);
    return rule.mutable_factors(static_cast<int>(index));
  };
  for (const Rule::Role role : {Rule::REDUCED, Rule::WHOLE, Rule::SHIFTED}) {
    for (const int64_t index : ReadNumbers(fields)) factor(index)->set_role(role);
  }
  for (const int64_t index : ReadNumbers(fields)) factor(index)->set_blocks_propagation(true);
  return rule;
}

std::optional<Rule> RuleOfHandler(const SourceOp& op, const proto::FfiCall& call) {
  if (op.devices().partition_count == 1) return std::nullopt;
  // Beside a batch, the written rule calls even the rows of a matrix free.
  const std::optional<int64_t> batch_rank = BatchRank(op);
  std::optional<Rule> rule = batch_rank ? BatchRule(ArraysOf(op), *batch_rank) : WrittenRule(op);
  if (!rule) return std::nullopt;
  int array = 0;
  for (const auto* buffers : {&call.operands(), &call.results()}) {
    for (const auto& buffer : *buffers) Transpose(buffer, *rule->mutable_arrays(array++));
  }
  KeepUnsafeFactorsWhole(call, *rule);
  return rule;
}

}  // namespace tilerun::frontend
