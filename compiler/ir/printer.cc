#include "compiler/ir/printer.h"

#include <bit>
#include <cmath>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/text_syntax.h"

namespace tilerun::ir {
namespace {

using absl::StrAppend;
using absl::StrCat;
using absl::StrFormat;

// A larger constant prints as a custom call, so that weights do not swamp the text.
constexpr int64_t kMaxPrintedElements = 64;
constexpr size_t kMaxPrintedBytes = 1024;  // Of a serialized attribute.

std::string Quoted(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    if (absl::ascii_isprint(c) && c != '"' && c != '\\') {
      quoted += static_cast<char>(c);
    } else {
      absl::StrAppendFormat(&quoted, "\\%02X", c);
    }
  }
  return quoted + '"';
}

std::string TypeText(const Shape& shape) {
  if (shape.type == ElementType::kToken) return "!stablehlo.token";
  std::string text = "tensor<";
  for (const int64_t size : shape.dims) StrAppend(&text, size, "x");
  return text + text::TypeText(shape.type) + ">";
}

std::string TypeList(const Values& values) {
  return absl::StrJoin(values, ", ", [](std::string* out, const Value* value) {
    out->append(TypeText(value->shape));
  });
}

std::string ElementText(ElementType type, const std::byte* element) {
  if (IsComplex(type)) {
    const ElementType part = RealType(type);
    return StrCat("(", ElementText(part, element), ", ",
                  ElementText(part, element + ByteWidth(part)), ")");
  }
  uint64_t bits = 0;
  std::memcpy(&bits, element, ByteWidth(type));
  const int unused = 64 - BitWidth(type);
  bits = bits << unused >> unused;
  if (type == ElementType::kPred) return bits != 0 ? "true" : "false";
  if (IsSigned(type)) return StrCat(static_cast<int64_t>(bits << unused) >> unused);
  if (IsUnsigned(type)) return StrCat(bits);
  const auto single = std::bit_cast<float>(static_cast<uint32_t>(bits));
  const auto twice = std::bit_cast<double>(bits);
  if (type == ElementType::kF32 && std::isfinite(single)) return StrFormat("%.8e", single);
  if (type == ElementType::kF64 && std::isfinite(twice)) return StrFormat("%.16e", twice);
  return StrFormat("0x%X", bits);
}

// Advances `element` past what it prints.
std::string NestedText(ElementType type, std::span<const int64_t> dims, const std::byte*& element) {
  if (dims.empty()) return ElementText(type, std::exchange(element, element + ByteWidth(type)));
  std::string text = "[";
  for (int64_t i = 0; i < dims[0]; ++i) {
    StrAppend(&text, i > 0 ? ", " : "", NestedText(type, dims.subspan(1), element));
  }
  return text + "]";
}

std::string LiteralText(const Literal& literal) {
  const Shape& shape = literal.shape();
  const std::byte* element = literal.data();
  return StrCat("dense<",
                shape.element_count() > 0 ? NestedText(shape.type, shape.dims, element) : "",
                "> : ", TypeText(shape));
}

std::string TableText(const Dims& numbers, int64_t columns) {
  const Shape shape{ElementType::kS64, {std::ssize(numbers) / columns, columns}};
  return LiteralText(Literal::FromValues<int64_t>(shape, numbers));
}

std::string AttributeText(Attr attr, const Attribute& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return Quoted(*text);
  if (const auto* literal = std::get_if<Literal>(&value)) return LiteralText(*literal);
  if (const auto* list = std::get_if<Dims>(&value)) {
    if (attr == Attr::kPadding) return TableText(*list, 2);
    return StrCat("array<i64", list->empty() ? "" : ": ", absl::StrJoin(*list, ", "), ">");
  }
  const int64_t integer = std::get<int64_t>(value);
  switch (attr) {
    case Attr::kFftType:
      return StrCat("#stablehlo<fft_type ", std::string(text::kFftTypes[integer]), ">");
    case Attr::kTransposeA:
      return StrCat("#stablehlo<transpose ", std::string(text::kTransposes[integer - 1]), ">");
    case Attr::kHasSideEffect:
    case Attr::kLeftSide:
    case Attr::kLower:
    case Attr::kReverse:
    case Attr::kUnitDiagonal:
      return integer != 0 ? "true" : "false";
    case Attr::kExponentBits:
    case Attr::kMantissaBits:
      return StrCat(integer, " : i32");
    default:
      return StrCat(integer);
  }
}

// Whether StableHLO keeps this attribute in the op's struct of dimension numbers.
bool IsDimensionNumber(Opcode opcode, Attr attr) {
  switch (opcode) {
    case Opcode::kDotGeneral:
      return attr != Attr::kPermutation;
    case Opcode::kScatter:
      return true;
    case Opcode::kGather:
      return attr != Attr::kSliceSizes;
    case Opcode::kConvolution:
      return Name(attr).find("_dimension") != std::string_view::npos;
    default:
      return false;
  }
}

const char* DimensionNumbersOpening(Opcode opcode) {
  if (opcode == Opcode::kDotGeneral) return "dot_dimension_numbers = #stablehlo.dot<";
  if (opcode == Opcode::kScatter) return "scatter_dimension_numbers = #stablehlo.scatter<";
  if (opcode == Opcode::kGather) return "dimension_numbers = #stablehlo.gather<";
  return "dimension_numbers = #stablehlo.conv<raw ";
}

// In StableHLO, a channel makes the numbers in groups and pairs those of partitions.
std::vector<std::string> CollectiveEntries(const Op& op) {
  using enum Opcode;
  if (op.opcode == kDeviceId) return {};
  const bool is_one_sided = op.opcode == kSend || op.opcode == kRecv;
  std::vector<std::string> entries = {StrCat("channel_handle = #stablehlo.channel_handle<handle = ",
                                             is_one_sided ? op.Int(Attr::kChannelId) : 1,
                                             ", type = 1>")};
  if (is_one_sided || op.opcode == kCollectivePermute) {
    entries.push_back("source_target_pairs = " + TableText(op.Ints(Attr::kSourceTargetPairs), 2));
    return entries;
  }
  const auto add = [&](const char* name, Attr attr) {
    entries.push_back(StrCat(name, " = ", op.Int(attr)));
  };
  entries.push_back("replica_groups = " +
                    TableText(op.Ints(Attr::kReplicaGroups), op.Int(Attr::kGroupSize)));
  if (op.opcode == kAllGather) add("all_gather_dim", Attr::kDimension);
  if (op.opcode == kReduceScatter) add("scatter_dimension", Attr::kDimension);
  if (op.opcode == kAllToAll) {
    add("concat_dimension", Attr::kConcatDimension);
    add("split_count", Attr::kGroupSize);
    add("split_dimension", Attr::kSplitDimension);
  }
  if (op.opcode == kAllGather || op.opcode == kAllReduce || op.opcode == kReduceScatter) {
    entries.emplace_back("use_global_device_ids");
  }
  return entries;
}

// Those that an op of StableHLO may have here, and not there.
bool IsOwn(Attr attr) {
  return attr == Attr::kBlockCount || attr == Attr::kFfiCall || attr == Attr::kFusesProducts ||
         attr == Attr::kShardingRule;
}

bool IsTooLong(Attr attr, const Attribute& value) {
  const auto* bytes = std::get_if<std::string>(&value);
  return attr == Attr::kValue ||
         (IsOwn(attr) && bytes != nullptr && bytes->size() > kMaxPrintedBytes);
}

std::vector<std::string> AttributeEntries(const Op& op) {
  if (IsCollective(op.opcode)) return CollectiveEntries(op);
  std::vector<std::string> entries;
  std::vector<std::string> numbers;
  bool is_elided = false;
  for (const auto& [attr, value] : op.attributes.entries()) {
    if (IsTooLong(attr, value)) {
      is_elided = true;
      continue;
    }
    if (attr == Attr::kKeyCount && !op.regions.empty()) continue;
    const std::string name = (IsOwn(attr) ? text::kOwn : "") + std::string(Name(attr));
    const auto* list = std::get_if<Dims>(&value);
    if (attr == Attr::kTripCount) {  // In the form that survives the conversion to HLO.
      entries.push_back(StrCat("mhlo.frontend_attributes = {trip_count = \"", op.Int(attr), "\"}"));
    } else if (!IsDimensionNumber(op.opcode, attr)) {
      entries.push_back(StrCat(name, " = ", AttributeText(attr, value)));
    } else if (list == nullptr) {
      numbers.push_back(StrCat(name, " = ", AttributeText(attr, value)));
    } else if (!list->empty() || op.opcode == Opcode::kConvolution) {
      numbers.push_back(StrCat(name, " = [", absl::StrJoin(*list, ", "), "]"));
    }
  }
  if (!numbers.empty() || op.opcode == Opcode::kDotGeneral) {
    entries.push_back(
        StrCat(DimensionNumbersOpening(op.opcode), absl::StrJoin(numbers, ", "), ">"));
  }
  if (is_elided) entries.emplace_back(text::kElided);
  if (op.opcode == Opcode::kSort) entries.emplace_back("is_stable = true");
  return entries;
}

std::string Braced(const std::vector<std::string>& entries) {
  return entries.empty() ? "" : StrCat(" {", absl::StrJoin(entries, ", "), "}");
}

std::string LocationText(const Location& location) {
  if (location == nullptr) return "";
  if (location->file.empty()) return StrCat(" loc(", Quoted(location->scope), ")");
  const std::string line =
      StrCat(Quoted(location->file), ":", location->line, ":", location->column);
  if (location->scope.empty()) return StrCat(" loc(", line, ")");
  return StrCat(" loc(", Quoted(location->scope), "(", line, "))");
}

bool IsMissingFromStableHlo(const Op& op) {
  switch (op.opcode) {
    case Opcode::kDotGeneral:
      return op.attributes.Find(Attr::kPermutation) != nullptr;
    case Opcode::kSort:
      return op.regions.empty();
    case Opcode::kConstant:
      return op.shape().element_count() > kMaxPrintedElements;
    default:
      return FactsOf(op.opcode).dialect == Dialect::kOwn;
  }
}

// StableHLO's collectives take one array, or several of one type.
bool TakesTooManyArrays(const Op& op) {
  return IsCollective(op.opcode) && op.results.size() > 1 && op.operands.size() > 1 &&
         op.opcode != Opcode::kAllReduce;
}

class Printer {
 public:
  std::string Module(const Block& main, std::string_view name) {
    out_ = StrCat("module @", Quoted(name.empty() ? "main" : name), " {\n");
    Function("public @main", main);
    // Printing one function may add others.
    for (size_t i = 0; i < callees_.size(); ++i) {  // NOLINT(modernize-loop-convert)
      const auto [symbol, body] = callees_[i];
      Function("private " + symbol, *body);
    }
    return std::move(out_) + "}\n";
  }

