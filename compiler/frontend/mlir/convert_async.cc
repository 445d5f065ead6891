// JAX writes an asynchronous collective as two custom calls, with its settings in JSON. The first
// becomes the whole collective, since the planner overlaps each with whatever work it can.

#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "compiler/frontend/expand/captures.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"

namespace tilerun::frontend {
namespace {

using ir::Attr;
using ir::Opcode;
using ir::Values;
using Json = google::protobuf::Value;

constexpr std::pair<std::string_view, Opcode> kCollectives[] = {
    {"all-gather", Opcode::kAllGather},
    {"all-reduce", Opcode::kAllReduce},
    {"all-to-all", Opcode::kAllToAll},
    {"collective-permute", Opcode::kCollectivePermute},
    {"reduce-scatter", Opcode::kReduceScatter}};

constexpr std::pair<const char*, Attr> kDimensions[] = {
    {"all_gather_dimension", Attr::kDimension},
    {"concat_dimension", Attr::kConcatDimension},
    {"scatter_dimension", Attr::kDimension},
    {"split_dimension", Attr::kSplitDimension}};

int64_t IntegerOf(const Json& json) {
  const double number = json.number_value();
  Require(json.kind_case() == Json::kNumberValue && number == std::floor(number) &&
              std::abs(number) <= INT32_MAX,
          "async_collective_config has something else where an integer belongs");
  return static_cast<int64_t>(number);
}

class Config {
 public:
  explicit Config(const SourceOp& op) {
    std::optional<Attribute> text = op.FindExtra("mhlo.frontend_attributes");
    if (text) text = text->Find("async_collective_config");
    if (!text ||
        !google::protobuf::util::JsonStringToMessage(std::string(text->AsString()), &json_).ok()) {
      Invalid("it needs a JSON object as its async_collective_config");
    }
  }

  const Json* Find(const char* name) const {
    const auto found = json_.fields().find(name);
    return found == json_.fields().end() ? nullptr : &found->second;
  }

  // The rows of a table, one after the other, and their length.
  std::pair<Dims, int64_t> Table(const char* name) const {
    const Json* table = Find(name);
    if (table == nullptr) Invalid(std::string("async_collective_config has no ") + name);
    Dims numbers;
    int64_t row_size = 0;
    for (const Json& row : table->list_value().values()) {
      Require(numbers.empty() || row.list_value().values_size() == row_size,
              "the rows of a table in async_collective_config differ in length");
      row_size = row.list_value().values_size();
      for (const Json& number : row.list_value().values()) numbers.push_back(IntegerOf(number));
    }
    return {std::move(numbers), row_size};
  }

  Numbering numbering() const {
    const Json* channel = Find("channel_id");
    const Json* is_global = Find("use_global_device_ids");
    return NumberingOf(channel ? IntegerOf(*channel) : 0,
                       is_global ? std::optional(is_global->bool_value()) : std::nullopt);
  }

 private:
  google::protobuf::Struct json_;
};

Values ConvertStart(SourceOp& op, Opcode opcode) {
  const Config config(op);
  if (opcode == Opcode::kCollectivePermute) {
    Dims pairs = DevicePairs(config.Table("permutation").first, config.numbering(), op.devices());
    return {Permute(op.builder(), op.operand(0), std::move(pairs), op.devices())};
  }
  ir::Attributes attributes;
  auto [numbers, row_size] = config.Table("replica_groups");
  if (SetGroups(std::move(numbers), row_size, config.numbering(), op.devices(), attributes) == 1) {
    return op.operands();
  }
  for (const auto& [name, attr] : kDimensions) {
    if (const Json* dimension = config.Find(name)) attributes.Set(attr, IntegerOf(*dimension));
  }
  std::vector<ir::Block> regions;
  for (const Attribute& combiner : op.Get("called_computations").AsArray()) {
    regions.push_back(CopyCaptures(op.ImportFunction(combiner.AsString())));
  }
  return CreateLike(op, opcode, op.operands(), std::move(attributes), std::move(regions));
}

}  // namespace

std::optional<Values> ConvertAsyncCall(SourceOp& op, std::string_view target) {
  for (const auto& [name, opcode] : kCollectives) {
    if (!target.starts_with(name)) continue;
    if (target.substr(name.size()) == "-start") return ConvertStart(op, opcode);
    if (target.substr(name.size()) == "-done") return op.operands();
  }
  return std::nullopt;
}

}  // namespace tilerun::frontend
