#include "targets/sim/plan/list_steps.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/cost.h"
#include "compiler/ir/queries.h"
#include "compiler/memory/in_place.h"
#include "targets/sim/plan/folding.h"
#include "targets/sim/plan/op_costs.h"
#include "targets/sim/plan/saturating.h"
#include "targets/sim/plan/step_writer.h"
#include "targets/sim/plan/transfers.h"

namespace tilerun::tiles {
namespace {

using ir::Attr;
using ir::Op;
using ir::Opcode;
using ir::Value;
using proto::TileRegion;
using proto::TileTensor;

std::string_view NameOf(const Op& op) {
  return op.opcode == Opcode::kCustomCall ? op.String(Attr::kCallTargetName) : ir::Name(op.opcode);
}

// The view that a broadcast, a reverse, a slice or a transpose makes of another.
View Rearranged(const Op& op, const View& source) {
  const double before = source.whole ? Real(op.operand_shape(0).element_count()) : source.distinct;
  View view = {source.tensor, false, std::min(before, Real(op.shape().element_count()))};
  if (op.opcode == Opcode::kBroadcastInDim) {
    view.run = source.run;
    const Dims& kept = op.Ints(Attr::kBroadcastDimensions);
    for (int64_t d = op.shape().rank() - 1; d >= 0; --d) {
      const auto from = std::ranges::find(kept, d);
      if (from != kept.end() && op.operand_shape(0).dims[from - kept.begin()] > 1) break;
      view.run *= Real(std::max<int64_t>(op.shape().dims[d], 1));
    }
  }
  return view;
}

class Lister {
 public:
  Lister(int device_count, const Machine& machine)
      : device_count_(device_count), machine_(machine), out_(machine) {}

  Steps Run(const ir::Block& main, const ir::Module& module) {
    const auto home = [&](const std::vector<std::string>& kinds, size_t i, const Value* value) {
      return HomeOf(i < kinds.size() ? kinds[i] : "", value->shape, machine_);
    };
    for (const auto& argument : main.arguments) {
      const int i = argument->index;
      const View view =
          out_.AddInput({.shape = argument->shape,
                         .home = home(module.parameter_memory_kinds, i, argument.get()),
                         .kind = TileTensor::ARGUMENT,
                         .index = i});
      views_[argument.get()] = view;
      if (!module.donations[i].donated) resident_.push_back(view);
    }
    std::vector<Home> homes;
    for (size_t i = 0; i < main.results.size(); ++i) {
      homes.push_back(home(module.result_memory_kinds, i, main.results[i]));
    }
    const std::vector<View> results = AddBlock(main, homes, /*oldest=*/0);
    out_.AddStep("return", nullptr, {});
    for (size_t i = 0; i < results.size(); ++i) {
      resident_.push_back(results[i]);
      if (Tensor& tensor = out_.tensor(results[i].tensor); tensor.kind == TileTensor::VALUE) {
        tensor.kind = TileTensor::RESULT;
        tensor.index = static_cast<int>(i);
      }
    }
    for (const View& view : resident_) out_.Keep(view);
    return out_.Finish();
  }

 private:
  // Gives each result a tensor in its home. One older than `oldest`, an id, is copied.
  std::vector<View> AddBlock(const ir::Block& block, const std::vector<Home>& homes, int oldest) {
    // What leaves the chip does so as soon as it is made.
    absl::flat_hash_map<const Op*, std::vector<size_t>> leaving;
    for (size_t i = 0; i < homes.size(); ++i) {
      if (homes[i] != Home::kTiles) leaving[block.results[i]->producer].push_back(i);
    }
    std::vector<View> results(homes.size());
    const Absorbers absorbers = FoldOps(block);
    for (const auto& op : block.ops) {
      const auto absorber = absorbers.find(op.get());
      if (absorber == absorbers.end()) {
        AddView(*op);
      } else {
        AddOp(*op, *absorber->second);
      }
      if (const auto entry = leaving.find(op.get()); entry != leaving.end()) {
        for (const size_t i : entry->second)
          results[i] = Settle(block.results[i], homes[i], oldest);
      }
    }
    for (size_t i = 0; i < homes.size(); ++i) {
      if (results[i].tensor < 0) results[i] = Settle(block.results[i], homes[i], oldest);
    }
    return results;
  }

  View Settle(const Value* value, Home home, int oldest) {
    View view = views_.at(value);
    const bool is_own = view.whole && view.tensor >= oldest;
    if (is_own && out_.HomeOf(view) == home) return view;
    if (out_.HomeOf(view) != Home::kTiles) {
      view = OnTiles(value, value->producer);
      if (home == Home::kTiles) return view;
    }
    out_.AddStep(home == Home::kTiles ? "copy" : "store", value->producer,
                 Rearranging(view, value->shape));
    if (home == Home::kTiles) return out_.AddUpdate(view, value->shape);
    ChargeOutbound(home, value->shape.byte_size(), machine_, out_.record());
    out_.step().overlap = Overlap::kOutbound;
    return out_.AddOutput(value->shape, {}, home);
  }

