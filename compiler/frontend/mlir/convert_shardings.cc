// Annotations, as Shardy writes them and as HLO shardings. With one partition they say nothing.

#include <string>
#include <utility>

#include "absl/strings/str_join.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/frontend/mlir/converters.h"
#include "compiler/ir/dims.h"
#include "compiler/spmd/text_reader.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;
using ir::Values;
using spmd::Annotation;
using spmd::Split;

namespace {

constexpr std::string_view kSdySharding = "sdy.sharding";
constexpr std::string_view kHloSharding = "mhlo.sharding";

int64_t PartitionCount(const SourceOp& op) { return op.devices().partition_count; }

bool IsUnknown(std::string_view sharding) { return sharding.starts_with("{unknown"); }

Sharding ReadHloSharding(std::string_view bytes) {
  return OrRefuse(bytes.starts_with('{') ? Sharding::Parse(bytes) : Sharding::FromProto(bytes));
}

Value* Constrain(SourceOp& op, Value* x, const Annotation& annotation) {
  return frontend::Constrain(op.builder(), x, annotation, PartitionCount(op));
}

Values ApplyHloSharding(SourceOp& op, std::string_view text, Values results) {
  if (IsUnknown(text)) {
    spmd::TextReader reader(text);
    if (reader.Take("{unknown shard_as") || reader.Take("{unknown shard_like")) {
      AddToGroup(op.builder(), results[0], OrRefuse(reader.Number()));
    }
    return results;
  }
  const Sharding sharding = ReadHloSharding(text);
  const bool is_tuple = sharding.kind() == Sharding::Kind::kTuple;
  Require(!is_tuple || sharding.elements().size() == results.size(),
          "it needs a sharding for each result");
  for (size_t i = 0; i < results.size(); ++i) {
    Annotation annotation = OrRefuse(Annotation::Of(is_tuple ? sharding.elements()[i] : sharding,
                                                    results[i]->shape, PartitionCount(op)));
    if (const auto config = op.Find("backend_config");
        config && config->kind() == Attribute::Kind::kString) {
      annotation.open_dims = UnspecifiedDims(config->AsString());
    }
    results[i] = Constrain(op, results[i], annotation);
    op.NoteHloAnnotation(std::move(annotation));
  }
  return results;
}

std::string ListText(SourceOp& op, const std::vector<Attribute>& shardings,
                     const std::vector<Shape>& shapes) {
  Require(shardings.size() == shapes.size(), "it needs a sharding for each operand and result");
  std::vector<std::string> texts;
  texts.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    texts.push_back(op.sdy().Read(shardings[texts.size()], shape).ToString(PartitionCount(op)));
  }
  return absl::StrJoin(texts, spmd::kAnnotationSeparator);
}

Values CreateBorder(SourceOp& op, const Annotation& outer_side, bool enters) {
  return {frontend::CreateBorder(op.builder(), op.operand(0), op.result_shape(), outer_side, enters,
                                 PartitionCount(op))};
}

}  // namespace

Values ApplyAnnotations(SourceOp& op, Values results) {
  if (results.empty()) return results;
  if (const std::optional<Attribute> sharding = op.FindExtra(kHloSharding)) {
    return ApplyHloSharding(op, sharding->AsString(), std::move(results));
  }
  const std::optional<Attribute> list = op.FindExtra(kSdySharding);
  if (!list) return results;
  const std::vector<Attribute> shardings = SdyReader::ShardingsOf(*list);
  if (shardings.empty() || op.sdy().SoleDevice(shardings[0])) return results;
  for (size_t i = 0; i < results.size() && shardings.size() == results.size(); ++i) {
    results[i] = Constrain(op, results[i], op.sdy().Read(shardings[i], results[i]->shape));
  }
  return results;
}

std::optional<Sharding> DevicesOfCall(SourceOp& op) {
  if (PartitionCount(op) == 1) return std::nullopt;
  if (const std::optional<Attribute> list = op.FindExtra(kSdySharding)) {
    for (const Attribute& sharding : SdyReader::ShardingsOf(*list)) {
      if (const auto device = op.sdy().SoleDevice(sharding))
        return OrRefuse(Sharding::Maximal(*device));
    }
  }
  const std::optional<Attribute> text = op.FindExtra(kHloSharding);
  if (!text || IsUnknown(text->AsString())) return std::nullopt;
  const Sharding all = ReadHloSharding(text->AsString());
  const Sharding& first = all.elements().empty() ? all : all.elements()[0];
  if (first.kind() == Sharding::Kind::kMaximal || first.kind() == Sharding::Kind::kManual) {
    return first;
  }
  return std::nullopt;
}

std::string SignatureAnnotation(Importer& importer, const Attribute& dictionary,
                                const Shape& shape) {
  const int64_t count = importer.devices().partition_count;
  if (const std::optional<Attribute> sharding = dictionary.Find(kSdySharding)) {
    return importer.sdy().Read(*sharding, shape).ToString(count);
  }
  const std::optional<Attribute> text = dictionary.Find(kHloSharding);
  if (!text || IsUnknown(text->AsString())) return "";
  return OrRefuse(Annotation::Of(ReadHloSharding(text->AsString()), shape, count)).ToString(count);
}

Values ConvertFullToShard(SourceOp& op) {
  if (PartitionCount(op) == 1) return op.operands();
  const Annotation* annotation = op.HloAnnotationOfOperand();
  if (annotation == nullptr) Invalid("its operand needs a sharding");
  return CreateBorder(op, *annotation, /*enters=*/true);
}

Values ConvertShardToFull(SourceOp& op) {
  if (PartitionCount(op) == 1) return op.operands();
  const Sharding sharding = ReadHloSharding(op.Get(kHloSharding).AsString());
  return CreateBorder(op, OrRefuse(Annotation::Of(sharding, op.result_shape(), PartitionCount(op))),
                      /*enters=*/false);
}

Values ConvertManualComputation(SourceOp& op) {
  if (PartitionCount(op) == 1) return op.InlineRegion();
  const std::vector<Attribute> in = SdyReader::ShardingsOf(op.Get("in_shardings"));
  const std::vector<Attribute> out = SdyReader::ShardingsOf(op.Get("out_shardings"));
  const Split axes = op.sdy().ManualAxes(op.Get("manual_axes"), ir::Join(in, out));
  std::vector<ir::Block> regions;
  regions.push_back(op.ImportRegion(0));
  return CreateLike(op, Opcode::kManualComputation, op.operands(),
                    {{Attr::kInShardings, ListText(op, in, ir::ShapesOf(op.operands()))},
                     {Attr::kOutShardings, ListText(op, out, op.result_shapes())},
                     {Attr::kManualAxes, spmd::SplitsToText({axes}, PartitionCount(op))}},
                    std::move(regions));
}

Values ConvertShardingConstraint(SourceOp& op) {
  if (PartitionCount(op) == 1) return op.operands();
  Value* x = op.operand(0);
  return {Constrain(op, x, op.sdy().Read(op.Get("sharding"), x->shape))};
}

Values ConvertShardingGroup(SourceOp& op) {
  if (PartitionCount(op) > 1) AddToGroup(op.builder(), op.operand(0), op.Get("group_id").AsInt());
  return {};
}

}  // namespace tilerun::frontend
