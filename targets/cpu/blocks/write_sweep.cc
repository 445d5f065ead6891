#include "targets/cpu/blocks/write_sweep.h"

#include <algorithm>
#include <ranges>

#include "base/arithmetic.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/blocks/block_loop.h"
#include "targets/cpu/blocks/block_writer.h"

namespace tilerun::cpu {
namespace {

using ir::Builder;
using ir::Direction;
using ir::Opcode;
using ir::Value;
using ir::Values;
using enum ElementType;

// Each width of a block's window on the columns has code of its own.
constexpr ir::Threshold<int64_t> kLeastWidthStep(256, /*least=*/2);
constexpr ir::Threshold<int64_t> kWidthUnit(64);
constexpr int64_t kMostWidthSteps = 8;
// A product with fewer terms may be generated code, whose sums would differ from another sweep's.
constexpr ir::Threshold<int64_t> kLeastProducts(128 << 10);

Value* PutAt(const Values& indices, Value* scalar, Value* table, Builder& b) {
  return b.DynamicUpdateSlice(table, b.Reshape(scalar, Dims(indices.size(), 1)), indices);
}

// Some of the blocks: along each label, `counts` of `sizes`. Those of the last of the rows start at
// `first_row`.
struct Grid {
  Dims sizes, counts;
  int64_t first_row = 0;
};

class SweepWriter {
 public:
  SweepWriter(const Scores& scores, const Sweep& sweep, const Dims& sizes)
      : scores_(scores),
        sweep_(sweep),
        row_(scores.first_column - 1),
        column_(scores.first_column) {
    Grid even = {.sizes = sizes};
    for (size_t i = 0; i < sizes.size(); ++i) even.counts.push_back(scores.sizes[i] / sizes[i]);
    if (const int64_t left = scores.sizes[row_] % sizes[row_]; left > 0) {
      Grid& last =
          grids_.emplace_back(Grid{even.sizes, even.counts, --even.counts[row_] * sizes[row_]});
      last.sizes[row_] += left;
      last.counts[row_] = 1;
    }
    if (even.counts[row_] > 0) grids_.push_back(even);

    const int64_t columns = scores.columns();
    const int64_t steps = std::min(columns / kLeastWidthStep, kMostWidthSteps);
    if (steps < 4) return;
    const int64_t rows = Product(std::span(sizes).first(column_).subspan(scores.first_row));
    const int64_t least = std::max<int64_t>(kLeastWidthStep, kLeastProducts / rows / scores.depth);
    for (int64_t width = columns / steps / 2; width >= least; width /= 2) {
      widths_.insert(widths_.begin(), RoundUp(width, kWidthUnit));
    }
    for (int64_t i = 1; i < steps; ++i) {
      if (columns * i / steps >= least) widths_.push_back(RoundUp(columns * i / steps, kWidthUnit));
    }
  }

  Values Write(Builder& b) const {
    Values reads;
    for (const Node& node : sweep_.nodes) {
      if (node.is_read) reads.push_back(b.Reshape(node.value, DimsOfParts(node.layout)));
    }
    const std::optional<HiddenColumns> hidden =
        widths_.empty() ? std::nullopt : FindHiddenColumns(scores_, sweep_);
    Values outputs = hidden ? WriteSkipping(*hidden, reads, b) : WriteWhole(reads, b);
    for (size_t i = 0; i < outputs.size(); ++i) {
      outputs[i] = b.Reshape(outputs[i], sweep_.nodes[sweep_.outputs[i].node].value->shape.dims);
    }
    return outputs;
  }

 private:
  // As TripWriter. `indices` says which block it is along each label.
  using BlockTrip = absl::FunctionRef<Values(const Values& indices, const Place& place,
                                             Values carries, const Values& reads, Builder& b)>;

  // `reads` by node.
  Values Wholes(const Values& reads) const {
    Values wholes;
    for (auto read = reads.begin(); const Node& node : sweep_.nodes) {
      wholes.push_back(node.is_read ? *read++ : nullptr);
    }
    return wholes;
  }

  // The outputs before any block. A fold's init is among the nodes.
  Values Blank(const Values& reads, Builder& b) const {
    BlockWriter inits(sweep_, Wholes(reads), {}, b);
    Values outputs;
    for (const auto [id, is_partial] : sweep_.outputs) {
      const Node& node = sweep_.nodes[id];
      const Shape shape = node.value->shape.WithDims(DimsOfParts(node.layout));
      outputs.push_back(!is_partial ? b.CreateOne(Opcode::kUndefined, {}, shape)
                        : node.value->producer->opcode == Opcode::kReduce
                            ? b.Broadcast(inits.BlockOf(node.operands[1]), shape.dims)
                            : b.Splat(shape, 0));
    }
    return outputs;
  }

  Values StoreAll(BlockWriter& writer, Values outputs) const {
    for (size_t i = 0; i < sweep_.outputs.size(); ++i)
      outputs[i] = writer.Store(sweep_.outputs[i], outputs[i]);
    return outputs;
  }

