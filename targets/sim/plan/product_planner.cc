#include "targets/sim/plan/product_planner.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <tuple>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/arithmetic.h"
#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {
namespace {

// What multiplies on a tile. It holds a block of one operand while the other streams past.
struct Unit {
  int64_t inner = 1;
  int64_t rows = 1;     // Above 1 only if the left operand is held.
  int64_t columns = 1;  // Likewise for the right.
  bool holds_left = false;
  double pass_cycles = 1;    // For each row or column that streams past.
  double load_cycles = 0;    // For each block.
  double switch_cycles = 0;  // Between two blocks.
  bool may_split_inner = true;
};

ElementType PartialsType(const MatrixProduct& product, const config::Sim& sim) {
  const ElementType type = product.operand_type;
  if (ByteWidth(type) >= 4) return type;
  if (!IsFloat(type)) return ElementType::kS32;
  const bool narrow =
      sim.has_partials() ? sim.partials() == config::Sim::F16 : ByteWidth(product.result_type) <= 2;
  return narrow ? ElementType::kF16 : ElementType::kF32;
}

std::vector<Unit> UnitsFor(const MatrixProduct& product, ElementType partials,
                           const config::Chip& chip) {
  const ElementType type = product.operand_type;
  const config::Compute& compute = chip.compute();
  const int width = ByteWidth(type);
  // The vector unit takes a cycle to load each operand, and a complex product is four real ones.
  std::vector<Unit> units = {{.inner = std::max(compute.vector_bytes() / width, 1),
                              .pass_cycles = IsComplex(type) ? 4.0 : 2.0}};
  if (!IsFloat(type) || width > 4) return units;

  const config::MatrixUnit& matrix = width == 4                      ? chip.f32()
                                     : partials == ElementType::kF16 ? chip.f16_with_f16_partials()
                                                                     : chip.f16_with_f32_partials();
  for (const bool left : {false, true}) {
    // The larger operand is either cut into blocks, or streams in whole rows.
    const bool holds_larger = left ? product.rows >= product.columns * product.overlap
                                   : product.rows <= product.columns * product.overlap;
    units.push_back({.inner = matrix.inputs(),
                     .rows = left ? matrix.outputs() : 1,
                     .columns = left ? 1 : matrix.outputs(),
                     .holds_left = left,
                     .pass_cycles = Real(matrix.cycles_per_row()),
                     .load_cycles = Real(matrix.inputs()) * matrix.outputs() * width /
                                    (2 * compute.vector_bytes()),
                     .switch_cycles = Real(compute.block_switch_cycles()),
                     .may_split_inner = holds_larger || product.overlap > 1});
  }
  return units;
}

// Ways to cut `size` into at most `limit` parts: the most, and fewer in steps of about a fifth.
std::vector<int64_t> PartCounts(int64_t size, int64_t limit) {
  std::vector<int64_t> counts;
  for (int64_t count = std::min(size, limit); count >= 1; count = count * 5 / 6) {
    count = CeilDiv(size, CeilDiv(size, count));
    counts.push_back(count);
  }
  return counts;
}

class Search {
 public:
  Search(const Machine& machine, const MatrixProduct& product, int64_t budget)
      : machine_(machine),
        product_(product),
        partials_(PartialsType(product, machine.sim())),
        budget_(Real(budget)),
        width_(ByteWidth(product.operand_type)),
        held_left_(Held(Real(product.rows) * Real(product.inner) / Real(product.overlap) * width_)),
        held_right_(Held(Real(product.inner) * Real(product.columns) * width_)),
        held_result_(
            Held(Real(product.rows) * Real(product.columns) * ByteWidth(product.result_type))) {}

  ProductPlan Run() {
    std::vector<Unit> units = UnitsFor(product_, partials_, machine_.chip());
    std::ranges::reverse(units);  // The likely winners first, so that more is skipped.
    for (const Unit& unit : units) SplitOverTiles(unit);
    return best_;
  }

 private:
  // What each tile already has of an array with that many bytes in a group.
  double Held(double group_bytes) const {
    const double bytes = std::min(group_bytes * Real(product_.groups), Real(kMaxArrayBytes));
    return Real(machine_.SpreadOf(Count(bytes)).tile_bytes);
  }

  void SplitOverTiles(const Unit& unit) {
    const int64_t tiles = machine_.tiles();
    const Split blocks = {product_.groups, CeilDiv(product_.rows, unit.rows),
                          CeilDiv(product_.inner, unit.inner),
                          CeilDiv(product_.columns, unit.columns)};
    const auto consider = [&](const Split& split) {
      const Split share = {CeilDiv(blocks.groups, split.groups), CeilDiv(blocks.rows, split.rows),
                           CeilDiv(blocks.inner, split.inner),
                           CeilDiv(blocks.columns, split.columns)};
      const double least = Real(share.groups) * Real(share.rows) * Real(share.inner) *
                           Real(share.columns) * unit.pass_cycles;
      if (!fits_ || least < best_.phases.total()) SplitOverTime(unit, split, share);
    };
    consider({});
    for (const int64_t groups : PartCounts(blocks.groups, tiles)) {
      // Splitting groups costs nothing, so little is gained by leaving them together.
      if (groups * 4 < std::min(blocks.groups, tiles)) break;
      for (const int64_t inner :
           PartCounts(blocks.inner, unit.may_split_inner ? tiles / groups : 1)) {
        const int64_t rest = tiles / groups / inner;
        for (const int64_t rows : PartCounts(blocks.rows, rest)) {
          consider({groups, rows, inner, std::min(blocks.columns, rest / rows)});
        }
      }
    }
  }

