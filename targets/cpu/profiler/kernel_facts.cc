#include "targets/cpu/profiler/kernel_facts.h"

#include <algorithm>
#include <functional>
#include <map>
#include <string_view>

#include "absl/strings/str_join.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/queries.h"

namespace tilerun::cpu {
namespace {

constexpr size_t kMaxNamedOps = 3;

double FlopsOf(const ir::Op& op) {
  const ir::Cost cost = ir::CostOf(op);
  const bool is_wide =
      !op.operands.empty() && ByteWidth(RealType(op.operands.back()->shape.type)) == 8;
  return (cost.flops + ir::kFlopsPerTranscendental * cost.transcendentals) * (is_wide ? 2 : 1);
}

std::string_view NameOf(const ir::Op& op) {
  return op.opcode == ir::Opcode::kCustomCall ? op.String(ir::Attr::kCallTargetName)
                                              : ir::Name(op.opcode);
}

void AppendLeaves(const ir::Op& op, std::vector<const ir::Op*>& leaves) {
  if (op.opcode != ir::Opcode::kFusion && !ir::IsLoopOrCase(op.opcode))
    return leaves.push_back(&op);
  for (const auto& inner : op.regions.back().ops) AppendLeaves(*inner, leaves);
}

template <typename Key>
std::vector<std::pair<Key, double>> DearestFirst(const std::map<Key, double>& weights) {
  std::vector<std::pair<Key, double>> sorted(weights.begin(), weights.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<Key, double>::second);
  return sorted;
}

// A loop over blocks is timed as a whole, so it counts as one kernel.
KernelFacts Describe(const ir::Op& op, bool is_over_blocks = false) {
  KernelFacts facts = {.name = std::string(NameOf(op)),
                       .shape = op.results.empty() ? "" : op.shape().ToString(),
                       .lines = {{op.location, 1}}};
  if (is_over_blocks) {
    facts.name = "blocks";
    facts.shape = op.result(1)->shape.ToString();
  } else if (ir::IsLoopOrCase(op.opcode)) {
    return facts;
  } else {
    facts.bytes = ir::CostOf(op).bytes_accessed;
  }
  if (op.opcode != ir::Opcode::kFusion && !is_over_blocks) {
    facts.flops = FlopsOf(op);
    return facts;
  }

  std::vector<const ir::Op*> leaves;
  AppendLeaves(op, leaves);
  using Line = std::pair<std::string_view, int>;
  std::map<Line, ir::Location> locations;
  std::map<Line, double> by_line;
  std::map<std::string_view, double> by_name;
  double total = 0;
  for (const ir::Op* leaf : leaves) {
    if (ir::NeedsNoStep(*leaf)) continue;
    const double flops = FlopsOf(*leaf);
    const double weight = std::max(flops, 1.0);  // So that ops which only move data count if alone.
    const Line line = leaf->location ? Line(leaf->location->file, leaf->location->line) : Line();
    locations.try_emplace(line, leaf->location);
    by_line[line] += weight;
    by_name[NameOf(*leaf)] += weight;
    facts.flops += flops * static_cast<double>(ir::TripCount(op).value_or(1));
    total += weight;
  }
  if (total == 0) return facts;
  facts.lines.clear();
  for (const auto& [line, weight] : DearestFirst(by_line))
    facts.lines.emplace_back(locations[line], weight / total);
  std::vector<std::string> names;
  for (const auto& [name, weight] : DearestFirst(by_name)) names.emplace_back(name);
  if (names.size() > kMaxNamedOps) {
    names.resize(kMaxNamedOps);
    names.emplace_back("...");
  }
  facts.name += " of " + absl::StrJoin(names, ", ");
  return facts;
}

}  // namespace

std::vector<KernelFacts> DescribeKernels(const runtime::LoadedProgram& program) {
  std::vector<KernelFacts> kernels;
  std::vector<int> parents;  // By depth.
  std::map<int, int> loops;  // The positions of compiled ones, by op id.
  program.WalkThunks([&](const runtime::Thunk& thunk) {
    const int position = static_cast<int>(kernels.size());
    KernelFacts& facts =
        kernels.emplace_back(thunk.op() != nullptr ? Describe(*thunk.op(), thunk.kind() == "blocks")
                                                   : KernelFacts{.name = std::string(thunk.kind()),
                                                                 .lines = {{nullptr, 1}}});
    facts.kind = thunk.kind();
    for (const runtime::Access& access : thunk.accesses()) {
      const auto size = static_cast<double>(access.slice.size);
      const auto kind = program.plan().allocations[access.slice.allocation].kind;
      if (thunk.op() == nullptr || thunk.kind() == "blocks") facts.bytes += size;
      if (kind == proto::Allocation::PARAMETER || kind == proto::Allocation::CONSTANT)
        facts.argument_bytes += size;
    }
    facts.argument_bytes = std::min(facts.argument_bytes, facts.bytes);
    parents.resize(thunk.depth());
    facts.parent = parents.empty() ? -1 : parents.back();
    parents.push_back(position);
    loops.try_emplace(thunk.op_id(), position);
  });

  std::vector<const ir::Op*> ops;
  ir::Walk(program.ir(), [&](const ir::Op& op) { ops.push_back(&op); });
  for (const proto::InlineKernel& kernel : program.compiled().program.inline_kernels()) {
    KernelFacts& facts = kernels.emplace_back(Describe(*ops.at(kernel.op_id())));
    facts.kind = "inline";
    facts.parent = loops.at(kernel.loop_op_id());
    facts.counter = {kernel.runs().op_id(), kernel.runs().branch()};
    facts.cycles = kernel.cycles();
  }
  return kernels;
}

}  // namespace tilerun::cpu
