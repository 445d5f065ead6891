#include "compiler/spmd/sharding_graph.h"

#include <algorithm>
#include <map>
#include <string>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"

namespace tilerun::spmd {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using LinkKind = ShardingGraph::LinkKind;

LinkKind LinkKindOf(Opcode opcode) {
  switch (opcode) {
    case Opcode::kShardingConstraint:
      return LinkKind::kElementwise;
    case Opcode::kReshape:
    case Opcode::kTranspose:
      return LinkKind::kPassThrough;
    case Opcode::kDynamicSlice:
    case Opcode::kDynamicUpdateSlice:
      return LinkKind::kDynamicSlice;
    case Opcode::kBroadcastInDim:
      return LinkKind::kBroadcast;
    default:
      return ir::IsElementwise(opcode) ? LinkKind::kElementwise : LinkKind::kOther;
  }
}

class GraphBuilder {
 public:
  explicit GraphBuilder(const ir::Module& module) : module_(module) {}

  absl::StatusOr<ShardingGraph> Build() && {
    const ir::Block& main = module_.main;
    for (const auto& argument : main.arguments) {
      TILERUN_ASSIGN_OR_RETURN(
          graph_.node_of[argument.get()],
          NewNode(argument->shape, TextAt(module_.parameter_shardings, argument->index), {}));
    }
    TILERUN_RETURN_IF_ERROR(AddBlock(main, {}));
    for (const auto& [id, members] : groups_)
      LinkAlike({members.begin() + 1, members.end()}, members[0]);
    // The results come first, so that what is asked of them is heard before anything else.
    const auto inner_links = std::ssize(graph_.links);
    for (size_t i = 0; i < main.results.size(); ++i) {
      TILERUN_ASSIGN_OR_RETURN(
          const int node, NewNode(main.results[i]->shape, TextAt(module_.result_shardings, i), {}));
      graph_.results.push_back(node);
      LinkAlike({NodeOf(main.results[i])}, node);
    }
    const auto result_links = std::ssize(graph_.links) - inner_links;
    std::ranges::rotate(graph_.links, graph_.links.begin() + inner_links);
    IndexLinks(result_links);
    ApplyConstraints();
    return std::move(graph_);
  }

 private:
  static std::string_view TextAt(const std::vector<std::string>& texts, size_t index) {
    return index < texts.size() ? texts[index] : std::string_view();
  }

  int NodeOf(const Value* value) const { return graph_.node_of.at(value); }

  int NewNode(const Shape& shape) {
    graph_.nodes.push_back({shape, Annotation::Open(shape.rank())});
    return static_cast<int>(graph_.nodes.size() - 1);
  }

  absl::StatusOr<int> NewNode(const Shape& shape, std::string_view text, const Split& manual) {
    const int node = NewNode(shape);
    if (text.empty()) return node;
    TILERUN_ASSIGN_OR_RETURN(Annotation annotation,
                             Annotation::Parse(text, shape, module_.partition_count));
    if (!AreIndependent(annotation.placement.Used(), manual)) {
      return absl::InvalidArgumentError("a sharding uses an axis that is manual here");
    }
    for (Split& axis : std::exchange(annotation.axes, {})) {
      if (!axis.is_whole() && std::ranges::count(graph_.mesh_axes, axis) == 0) {
        graph_.mesh_axes.push_back(std::move(axis));
      }
    }
    graph_.nodes[node].annotation = std::move(annotation);
    graph_.nodes[node].is_annotated = true;
    return node;
  }

  // A sum that is only moved about is left for whoever needs it.
  void InheritUnreduced(std::span<const int> sources, int target) {
    for (const int source : sources) {
      const Split& unreduced = graph_.PlacementOf(source).unreduced;
      if (!unreduced.is_whole()) graph_.nodes[target].annotation.placement.unreduced = unreduced;
    }
  }

  void LinkAlike(std::vector<int> sources, int target, LinkKind kind = LinkKind::kPassThrough) {
    FactorRule rule = IdentityRule(graph_.nodes[target].shape, static_cast<int>(sources.size()), 1);
    sources.push_back(target);
    if (!rule.factors.empty()) graph_.links.push_back({std::move(rule), std::move(sources), kind});
  }

  absl::Status AddBlock(const ir::Block& block, const Split& manual) {
    for (const auto& op : block.ops) {
      if (ir::IsLoopOrCase(op->opcode)) {
        TILERUN_RETURN_IF_ERROR(AddControlFlow(*op, manual));
      } else if (const absl::Status status = AddOp(*op, manual); !status.ok()) {
        return ir::OpError(status.code(), *op, std::string(status.message()));
      }
    }
    return absl::OkStatus();
  }