  // For a step that wants the value as a dense array.
  Draft Rearranging(const View& view, const Shape& shape) {
    Draft draft = {.read = {view.tensor}};
    if (!view.whole) out_.Read(view, shape, draft);
    return draft;
  }

  // Loads what lives off the chip, once for each region that reads it.
  View OnTiles(const Value* value, const Op* reader) {
    const View view = views_.at(value);
    if (out_.HomeOf(view) == Home::kTiles) return view;
    const auto [entry, added] = loaded_.try_emplace({out_.region(), view.tensor});
    if (added) entry->second = Load(view, Shape(out_.tensor(view.tensor).shape), reader);
    return entry->second;
  }

  View Load(const View& source, const Shape& shape, const Op* reader) {
    out_.AddStep("load", reader, {.read = {source.tensor}});
    ChargeInbound(out_.HomeOf(source), shape.byte_size(), machine_, out_.record());
    out_.step().overlap = Overlap::kInbound;
    return out_.AddOutput(shape);
  }

  void AddView(const Op& op) {
    View view;
    if (op.opcode == Opcode::kConstant && op.shape().element_count() > 1) {
      view = out_.AddInput({.shape = op.shape(), .kind = TileTensor::CONSTANT});
      resident_.push_back(view);
    } else if (KeepsLayout(op)) {
      view = views_.at(op.operands[0]);
    } else if (op.opcode == Opcode::kSlice &&
               out_.HomeOf(views_.at(op.operands[0])) != Home::kTiles) {
      view = Load(views_.at(op.operands[0]), op.shape(), &op);
    } else if (!op.operands.empty()) {
      view = Rearranged(op, OnTiles(op.operands[0], &op));
    }
    views_[op.result()] = view;
  }

  void AddOp(const Op& op, const Op& host) {
    if (op.opcode == Opcode::kWhile) return AddWhile(op);
    if (op.opcode == Opcode::kCase) return AddCase(op);
    if (op.opcode == Opcode::kSlice) {
      AddView(op);
      views_[op.result()] = Settle(op.result(), Home::kTiles, /*oldest=*/0);
      return;
    }
    const bool transfers = IsTransfer(op);
    const bool multiplies = op.opcode == Opcode::kDotGeneral || op.opcode == Opcode::kConvolution;
    Draft& draft = drafts_[&host];
    const double received = draft.work.received;
    std::vector<View> operands;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      // Indexing reaches into an array wherever it lives.
      const bool indexed = ReadsOwnWay(op, i) && !multiplies;
      const View view = indexed ? views_.at(op.operands[i]) : OnTiles(op.operands[i], &op);
      if (ReadsOwnWay(op, i) || (transfers && view.whole)) {
        draft.read.push_back(view.tensor);
      } else {
        out_.Read(view, op.operand_shape(i), draft);
      }
      operands.push_back(view);
    }
    // A pad or a concatenation moves each element once, whatever view it comes from.
    if (IsPointwise(op) && !ir::IsElementwise(op.opcode)) draft.work.received = received;
    const bool known = transfers || AddOpWork(op, machine_, draft.work);
    draft.flops += ir::CostOf(op).flops;
    if (&host != &op) {
      views_[op.result()] = {};
      return;
    }

    const std::vector<int> in_place = draft.Overwritable();
    out_.AddStep(NameOf(op), &op, draft);
    drafts_.erase(&op);
    if (!known) out_.Assume("its work is unknown, so one pass over its arrays was counted");
    AddResults(op, operands, in_place);
    if (transfers) ChargeTransfer(op, device_count_, machine_, out_.step(), out_.record());
    ChargeIndexingOffChip(op, operands);
  }