  Values WriteWhole(const Values& reads, Builder& outer) const {
    const auto trip = [&](const Values&, const Place& place, Values carries, const Values& own,
                          Builder& b) {
      BlockWriter writer(sweep_, Wholes(own), place, b);
      return StoreAll(writer, std::move(carries));
    };
    Values outputs = Blank(reads, outer);
    for (const Grid& grid : grids_) outputs = WriteLoop(grid, outputs, reads, trip, outer);
    return outputs;
  }

  // A check fails on a NaN, an infinity or a huge number. For a check of a read, no column is left
  // out. For one in a block, all is done again in whole.
  Values WriteSkipping(const HiddenColumns& hidden, const Values& reads, Builder& outer) const {
    Values outputs = Blank(reads, outer);
    Value* holds = outer.Splat({kPred, {}}, 1);
    Value* may_skip = holds;
    for (Value* whole : ir::Pick(
             Wholes(reads), Dims(hidden.moderate_reads.begin(), hidden.moderate_reads.end()))) {
      may_skip = outer.Binary(Opcode::kAnd, may_skip, All(outer, IsModerate(outer, whole)));
    }
    for (const Grid& grid : grids_) {
      const auto trip = [&](const Values& indices, Place place, const Values& carries,
                            const Values& own, Builder& b) {
        const auto of_block = [&](Value* table) {
          const Dims one(indices.size(), 1);
          return b.Reshape(b.CreateOne(Opcode::kDynamicSlice, ir::Join({table}, indices),
                                       {kS32, one}, {{ir::Attr::kSliceSizes, one}}),
                           {});
        };
        place.starts[column_] = of_block(own.end()[-2]);
        Values next =
            WriteWindowed(hidden, place, of_block(own.back()), {carries.begin(), carries.end() - 1},
                          {own.begin(), own.end() - 2}, b);
        next.back() = PutAt(indices, next.back(), carries.back(), b);
        return next;
      };
      Values windows = WindowsOf(hidden, grid, reads, outer);
      Value*& counts = windows.back();
      counts = outer.Select(outer.Broadcast(may_skip, counts->shape.dims), counts,
                            outer.IntegerSplat(counts->shape, scores_.columns()));
      outputs.push_back(outer.CreateOne(Opcode::kUndefined, {}, {kPred, grid.counts}));
      outputs = WriteLoop(grid, outputs, ir::Join(reads, windows), trip, outer);
      holds = outer.Binary(Opcode::kAnd, holds, All(outer, outputs.back()));
      outputs.pop_back();
    }
    const Values passed = ir::Join(outputs, reads);
    ir::Op& choice =
        CreateControl(outer, Opcode::kCase, ir::Join({outer.Convert(holds, kS32)}, passed),
                      ir::ShapesOf(outputs));
    for (const bool keeps : {false, true}) {
      ir::Block& branch = AddRegion(choice, passed);
      const Values arguments = ir::ArgumentsOf(branch);
      const auto first_read = arguments.begin() + std::ssize(outputs);
      Builder b(branch, outer.location());
      branch.results = keeps ? Values(arguments.begin(), first_read)
                             : WriteWhole({first_read, arguments.end()}, b);
    }
    return ir::ResultsOf(choice);
  }

  // The first of the columns that some row of a block sees, and the number up to the last. A row
  // that sees none weighs them all alike, so then it is all of them.
  std::pair<Value*, Value*> VisibleColumns(const HiddenColumns& hidden, const Place& place,
                                           const Values& reads, Builder& b) const {
    const Layout& layout = sweep_.nodes[hidden.mask].layout;
    Value* mask = BlockWriter(sweep_, Wholes(reads), place, b).BlockOf(hidden.mask);
    mask = b.Reshape(hidden.hides_where_true ? b.Unary(Opcode::kNot, mask) : mask,
                     place.DimsOfParts(layout));
    const Parts parts = Flattened(layout);
    const Dims along = {std::ranges::find(parts, column_, &Part::label) - parts.begin()};
    Value* seen = Fold(b, Opcode::kOr, mask, ir::OtherDims(mask->shape.rank(), along));
    Value* numbers = b.Iota(seen->shape.WithType(kS32), 0);
    const auto extreme = [&](Opcode opcode, int64_t unseen) {
      return Fold(b, opcode, b.Select(seen, numbers, b.IntegerSplat(numbers->shape, unseen)), {0});
    };
    Value* first = extreme(Opcode::kMinimum, scores_.columns());
    Value* count =
        Apply(b, Opcode::kAdd, b.Binary(Opcode::kSubtract, extreme(Opcode::kMaximum, 0), first), 1);
    return {first, b.Select(All(b, Fold(b, Opcode::kOr, mask, along)), count,
                            Number(b, scores_.columns()))};
  }

