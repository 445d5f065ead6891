// Custom calls: those that only place an array, those that are ops by another name, and
// those that stay.

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/import/captures.h"
#include "compiler/import/converters.h"
#include "compiler/import/expansions.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/ffi_call.pb.h"

namespace tilerun::import {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;

namespace {

constexpr int64_t kTypedFfiVersion = 4;
// Dictionaries can share entries, so their number is not bounded by the size of the bytecode.
constexpr int kMaxFfiAttributes = 1 << 16;
constexpr int kMaxFfiNesting = 32;
constexpr size_t kMaxFfiBytes = size_t{1} << 30;

constexpr std::string_view kPlacementTargets[] = {"LayoutConstraint",
                                                  "MoveToDevice",
                                                  "MoveToHost",
                                                  "Pin",
                                                  "Sharding",
                                                  "Unpin",
                                                  "annotate_device_placement",
                                                  "xla.sdy.FuncResultSharding",
                                                  "xla.sdy.GlobalToLocalShape",
                                                  "xla.sdy.LocalToGlobalShape"};
constexpr std::string_view kPallasTargets[] = {"__gpu$xla.gpu.triton", "mosaic_gpu",
                                               "mosaic_gpu_v2",        "tpu_custom_call",
                                               "triton_kernel_call",   "triton_kernel_call_ffi"};

bool IsOneOf(std::string_view target, std::span<const std::string_view> targets) {
  return std::ranges::find(targets, target) != targets.end();
}

// JAX keeps a dictionary beside backend_config, which once had to be a string.
std::optional<Attribute> ConfigDictionary(const SourceOp& op) {
  const Attribute config = op.Get("backend_config");
  return config.kind() == Attribute::Kind::kDictionary ? config : op.Find("mhlo.backend_config");
}

// The direction of a comparator that only compares its first two arguments.
std::optional<ir::Direction> PlainDirection(const ir::Block& comparator) {
  if (comparator.results.size() != 1 || comparator.arguments.size() < 2) return std::nullopt;
  const ir::Op* compare = ProducerIf(comparator.results[0], Opcode::kCompare);
  if (compare == nullptr ||
      compare->operands != Values{comparator.argument(0), comparator.argument(1)}) {
    return std::nullopt;
  }
  const auto* direction =
      std::get_if<int64_t>(compare->attributes.Find(Attr::kComparisonDirection));
  return direction == nullptr ? std::nullopt
                              : std::optional(static_cast<ir::Direction>(*direction));
}

bool IsPositionAlong(const Value* value, int64_t dimension) {
  const ir::Op* iota = ProducerIf(value, Opcode::kIota);
  return iota != nullptr && value->shape.type == ElementType::kS32 &&
         iota->attributes == ir::Attributes{{Attr::kIotaDimension, dimension}};
}

// The k largest of `x` along `dimension`, with their positions.
Values TopKAlong(ir::Builder& builder, Value* x, int64_t dimension, int64_t k) {
  const Dims order = ir::Join(ir::OtherDims(x->shape.rank(), {&dimension, 1}), {dimension});
  x = builder.Transpose(x, order);
  Shape shape = x->shape;
  shape.dims.back() = k;
  const Shape shapes[] = {shape, shape.WithType(ElementType::kS32)};
  Values results = ResultsOf(*builder.Create(Opcode::kTopK, {x}, shapes, {{Attr::kK, k}}));
  for (Value*& result : results) result = builder.Transpose(result, ir::InversePermutation(order));
  return results;
}

Values ConvertApproxTopK(SourceOp& op) {
  const std::optional<Attribute> config = ConfigDictionary(op);
  const std::optional<Attribute> along = config ? config->Find("reduction_dim") : std::nullopt;
  const std::vector<Attribute> functions = op.Get("called_computations").AsArray();
  Require(along && functions.size() == 1, "ApproxTopK needs a reduction_dim and a comparator");
  Value* x = op.operand(0);
  const int64_t dimension = DimensionOf(x->shape, *along);
  const int64_t k = op.result_shape().dims[DimensionOf(op.result_shape(), *along)];
  ir::Block comparator = CopyCaptures(op.ImportFunction(functions[0].AsString()));
  return ApproxTopK(op.builder(), op.operands(), dimension, k, std::move(comparator));
}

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
    const Dims& dims = operands[i]->shape.dims;
    call.add_operands()->mutable_dims()->Add(dims.begin(), dims.end());
    operands[i] = builder.Transpose(operands[i], operand_orders[i]);
  }
  for (size_t i = 0; i < shapes.size(); ++i) {
    Dims& dims = shapes[i].dims;
    call.add_results()->mutable_dims()->Add(dims.begin(), dims.end());
    dims = ir::Pick(dims, result_orders[i]);
  }
  WriteAliases(op, operands, shapes, call);
  attributes.Set(Attr::kFfiCall, call.SerializeAsString());
  Values results = ResultsOf(
      *builder.Create(Opcode::kCustomCall, std::move(operands), shapes, std::move(attributes)));
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = builder.Transpose(results[i], ir::InversePermutation(result_orders[i]));
  }
  return results;
}

}  // namespace