 private:
  std::string Uses(const Values& values) const {
    return absl::StrJoin(
        values, ", ", [&](std::string* out, const Value* value) { out->append(names_.at(value)); });
  }

  std::string DeclareArguments(const Block& block) {
    return absl::StrJoin(block.arguments, ", ", [&](std::string* out, const auto& argument) {
      const std::string& name = names_[argument.get()] = StrCat("%arg", next_argument_++);
      StrAppend(out, name, ": ", TypeText(argument->shape));
    });
  }

  // The symbol of a function, printed later, for the op's region.
  std::string Outline(const Op& op) {
    std::string symbol = StrCat("@", std::string(Name(op.opcode)), "_", callees_.size());
    callees_.emplace_back(symbol, &op.regions[0]);
    return symbol;
  }

  void Function(const std::string& heading, const Block& body) {
    next_argument_ = next_result_ = 0;
    StrAppend(&out_, "  func.func ", heading, "(", DeclareArguments(body), ") -> (",
              TypeList(body.results), ") {\n");
    Body(body, "func.return", body.results, "    ");
    out_ += "  }\n";
  }

  void Body(const Block& block, const char* terminator, const Values& results,
            const std::string& indent) {
    for (const auto& op : block.ops) {
      if (TakesTooManyArrays(*op)) {
        StatementForEach(*op, indent);
      } else {
        Statement(*op, indent);
      }
    }
    StrAppend(&out_, indent, terminator);
    if (!results.empty()) StrAppend(&out_, " ", Uses(results), " : ", TypeList(results));
    out_ += '\n';
  }