  // VisibleColumns, as two tables by block. Blocks that share their part of the mask share an
  // entry, since a slice holds its start within the array.
  Values WindowsOf(const HiddenColumns& hidden, Grid grid, const Values& reads,
                   Builder& outer) const {
    for (Label label = 0; label < column_; ++label) {
      if (!Has(sweep_.nodes[hidden.mask].layout, label)) grid.counts[label] = 1;
    }
    const auto trip = [&](const Values& indices, const Place& place, const Values& tables,
                          const Values& own, Builder& b) {
      const auto [first, count] = VisibleColumns(hidden, place, own, b);
      return Values{PutAt(indices, first, tables[0], b), PutAt(indices, count, tables[1], b)};
    };
    const auto table = [&] { return outer.CreateOne(Opcode::kUndefined, {}, {kS32, grid.counts}); };
    return WriteLoop(grid, {table(), table()}, reads, trip, outer);
  }

  // One block, in the narrowest window that has the `count` columns from its start on. Returns the
  // outputs, and then whether the checks hold.
  Values WriteWindowed(const HiddenColumns& hidden, Place place, Value* count,
                       const Values& outputs, const Values& reads, Builder& outer) const {
    Value* index = Number(outer, 0);
    for (const int64_t width : widths_) {
      Value* is_wider = outer.Compare(Direction::kGt, count, Number(outer, width));
      index = outer.Binary(Opcode::kAdd, index, outer.Convert(is_wider, kS32));
    }
    const Values passed = ir::Join(ir::Join(outputs, reads), place.starts);
    ir::Op& choice = CreateControl(outer, Opcode::kCase, ir::Join({index}, passed),
                                   ir::Join(ir::ShapesOf(outputs), {{kPred, {}}}));
    for (const int64_t width : ir::Join(widths_, {scores_.columns()})) {
      ir::Block& branch = AddRegion(choice, passed);
      const Values arguments = ir::ArgumentsOf(branch);
      const auto first_read = arguments.begin() + std::ssize(outputs);
      const auto first_start = first_read + std::ssize(reads);
      Builder b(branch, outer.location());
      place.starts.assign(first_start, arguments.end());
      place.starts[column_] =
          Apply(b, Opcode::kMinimum, place.starts[column_], scores_.columns() - width);
      place.sizes[column_] = width;
      BlockWriter writer(sweep_, Wholes({first_read, first_start}), place, b);
      branch.results = StoreAll(writer, {arguments.begin(), first_read});
      branch.results.push_back(width < scores_.columns() ? writer.Check(hidden, column_)
                                                         : b.Splat({kPred, {}}, 1));
    }
    return ir::ResultsOf(choice);
  }

  // Whether blocks that differ along a label update the same part of an output.
  bool IsFolded(Label label) const {
    return std::ranges::any_of(sweep_.outputs, [&](const Sweep::Output& output) {
      return !Has(sweep_.nodes[output.node].layout, label);
    });
  }

  Values WriteLoop(const Grid& grid, const Values& carries, const Values& reads,
                   BlockTrip write_block, Builder& outer) const {
    Dims fastest_first = ir::Sequence(std::ssize(grid.counts));
    std::ranges::reverse(fastest_first);
    const auto apart = std::ranges::stable_partition(
        fastest_first, [&](int64_t label) { return IsFolded(static_cast<Label>(label)); });
    const auto write_trip = [&](Value* trip, Values own_carries, const Values& own_reads,
                                Builder& b) {
      Values indices(grid.sizes.size());
      Place place = {indices, grid.sizes};
      for (int64_t period = 1; const int64_t label : fastest_first) {
        const int64_t count = grid.counts[label];
        const int64_t first = label == row_ ? grid.first_row : 0;
        indices[label] = count == 1 ? Number(b, 0)
                                    : Apply(b, Opcode::kRemainder,
                                            Apply(b, Opcode::kDivide, trip, period), count);
        place.starts[label] =
            count == 1
                ? Number(b, first)
                : Apply(b, Opcode::kAdd,
                        Apply(b, Opcode::kMultiply, indices[label], grid.sizes[label]), first);
        period *= count;
      }
      return write_block(indices, place, std::move(own_carries), own_reads, b);
    };
    return WriteBlockLoop(Product(grid.counts), Product(ir::Pick(grid.counts, apart)), carries,
                          reads, write_trip, outer);
  }

  const Scores& scores_;
  const Sweep& sweep_;
  const Label row_, column_;
  std::vector<Grid> grids_;
  Dims widths_;  // Of the windows that leave some columns out, from the narrowest.
};

}  // namespace

int64_t DivisorNear(int64_t size, int64_t ideal, int64_t least, int64_t most, int64_t otherwise) {
  int64_t best = 0;
  for (int64_t divisor = least; divisor <= std::min(most, size); ++divisor) {
    if (size % divisor == 0 && (best == 0 || std::abs(divisor - ideal) <= std::abs(best - ideal)))
      best = divisor;
  }
  return best > 0 ? best : otherwise;
}

Values WriteSweep(const Scores& scores, const Sweep& sweep, const Dims& sizes, Builder& b) {
  return SweepWriter(scores, sweep, sizes).Write(b);
}

}  // namespace tilerun::cpu