  absl::Status AddOp(const Op& op, const Split& manual) {
    if (op.opcode == Opcode::kManualComputation) return AddManual(op, manual);
    if (op.opcode == Opcode::kShardingGroup) {
      std::vector<int>& members = groups_[op.Int(Attr::kGroupId)];
      members.push_back(NodeOf(op.operands[0]));
      if (graph_.nodes[members[0]].shape.dims == op.operand_shape(0).dims) return absl::OkStatus();
      return absl::InvalidArgumentError("the members of a group differ in dimensions");
    }
    if (op.opcode == Opcode::kShardingConstraint) {
      TILERUN_ASSIGN_OR_RETURN(graph_.node_of[op.result()],
                               NewNode(op.shape(), op.String(Attr::kSharding), manual));
      constraints_.emplace_back(NodeOf(op.operands[0]), NodeOf(op.result()));
    } else {
      for (const auto& result : op.results) graph_.node_of[result.get()] = NewNode(result->shape);
    }
    if (op.opcode == Opcode::kOptimizationBarrier) {
      for (const auto& result : op.results) {
        LinkAlike({NodeOf(op.operands[result->index])}, NodeOf(result.get()));
      }
    } else if (FactorRule rule = RuleOf(op); !rule.factors.empty()) {
      std::vector<int> nodes;
      for (const Value* array : ir::Join(op.operands, ir::ResultsOf(op)))
        nodes.push_back(NodeOf(array));
      const LinkKind kind = LinkKindOf(op.opcode);
      if (kind == LinkKind::kPassThrough || kind == LinkKind::kDynamicSlice) {
        InheritUnreduced(std::span(nodes).first(op.operands.size()), nodes.back());
      }
      graph_.links.push_back({std::move(rule), std::move(nodes), kind});
    }
    return absl::OkStatus();
  }

  absl::Status AddControlFlow(const Op& op, const Split& manual) {
    const bool is_loop = op.opcode == Opcode::kWhile;
    for (const auto& result : op.results) {
      graph_.node_of[result.get()] = NewNode(result->shape);
      shared_by_regions_.push_back(NodeOf(result.get()));
    }
    for (const ir::Block& region : op.regions) {
      for (const auto& argument : region.arguments) {
        const size_t i = argument->index;
        const bool is_carry = is_loop && i < op.results.size();
        const int node = NodeOf(is_carry ? op.result(i) : op.operands[is_loop ? i : i + 1]);
        graph_.node_of[argument.get()] = node;
      }
      TILERUN_RETURN_IF_ERROR(AddBlock(region, manual));
    }
    for (const auto& result : op.results) {
      std::vector<int> sources;
      if (is_loop) sources.push_back(NodeOf(op.operands[result->index]));
      for (const ir::Block& region : std::span(op.regions).subspan(is_loop ? 1 : 0)) {
        sources.push_back(NodeOf(region.results[result->index]));
      }
      InheritUnreduced(sources, NodeOf(result.get()));
      LinkAlike(std::move(sources), NodeOf(result.get()));
    }
    return absl::OkStatus();
  }

  // Links an array outside a manual computation with the part of it that is seen inside.
  absl::Status LinkAcrossBorder(int outer, int inner, const Split& axes) {
    const Shape& whole = graph_.nodes[outer].shape;
    const Shape& part = graph_.nodes[inner].shape;
    Annotation& annotation = graph_.nodes[outer].annotation;
    const Placement manual = {ManualSplits(annotation.placement, axes)};
    FactorRule rule({whole, part}, 1);
    for (int64_t d = 0; d < whole.rank(); ++d) {
      const int64_t count = manual.dims[d].count();
      if (whole.dims[d] % count != 0 || whole.dims[d] / count != part.dims[d] ||
          !AreIndependent(annotation.placement.dims[d].After(count), axes)) {
        return absl::InvalidArgumentError(
            absl::StrFormat("the manual axes of a sharding must come first, and cut %s into %s",
                            whole.ToString(), part.ToString()));
      }
      if (count > 1) rule.Add({count}, {d});
      rule.Add({part.dims[d]}, {d, d});
    }
    const Split unused = Without(axes, Then(annotation.placement.Used(), annotation.replicated));
    annotation.replicated = Then(annotation.replicated, unused);
    graph_.links.push_back({std::move(rule), {outer, inner}});
    return absl::OkStatus();
  }