bool OnlyPlacesItsOperands(std::string_view target) { return IsOneOf(target, kPlacementTargets); }

void RefuseForeignTarget(const std::string& target, bool calls_computation) {
  if (IsOneOf(target, kPallasTargets)) {
    Unsupported("compiled Pallas kernels (" + target + ") are not supported; pass interpret=True");
  }
  if (target == "CustomSPMDPartitioning") Unsupported("custom_partitioning is not supported");
  if (calls_computation) {
    Unsupported("the target " + target + " calls a computation, which is not supported");
  }
}

Values ApproxTopK(ir::Builder& builder, const Values& operands, int64_t dimension, int64_t k,
                  ir::Block comparator) {
  Value* x = operands[0];
  const Values arrays(operands.begin(), operands.begin() + std::ssize(operands) / 2);

  // Not every narrower float can be negated.
  if (arrays.size() == 2 && IsFloat(x->shape.type) && BitWidth(x->shape.type) >= 16 &&
      IsPositionAlong(arrays[1], dimension)) {
    const std::optional<ir::Direction> direction = PlainDirection(comparator);
    if (direction == ir::Direction::kGt) return TopKAlong(builder, x, dimension, k);
    if (direction == ir::Direction::kLt) {
      const Values top = TopKAlong(builder, builder.Unary(Opcode::kNegate, x), dimension, k);
      return {builder.Unary(Opcode::kNegate, top[0]), top[1]};
    }
  }
  ir::Op* sort = builder.Create(Opcode::kSort, arrays, ir::ShapesOf(arrays),
                                {{Attr::kDimension, dimension}, {Attr::kKeyCount, int64_t{0}}});
  sort->regions.push_back(std::move(comparator));
  Values results = ResultsOf(*sort);
  for (Value*& result : results) {
    Require(result->shape.dims == x->shape.dims, "the arrays differ in dimensions");
    result = builder.SliceInDim(result, dimension, 0, k);
  }
  return results;
}

Values ConvertCustomCall(SourceOp& op) {
  const std::string target(op.Get("call_target_name").AsString());
  if (OnlyPlacesItsOperands(target)) return op.operands();
  if (target == "SPMDFullToShardShape") return ConvertFullToShard(op);
  if (target == "SPMDShardToFullShape") return ConvertShardToFull(op);
  if (target == "xla.sdy.ShardingGroup")
    return op.result_shapes().empty() ? Values() : op.operands();
  if (target == "ragged_all_to_all") {
    if (const auto config = ConfigDictionary(op)) return ConvertRaggedAllToAll(op, *config);
  }
  if (target == "ApproxTopK") return ConvertApproxTopK(op);
  if (target == "TopK" || target == "mhlo.topk") return CreateTopK(op);
  if (target == "mhlo.tan") return CreateLike(op, Opcode::kTan, op.operands());
  if (auto results = CreateMathFunction(op, target, "tilerun.elementwise.")) return *results;
  if (target == "AllocateBuffer" || target == "CreateBuffer") {
    return {op.builder().Splat(op.result_shape(), 0)};
  }
  // Programs that an earlier release stored may hold this.
  if (target == "tilerun.elementwise.fma") return CreateLike(op, Opcode::kFma, op.operands());
  if (std::optional<Values> results = ConvertAsyncCall(op, target)) return *std::move(results);
  RefuseForeignTarget(target, !op.Get("called_computations").AsArray().empty());

  const Attribute config = op.Get("backend_config");
  const bool is_string = config.kind() == Attribute::Kind::kString;
  ir::Attributes attributes = {
      {Attr::kCallTargetName, target},
      {Attr::kBackendConfig, std::string(is_string ? config.AsString() : "")},
      {Attr::kHasSideEffect, op.Get("has_side_effect").AsInt()}};
  if (const auto devices = DevicesOfCall(op)) attributes.Set(Attr::kSharding, devices->ToString());
  if (op.Get("api_version").AsInt() == kTypedFfiVersion || ConfigDictionary(op)) {
    return ConvertFfiCall(op, std::move(attributes));
  }
  return CreateLike(op, Opcode::kCustomCall, op.operands(), std::move(attributes));
}

}  // namespace tilerun::import
