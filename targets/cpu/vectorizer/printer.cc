#include "targets/cpu/vectorizer/printer.h"

#include <bit>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/text_syntax.h"

namespace tilerun::vectorizer {
namespace {

using absl::StrAppendFormat;
using absl::StrCat;
using absl::StrFormat;

std::string CombinerName(const Nest& nest) {
  if (nest.combiner == nullptr) return "fused add";
  const std::optional<ir::Opcode> opcode = ir::SoleBinaryOp(*nest.combiner);
  return std::string(opcode ? Name(*opcode) : "its region");
}

std::string ConstantText(const Node& node) {
  if (node.type == ElementType::kF32) {
    return StrCat(std::bit_cast<float>(static_cast<uint32_t>(node.immediate)));
  }
  if (node.type == ElementType::kF64) return StrCat(std::bit_cast<double>(node.immediate));
  return IsFloat(node.type) ? StrFormat("0x%X", node.immediate) : StrCat(node.immediate);
}

class StagePrinter {
 public:
  StagePrinter(const Routine::Stage& stage, std::string& out)
      : kernel_(stage.kernel), buffers_(stage.buffers), out_(out), done_(kernel_.nodes.size()) {}

  void Run(const std::string& indent) {
    PrintNest(kernel_.root(), {}, static_cast<NodeId>(kernel_.nodes.size()), indent);
  }

 private:
  // Prints the loops, and in them the nodes before `end`. Returns the innermost indent.
  std::string PrintNest(const Nest& nest, VariableSet bound, NodeId end, std::string indent) {
    PrintReady(bound, end, indent);
    for (const VariableId id : nest.variables) {
      const Variable& variable = kernel_.variables[id];
      const bool is_shared =
          &nest == &kernel_.root() && std::cmp_less(bound.count(), kernel_.stepped_loops);
      StrAppendFormat(&out_, "%sfor i%d < %d%s%s%s%s%s:\n", indent, id, variable.extent,
                      variable.lane_count > 1 ? StrCat(", ", variable.lane_count, " lanes") : "",
                      variable.paired_lanes.count > 0 ? ", paired" : "",
                      variable.unrolled ? ", unrolled" : "", is_shared ? ", in steps" : "",
                      variable.is_sifted ? ", sifted" : "");
      indent += "  ";
      PrintReady(bound.set(id), end, indent);
    }
    for (const Store& store : nest.stores) {
      StrAppendFormat(
          &out_, "%sb%d[%s] %s %s%s\n", indent, buffers_[store.buffer], IndexText(store.offset),
          store.combiner ? StrCat("takes by ", CombinerName({.combiner = store.combiner})) : "=",
          Names(store.parts), store.condition ? StrCat(" if ", NameOf(*store.condition)) : "");
    }
    return indent;
  }

  void PrintReady(const VariableSet& bound, NodeId end, const std::string& indent) {
    for (const NodeId id : kernel_.live) {
      const Node& node = kernel_.nodes[id];
      if (id >= end || done_[id] || node.kind == NodeKind::kVariable ||
          (kernel_.dependencies[id] & ~bound).any()) {
        continue;
      }
      done_[id] = true;
      StrAppendFormat(&out_, "%s%s: %s = %s\n", indent, NameOf(id), Name(node.type),
                      Expression(node));
      if (node.kind != NodeKind::kReduce) continue;
      const std::string inner = PrintNest(kernel_.nests[node.immediate], bound, id, indent + "  ");
      StrAppendFormat(&out_, "%syield %s\n", inner,
                      Names(std::span(node.operands).last(node.operands.size() / 2)));
    }
  }

  std::string Expression(const Node& node) const {
    std::string index = IndexText(node.index);
    const std::span operands(node.operands);
    switch (node.kind) {
      case NodeKind::kVariable:
      case NodeKind::kIndexValue:
        return index;
      case NodeKind::kQuotient:
        return StrFormat("(%s) / %d", index, node.immediate);
      case NodeKind::kRemainder:
        return StrFormat("(%s) %% %d", index, node.immediate);
      case NodeKind::kClamp:
        return StrFormat("clamp(%s, 0, %d)", index, node.immediate);
      case NodeKind::kStart:
        return StrFormat("clamp(%s, 0, %d)", Names(operands), node.immediate);
      case NodeKind::kConstant:
        return ConstantText(node);
      case NodeKind::kInRange:
        return StrFormat("0 <= %s <= %d", index, node.immediate);
      case NodeKind::kOwned:
        return StrFormat("these steps own %s of %d", index, node.immediate + 1);
      case NodeKind::kLoad:
        return StrFormat("b%d[%s]", buffers_[node.immediate], index);
      case NodeKind::kCompute:
        return StrFormat("%s(%s)",
                         node.op.opcode == ir::Opcode::kCompare
                             ? ir::text::kDirections[static_cast<size_t>(node.op.direction)]
                             : Name(node.op.opcode),
                         Names(operands));
      case NodeKind::kReduce:
        return StrFormat("fold by %s from %s:", CombinerName(kernel_.nests[node.immediate]),
                         Names(operands.first(operands.size() / 2)));
      case NodeKind::kResult:
        return StrFormat("result %d of %s", node.immediate, Names(operands));
      case NodeKind::kScan:
        return StrFormat("running fold by %s(%s)", CombinerName(kernel_.root()), Names(operands));
    }
    TILERUN_UNREACHABLE("a node has no kind");
  }

  std::string NameOf(NodeId id) const {
    const Node& node = kernel_.nodes[id];
    return node.kind == NodeKind::kVariable ? StrCat("i", node.immediate) : StrCat("v", id);
  }

  std::string Names(std::span<const NodeId> ids) const {
    return absl::StrJoin(ids, ", ", [&](std::string* out, NodeId id) { *out += NameOf(id); });
  }

  std::string IndexText(const Index& index) const {
    std::vector<std::string> terms;
    for (const auto& [atom, scale] : index.terms) {
      terms.push_back(scale == 1 ? NameOf(atom) : StrCat(scale, " ", NameOf(atom)));
    }
    if (index.constant != 0 || terms.empty()) terms.push_back(StrCat(index.constant));
    return absl::StrJoin(terms, " + ");
  }

  const Kernel& kernel_;
  const std::vector<int>& buffers_;
  std::string& out_;
  std::vector<bool> done_;  // By node.
};

}  // namespace

std::string Print(const Routine& routine) {
  std::string out = StrFormat("  steps: %d, tasks: %d, estimated cycles: %.0f\n",
                              routine.step_count, routine.task_count, routine.cycles);
  for (int i = 0; i < std::ssize(routine.buffers); ++i) {
    const char* role = i < routine.input_count    ? "operand"
                       : i < routine.passed_count ? "result"
                                                  : "inner";
    StrAppendFormat(&out, "  b%d: %s %s\n", i, role, routine.buffers[i].ToString());
  }
  const bool has_stages = routine.stages.size() > 1;
  for (const Routine::Stage& stage : routine.stages) {
    if (has_stages) out += "  on each block of rows:\n";
    StagePrinter(stage, out).Run(has_stages ? "    " : "  ");
  }
  return out;
}

}  // namespace tilerun::vectorizer