  absl::Status AddManual(const Op& op, const Split& around) {
    TILERUN_ASSIGN_OR_RETURN(std::vector<Split> splits,
                             ParseSplits(op.String(Attr::kManualAxes), module_.partition_count));
    ShardingGraph::Manual manual = {Without(Placement{std::move(splits)}.Used(), around)};
    const auto texts_of = [&](Attr attr) -> std::vector<std::string> {
      return absl::StrSplit(op.String(attr), kAnnotationSeparator);
    };
    const ir::Block& body = op.regions[0];
    const std::vector<std::string> in = texts_of(Attr::kInShardings);
    for (const auto& argument : body.arguments) {
      const Value* operand = op.operands[argument->index];
      TILERUN_ASSIGN_OR_RETURN(const int entering,
                               NewNode(operand->shape, TextAt(in, argument->index), around));
      manual.operands.push_back(entering);
      constraints_.emplace_back(NodeOf(operand), entering);
      LinkAlike({NodeOf(operand)}, entering);
      const int inner = graph_.node_of[argument.get()] = NewNode(argument->shape);
      graph_.nodes[inner].annotation.placement.unreduced =
          Without(graph_.PlacementOf(entering).unreduced, manual.axes);
      TILERUN_RETURN_IF_ERROR(LinkAcrossBorder(entering, inner, manual.axes));
    }
    TILERUN_RETURN_IF_ERROR(AddBlock(body, Then(around, manual.axes)));
    const std::vector<std::string> out = texts_of(Attr::kOutShardings);
    for (const auto& result : op.results) {
      TILERUN_ASSIGN_OR_RETURN(const int leaving,
                               NewNode(result->shape, TextAt(out, result->index), around));
      graph_.node_of[result.get()] = leaving;
      TILERUN_RETURN_IF_ERROR(
          LinkAcrossBorder(leaving, NodeOf(body.results[result->index]), manual.axes));
    }
    graph_.manuals[&op] = std::move(manual);
    return absl::OkStatus();
  }

  void IndexLinks(int64_t result_links) {
    std::vector<int> uses(graph_.nodes.size());
    const auto operands_of = [](const ShardingGraph::Link& link) {
      return std::span(link.nodes).first(link.rule.operand_count);
    };
    for (int i = 0; i < std::ssize(graph_.links); ++i) {
      for (const int node : graph_.links[i].nodes) graph_.nodes[node].links.push_back(i);
      for (const int node : operands_of(graph_.links[i])) ++uses[node];
    }
    for (ShardingGraph::Link& link : std::span(graph_.links).subspan(result_links)) {
      link.has_shared_operand = std::ranges::any_of(operands_of(link), [&](int node) {
        return uses[node] > 1 && graph_.nodes[node].shape.rank() > 0;
      });
    }
  }

  // A value whose constraints agree and leave nothing open is made that way in the first place.
  void ApplyConstraints() {
    std::map<int, std::vector<const Annotation*>> by_node;
    for (const auto& [node, constraint] : constraints_) {
      if (!graph_.nodes[node].is_annotated)
        by_node[node].push_back(&graph_.nodes[constraint].annotation);
    }
    std::ranges::sort(shared_by_regions_);
    for (const auto& [node, annotations] : by_node) {
      const Annotation& first = *annotations[0];
      const auto agrees = [&](const Annotation* other) {
        return other->open_dims.empty() && other->placement == first.placement;
      };
      if (!std::ranges::all_of(annotations, agrees)) continue;
      if (!std::ranges::binary_search(shared_by_regions_, node))
        graph_.nodes[node].annotation = first;
    }
  }

  const ir::Module& module_;
  ShardingGraph graph_;
  std::map<int64_t, std::vector<int>> groups_;
  std::vector<std::pair<int, int>> constraints_;  // A node, and the node that constrains it.
  std::vector<int> shared_by_regions_;
};

}  // namespace

absl::StatusOr<ShardingGraph> ShardingGraph::Build(const ir::Module& module) {
  return GraphBuilder(module).Build();
}

std::vector<Split> ManualSplits(const Placement& placement, const Split& axes) {
  std::vector<Split> splits;
  splits.reserve(placement.dims.size());
  for (const Split& split : placement.dims) {
    splits.push_back(
        LongestMajor(split, [&](const Split& major) { return Determines(axes, major); }));
  }
  return splits;
}

}  // namespace tilerun::spmd