  void Region(const Op& op, const Block& region, const std::string& indent) {
    out_ += "{\n";
    if (op.opcode == Opcode::kCase) {
      // StableHLO's branches take no arguments: they use the values around them.
      for (const auto& argument : region.arguments) {
        std::string name = names_.at(op.operands[argument->index + 1]);
        names_[argument.get()] = std::move(name);
      }
    } else if (!region.arguments.empty()) {
      StrAppend(&out_, indent, "^bb0(", DeclareArguments(region), "):\n");
    }
    Values results = region.results;
    if (op.opcode == Opcode::kWhile && &region == &op.regions[1]) {
      for (size_t i = results.size(); i < op.operands.size(); ++i) {
        results.push_back(region.argument(i));
      }
    }
    Body(region, "stablehlo.return", results, indent + "  ");
    StrAppend(&out_, indent, "}");
  }

  void NameResults(const Op& op, size_t count) {
    if (count == 0) return;
    const std::string name = StrCat("%", next_result_++);
    for (const auto& result : op.results) {
      names_[result.get()] = count == 1 ? name : StrCat(name, "#", result->index);
    }
    StrAppend(&out_, name, count == 1 ? "" : StrCat(":", count), " = ");
  }

  void StatementForEach(const Op& op, const std::string& indent) {
    for (const auto& result : op.results) {
      Op single = {op.opcode, {op.operands[result->index]}, {}, op.attributes, {}, op.location};
      single.AddResult(result->shape);
      for (const Block& region : op.regions) single.regions.push_back(CloneBlock(region));
      Statement(single, indent);
      names_.emplace(result.get(), std::string(names_.at(single.result())));
    }
  }