  // Only the elements that the op picks or updates cross a link.
  void ChargeIndexingOffChip(const Op& op, const std::vector<View>& operands) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Home home = out_.HomeOf(operands[i]);
      if (home == Home::kTiles) continue;
      const int64_t bytes = Times(IndexedElements(op), ByteWidth(op.operand_shape(i).type));
      if (op.opcode != Opcode::kDynamicUpdateSlice)
        ChargeInbound(home, bytes, machine_, out_.record());
      const bool updates = i < ir::UpdatedArrayCount(op);
      if (updates) ChargeOutbound(home, bytes, machine_, out_.record());
      out_.step().overlap = updates ? Overlap::kOutbound : Overlap::kInbound;
    }
  }

  void AddResults(const Op& op, const std::vector<View>& operands,
                  const std::vector<int>& in_place) {
    const bool overwrites =
        ir::IsElementwise(op.opcode) || op.opcode == Opcode::kScan || op.opcode == Opcode::kSort;
    for (size_t i = 0; i < op.results.size(); ++i) {
      const Shape& shape = op.result(i)->shape;
      if (i < ir::UpdatedArrayCount(op)) {
        views_[op.result(i)] = out_.AddUpdate(operands[i], shape);
        continue;
      }
      Output output;
      if (overwrites) output.may_overwrite = in_place;
      if (op.opcode == Opcode::kAllReduce && operands[i].whole && operands[i].tensor >= 0) {
        output.may_overwrite = {operands[i].tensor};
      }
      views_[op.result(i)] = out_.AddOutput(shape, std::move(output));
      if (!IsTransfer(op) && !out_.step().work.product) {
        out_.step().work.accesses += machine_.Vectors(machine_.TileElements(shape), shape.type);
      }
    }
  }

  std::vector<View> AddRegion(const ir::Block& block, const std::vector<View>& arguments,
                              const std::vector<Home>& homes, int oldest, TileRegion region) {
    const int outer = out_.region();
    out_.set_region(out_.plan().regions_size());
    region.set_op_id(-1);
    *out_.plan().add_regions() = std::move(region);
    for (const auto& argument : block.arguments)
      views_[argument.get()] = arguments[argument->index];
    std::vector<View> results = AddBlock(block, homes, oldest);
    for (const View& result : results) out_.Keep(result);
    out_.set_region(outer);
    return results;
  }

  void AddWhile(const Op& op) {
    const size_t carries = op.results.size();
    std::vector<View> arguments;
    Draft draft;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      const View& view = arguments.emplace_back(views_.at(op.operands[i]));
      draft.read.push_back(view.tensor);
      if (i < carries && !view.whole) out_.Read(view, op.operand_shape(i), draft);
    }
    out_.AddStep("while", &op, draft);
    const int oldest = out_.tensor_count();
    std::vector<Home> homes;
    for (size_t i = 0; i < carries; ++i) {
      arguments[i] = out_.AddUpdate(arguments[i], op.result(i)->shape);
      homes.push_back(out_.HomeOf(arguments[i]));
    }

    const std::optional<int64_t> trips = ir::TripCount(op);
    if (!trips) out_.Assume("its trips are unknown, so one was counted");
    TileRegion region;
    region.set_step(out_.position());
    region.set_runs(trips.value_or(1));
    region.set_runs_are_assumed(!trips);
    region.set_kind(TileRegion::CONDITION);
    AddRegion(op.regions[0], arguments, {Home::kTiles}, /*oldest=*/0, region);
    out_.step().work.further.Add(machine_.Exchange(1));  // Every tile learns the answer.
    for (size_t i = 0; i < carries; ++i) out_.Keep(arguments[i]);
    region.set_kind(TileRegion::BODY);
    const std::vector<View> results = AddRegion(op.regions[1], arguments, homes, oldest, region);
    for (size_t i = carries; i < arguments.size(); ++i) out_.Keep(arguments[i]);
    for (size_t i = 0; i < carries; ++i) views_[op.result(i)] = results[i];
  }

  // The results of the last branch stand for those of all.
  void AddCase(const Op& op) {
    Draft draft = {.read = {OnTiles(op.operands[0], &op).tensor}};
    draft.work.further = machine_.Exchange(1);
    out_.AddStep("case", &op, draft);
    out_.Assume("its slowest branch was counted");
    std::vector<View> arguments;
    for (size_t i = 1; i < op.operands.size(); ++i) arguments.push_back(views_.at(op.operands[i]));
    TileRegion region;
    region.set_kind(TileRegion::BRANCH);
    region.set_step(out_.position());
    region.set_runs_are_assumed(true);
    const std::vector<Home> homes(op.results.size(), Home::kTiles);
    for (size_t b = 0; b < op.regions.size(); ++b) {
      region.set_branch(static_cast<int>(b));
      const int oldest = b + 1 == op.regions.size() ? out_.tensor_count() : 0;
      const std::vector<View> results = AddRegion(op.regions[b], arguments, homes, oldest, region);
      for (size_t i = 0; i < results.size(); ++i) views_[op.result(i)] = results[i];
    }
  }

  const int device_count_;
  const Machine& machine_;
  StepWriter out_;
  absl::flat_hash_map<const Value*, View> views_;
  absl::flat_hash_map<const Op*, Draft> drafts_;           // By host.
  absl::flat_hash_map<std::pair<int, int>, View> loaded_;  // By region and tensor.
  std::vector<View> resident_;                             // Alive to the program's end.
};

}  // namespace

Steps ListSteps(const ir::Block& main, const ir::Module& module, int device_count,
                const Machine& machine) {
  return Lister(device_count, machine).Run(main, module);
}

}  // namespace tilerun::tiles
