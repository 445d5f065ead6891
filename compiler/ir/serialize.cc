#include "compiler/ir/serialize.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/verifier.h"

namespace tilerun::ir {
namespace {

void WriteAttribute(Attr attr, const Attribute& value, proto::Attribute& out) {
  out.set_name(std::string(Name(attr)));
  if (const auto* integer = std::get_if<int64_t>(&value)) {
    out.set_integer(*integer);
  } else if (const auto* ints = std::get_if<Dims>(&value)) {
    out.mutable_ints()->mutable_values()->Add(ints->begin(), ints->end());
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    out.set_text(*text);
  } else {
    const auto& literal = std::get<Literal>(value);
    WriteShape(literal.shape(), *out.mutable_literal()->mutable_shape());
    out.mutable_literal()->mutable_data()->assign(reinterpret_cast<const char*>(literal.data()),
                                                  literal.bytes().size());
  }
}

void WriteBlock(const Block& block, proto::Block& out) {
  absl::flat_hash_map<const Value*, uint32_t> numbers;
  numbers.reserve(block.arguments.size() + block.ops.size());
  const auto define = [&](const Value& value, proto::Shape& shape) {
    numbers.emplace(&value, static_cast<uint32_t>(numbers.size()));
    WriteShape(value.shape, shape);
  };
  for (const auto& argument : block.arguments) define(*argument, *out.add_arguments());
  for (const auto& op : block.ops) {
    proto::Op& written = *out.add_ops();
    written.set_name(std::string(Name(op->opcode)));
    for (const Value* operand : op->operands) written.add_operands(numbers.at(operand));
    for (const auto& result : op->results) define(*result, *written.add_results());
    for (const auto& [attr, value] : op->attributes.entries()) {
      WriteAttribute(attr, value, *written.add_attributes());
    }
    for (const Block& region : op->regions) WriteBlock(region, *written.add_regions());
  }
  for (const Value* result : block.results) out.add_results(numbers.at(result));
}

template <typename... Args>
absl::Status Damaged(const absl::FormatSpec<Args...>& format, const Args&... args) {
  return absl::InvalidArgumentError("the stored IR " + absl::StrFormat(format, args...));
}

absl::StatusOr<Attribute> ReadAttribute(const proto::Attribute& stored) {
  switch (stored.value_case()) {
    case proto::Attribute::kInteger:
      return Attribute(stored.integer());
    case proto::Attribute::kInts:
      return Attribute(Dims(stored.ints().values().begin(), stored.ints().values().end()));
    case proto::Attribute::kText:
      return Attribute(std::string(stored.text()));
    case proto::Attribute::kLiteral: {
      TILERUN_ASSIGN_OR_RETURN(Shape shape, ReadShape(stored.literal().shape()));
      const auto bytes = std::as_bytes(std::span(stored.literal().data()));
      if (std::ssize(bytes) != shape.byte_size()) {
        return Damaged("has %d bytes for a literal of %s", bytes.size(), shape.ToString());
      }
      return Attribute(Literal::FromBytes(std::move(shape), bytes));
    }
    case proto::Attribute::VALUE_NOT_SET:
      break;
  }
  return Damaged("has no value for the attribute %s", stored.name());
}

absl::Status ReadUses(const google::protobuf::RepeatedField<uint32_t>& numbers,
                      const Values& defined, Values& uses) {
  uses.reserve(numbers.size());
  for (const uint32_t number : numbers) {
    if (number >= defined.size()) return Damaged("uses value %d before it is defined", number);
    uses.push_back(defined[number]);
  }
  return absl::OkStatus();
}

absl::Status ReadBlock(const proto::Block& stored, int depth, Block& block) {
  if (depth > kMaxRegionDepth) return Damaged("nests regions more than %d deep", kMaxRegionDepth);
  Values defined;
  for (const proto::Shape& argument : stored.arguments()) {
    TILERUN_ASSIGN_OR_RETURN(Shape shape, ReadShape(argument));
    defined.push_back(block.AddArgument(std::move(shape)));
  }
  block.ops.reserve(stored.ops_size());
  for (const proto::Op& stored_op : stored.ops()) {
    Op& op = *block.ops.emplace_back(std::make_unique<Op>());
    const std::optional<Opcode> opcode = OpcodeNamed(stored_op.name());
    if (!opcode) return Damaged("has the unknown op %s", stored_op.name());
    op.opcode = *opcode;
    TILERUN_RETURN_IF_ERROR(ReadUses(stored_op.operands(), defined, op.operands));
    for (const proto::Shape& result : stored_op.results()) {
      TILERUN_ASSIGN_OR_RETURN(Shape shape, ReadShape(result));
      defined.push_back(op.AddResult(std::move(shape)));
    }
    for (const proto::Attribute& attribute : stored_op.attributes()) {
      const std::optional<Attr> attr = AttrNamed(attribute.name());
      if (!attr) return Damaged("has the unknown attribute %s", attribute.name());
      TILERUN_ASSIGN_OR_RETURN(Attribute value, ReadAttribute(attribute));
      op.attributes.Set(*attr, std::move(value));
    }
    for (const proto::Block& region : stored_op.regions()) {
      TILERUN_RETURN_IF_ERROR(ReadBlock(region, depth + 1, op.regions.emplace_back()));
    }
  }
  return ReadUses(stored.results(), defined, block.results);
}

}  // namespace

void WriteShape(const Shape& shape, proto::Shape& out) {
  out.set_type(static_cast<uint32_t>(shape.type));
  out.mutable_dims()->Add(shape.dims.begin(), shape.dims.end());
}

absl::StatusOr<Shape> ReadShape(const proto::Shape& stored) {
  if (std::cmp_greater_equal(stored.type(), kElementTypeCount)) {
    return Damaged("has the unknown element type %d", stored.type());
  }
  Shape shape{static_cast<ElementType>(stored.type()),
              {stored.dims().begin(), stored.dims().end()}};
  TILERUN_RETURN_IF_ERROR(shape.Validate());
  return shape;
}

proto::Block ToProto(const Block& block) {
  proto::Block out;
  WriteBlock(block, out);
  return out;
}

absl::StatusOr<Block> FromProto(const proto::Block& block) {
  Block read;
  TILERUN_RETURN_IF_ERROR(ReadBlock(block, 0, read));
  return read;
}

}  // namespace tilerun::ir