  void Statement(const Op& op, const std::string& indent) {
    // StableHLO's while returns all of its operands, even those that it only reads.
    const Values results = op.opcode == Opcode::kWhile ? op.operands : ResultsOf(op);
    const std::string name(op.opcode == Opcode::kDeviceId ? "partition_id" : Name(op.opcode));
    const Values passed = op.opcode == Opcode::kCase ? Values{op.operands[0]} : op.operands;
    const std::string operands = Uses(passed);
    std::string type =
        StrCat(" : (", TypeList(passed), ") -> ",
               results.size() == 1 ? TypeList(results) : "(" + TypeList(results) + ")");
    out_ += indent;
    NameResults(op, results.size());
    if (op.opcode == Opcode::kFusion) {
      StrAppend(&out_, "func.call ", Outline(op), "(", operands, ")", Braced(AttributeEntries(op)));
    } else if (IsMissingFromStableHlo(op)) {
      std::vector<std::string> entries = AttributeEntries(op);
      if (!op.regions.empty()) entries.push_back("called_computations = [" + Outline(op) + "]");
      StrAppend(&out_, "stablehlo.custom_call @tilerun.", name, "(", operands, ")",
                Braced(entries));
    } else if (op.opcode == Opcode::kConstant) {
      StrAppend(&out_, "stablehlo.constant ", LiteralText(op.literal()));
      type.clear();
    } else if (op.opcode == Opcode::kCompare) {
      const bool total = op.Int(Attr::kTotalOrder) != 0 && IsFloat(op.operand_shape(0).type);
      StrAppend(&out_, "stablehlo.compare ",
                std::string(text::kDirections[op.Int(Attr::kComparisonDirection)]), ", ", operands,
                total ? ", TOTALORDER" : "");
    } else if (IsElementwise(op.opcode) && op.attributes.entries().empty()) {
      StrAppend(&out_, "stablehlo.", name, " ", operands);
      if (op.operand_shape(0) == op.shape() && op.opcode != Opcode::kSelect) {
        type = " : " + TypeText(op.shape());
      }
    } else {
      StrAppend(&out_, "\"stablehlo.", name, "\"(", operands, ")");
      for (const Block& region : op.regions) {
        out_ += &region == &op.regions.front() ? " (" : ", ";
        Region(op, region, indent);
      }
      StrAppend(&out_, op.regions.empty() ? "" : ")", Braced(AttributeEntries(op)));
    }
    StrAppend(&out_, type, LocationText(op.location), "\n");
  }

  std::string out_;
  absl::flat_hash_map<const Value*, std::string> names_;
  std::vector<std::pair<std::string, const Block*>> callees_;
  int next_argument_ = 0;
  int next_result_ = 0;
};

}  // namespace

std::string Print(const Block& main, std::string_view module_name) {
  return Printer().Module(main, module_name);
}

}  // namespace tilerun::ir