  // Halves one tile's `share`, which counts blocks, until its buffers fit.
  void SplitOverTime(const Unit& unit, const Split& split, const Split& share) {
    Split piece = share;
    double bytes = BufferBytes(unit, split, piece);
    while (bytes > budget_) {
      // Groups share no data. Of the other sizes, halve the one that frees the most.
      std::optional<Split> smaller;
      for (int64_t Split::* size : {&Split::groups, &Split::inner, &Split::rows, &Split::columns}) {
        if (piece.*size == 1) continue;
        Split halved = piece;
        halved.*size = CeilDiv(piece.*size, 2);
        const double halved_bytes = BufferBytes(unit, split, halved);
        if (!smaller || halved_bytes < bytes)
          std::tie(smaller, bytes) = std::pair(halved, halved_bytes);
        if (size == &Split::groups) break;
      }
      if (!smaller) break;
      piece = *smaller;
    }
    const Split steps = {CeilDiv(share.groups, piece.groups), CeilDiv(share.rows, piece.rows),
                         CeilDiv(share.inner, piece.inner), CeilDiv(share.columns, piece.columns)};
    const bool fits = bytes <= budget_;
    if (fits_ && !fits) return;
    const Phases phases = Time(unit, split, piece, steps);
    const bool better = fits ? !fits_ || phases.total() < best_.phases.total()
                             : best_.phases.total() == 0 || Count(bytes) < best_.buffer_bytes;
    if (better) best_ = {split, steps, phases, Count(bytes)};
    fits_ = fits;
  }

  // One tile's bytes in one step.
  struct Piece {
    double received = 0;  // Of both operands.
    double sums = 0;      // Elements.
    double sent = 0;      // Of partial sums or of the result.
  };

  Piece Measure(const Unit& unit, const Split& split, const Split& piece) const {
    const double groups = Real(piece.groups);
    const double rows = Real(std::min(piece.rows * unit.rows, product_.rows));
    const double inner = Real(std::min(piece.inner * unit.inner, product_.inner));
    const double columns = Real(std::min(piece.columns * unit.columns, product_.columns));
    // A convolution receives a patch of the image and its border, not each window.
    const double side = std::sqrt(rows / Real(product_.overlap)) + 1;
    double left = groups * std::min(rows, side * side) * inner * width_;
    double right = groups * inner * columns * width_;
    const double sums = groups * rows * columns;
    double sent = sums * ByteWidth(split.inner > 1 ? partials_ : product_.result_type);
    // Whole rows, and whole matrices, are on the tile already, as far as it has its even share.
    if (split.inner == 1 && split.columns == 1) {
      const double own_groups = Real(CeilDiv(product_.groups, split.groups));
      const int64_t blocks = CeilDiv(CeilDiv(product_.rows, unit.rows), split.rows);
      const double own_rows = own_groups * Real(std::min(blocks * unit.rows, product_.rows));
      const auto missing = [](double held, double needed) {
        return std::max(1 - held / needed, 0.0);
      };
      const double line = Real(product_.inner) * width_;
      left *= missing(held_left_, own_rows * line);
      sent *= missing(held_result_,
                      own_rows * Real(product_.columns) * ByteWidth(product_.result_type));
      if (split.rows == 1)
        right *= missing(held_right_, own_groups * Real(product_.columns) * line);
    }
    return {left + right, sums, sent};
  }

  double BufferBytes(const Unit& unit, const Split& split, const Split& piece) const {
    const Piece bytes = Measure(unit, split, piece);
    if (bytes.sent == 0 && partials_ == product_.result_type) return bytes.received;
    // Others' partial sums arrive where the operands were.
    return bytes.sums * ByteWidth(partials_) +
           std::max(bytes.received, split.inner > 1 ? bytes.sent : 0);
  }

  Phases Time(const Unit& unit, const Split& split, const Split& piece, const Split& steps) const {
    const Piece bytes = Measure(unit, split, piece);
    const double streamed = Real(unit.holds_left ? piece.columns : piece.rows);
    const double blocks =
        Real(piece.groups) * Real(piece.inner) * Real(unit.holds_left ? piece.rows : piece.columns);
    Phases multiply = machine_.Exchange(bytes.received);
    // Each operand that arrives is unpacked in a step of its own.
    if (bytes.received > 0) multiply.Add(machine_.Compute(0), 2);
    multiply.Add(machine_.Compute(blocks * (unit.load_cycles + streamed * unit.pass_cycles) +
                                  (blocks - 1) * unit.switch_cycles));

    Phases finish = machine_.Exchange(bytes.sent);
    if (split.inner > 1 || partials_ != product_.result_type) {
      finish.Add(machine_.Compute(2 * machine_.Vectors(bytes.sums, partials_)));
    }
    const double results = Real(steps.groups) * Real(steps.rows) * Real(steps.columns);
    Phases phases;
    phases.Add(multiply, results * Real(steps.inner));
    phases.Add(finish, results);
    return phases;
  }

  const Machine& machine_;
  const MatrixProduct& product_;
  const ElementType partials_;
  const double budget_;
  const double width_;
  const double held_left_;
  const double held_right_;
  const double held_result_;
  ProductPlan best_;
  bool fits_ = false;
};

}  // namespace

std::string ProductPlan::ToString() const {
  const auto text = [](const Split& split) {
    return absl::StrFormat("%d x %d x %d x %d", split.groups, split.rows, split.inner,
                           split.columns);
  };
  return absl::StrFormat("groups x rows x inner x columns split %s over tiles and %s over time",
                         text(over_tiles), text(over_time));
}

const ProductPlan& ProductPlanner::Plan(const MatrixProduct& product, int64_t budget) {
  const auto [entry, added] = plans_.try_emplace({product, budget});
  if (added) entry->second = Search(machine_, product, budget).Run();
  return entry->second;
}

}  // namespace tilerun::tiles
