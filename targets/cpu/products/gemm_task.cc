#include "targets/cpu/products/gemm_task.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/scratch.h"
#include "base/status.h"

namespace tilerun::library {
namespace {

// The rows that are packed, multiplied and finished at a time: whole register tiles, and whole
// cache lines if they are neighbours.
constexpr int64_t kRowsAtOnce = 48;
constexpr int64_t kCacheLine = 64;

template <typename T>
GemmCode<T> CodeFor(Arithmetic arithmetic) {
  const std::optional<GemmCode<T>> code = BestGemmCode<T>(arithmetic);
  TILERUN_CHECK(code.has_value());
  return *code;
}

bool IsRun(const int64_t* offsets, int64_t count) {
  return std::adjacent_find(offsets, offsets + count,
                            [](int64_t a, int64_t b) { return b != a + 1; }) == offsets + count;
}

// Writes the addresses of the cache lines that hold some bytes, and returns their number.
int64_t ListLines(uintptr_t first, int64_t bytes, uintptr_t* lines) {
  int64_t count = 0;
  for (uintptr_t line = first & -kCacheLine; line < first + bytes; line += kCacheLine)
    lines[count++] = line;
  return count;
}

// Carves tables out of one block of scratch.
class Tables {
 public:
  explicit Tables(int64_t total) : memory_(total) {}

  int64_t* Take(int64_t count) { return &memory_[std::exchange(used_, used_ + count)]; }

  // 0, step, 2 * step and so on.
  int64_t* Multiples(int64_t count, int64_t step) {
    int64_t* const table = Take(count);
    for (int64_t i = 0; i < count; ++i) table[i] = i * step;
    return table;
  }

  // Repeats the last offset until there are `count`.
  int64_t* Offsets(const Axes& axes, Stride array, Range points, int64_t count) {
    int64_t* const table = Take(count);
    FillPaddedOffsets(axes, array, points, count, table);
    return table;
  }

 private:
  Scratch<int64_t> memory_;
  int64_t used_ = 0;
};

template <typename T>
class Task {
 public:
  Task(const GemmPlan<T>& plan, const GemmShare& share, Range depth, Source lhs, Source rhs,
       Destination out)
      : plan_(plan),
        axes_(plan.axes),
        share_(share),
        depth_(depth),
        lhs_(lhs),
        rhs_(rhs),
        out_(out),
        rows_(share.rows.size()),
        columns_(share.columns.size()),
        padded_rows_(RoundUp(rows_, kRegisterTileRows)),
        padded_columns_(RoundUp(columns_, plan.code.panel_columns)),
        depth_blocks_(CeilDiv(depth.size(), kMaxBlockDepth * plan.group)),
        max_words_(CeilDiv(CeilDiv(depth.size(), plan.group), depth_blocks_)),
        held_rows_(out.memory() != nullptr && (depth_blocks_ == 1 || plan.stores_vectors()) ? 0
                   : depth_blocks_ > 1 ? padded_rows_
                                       : std::min(kRowsAtOnce, padded_rows_)),
        tables_(2 * padded_rows_ + held_rows_ + 3 * padded_columns_ +
                (2 * plan.group + 2) * max_words_ + 3 * kRowsAtOnce + plan.code.panel_columns),
        packed_((max_words_ + 1) * padded_columns_ +
                max_words_ * std::max(kRowsAtOnce, plan.code.panel_columns)),
        sums_(held_rows_ * columns_),
        panel_memory_(padded_columns_ / plan.code.panel_columns),
        panels_(panel_memory_.data(), padded_columns_ / plan.code.panel_columns) {
    if (out.epilogue != nullptr) out_runs_ = RunsIn({out_columns_, out_columns_ + columns_});
    for (int64_t j = 0; Panel<T>& panel : panels_) {
      panel.first_column = j;
      panel.columns = std::min(plan.code.panel_columns, columns_ - j);
      panel.out_is_contiguous = held_rows_ > 0 || IsRun(out_columns_ + j, panel.columns);
      j += panel.columns;
    }
  }

  void Run(const GemmShare& next) {
    for (int64_t i = 0; i < depth_blocks_; ++i) {
      const Range points = DepthBlock(i);
      FillOffsets(axes_.depth, &Axis::lhs, points, lhs_depth_);
      FillOffsets(axes_.depth, &Axis::rhs, points, rhs_depth_);
      points_ = points.size();
      words_ = CeilDiv(points_, plan_.group);
      const bool is_last = i + 1 == depth_blocks_;
      for (int64_t b = share_.batch.begin; b < share_.batch.end; ++b) {
        PackRhs(OffsetOf(axes_.batch, &Axis::rhs, b));
        const bool goes_on = !is_last || b + 1 < share_.batch.end;
        const Scratch<uintptr_t> ahead(MostLinesAhead());
        const int64_t count = ListAhead(!is_last  ? b
                                        : goes_on ? b + 1
                                                  : next.batch.begin,
                                        goes_on ? share_.columns : next.columns,
                                        DepthBlock(is_last ? 0 : i + 1), ahead.data());
        Multiply(b, /*is_first=*/i == 0, is_last, {ahead.data(), ahead.data() + count});
      }
    }
  }

 private:
  Range DepthBlock(int64_t i) const {
    const Range part = PartOf(depth_.size(), depth_blocks_, i, plan_.group);
    return {depth_.begin + part.begin, depth_.begin + part.end};
  }

  // Whether an operand's depth has longer runs than its rows or columns.
  bool RunsAlongDepth(const Axes& lines, Stride array) const {
    return RunLength(axes_.depth, array) >= RunLength(lines, array);
  }

  int64_t MostLinesAhead() const {
    const bool fetches = plan_.fetches_ahead && rows_ <= kMostRowsToFetchAhead;
    return fetches ? 2 * max_words_ * padded_columns_ * int64_t{sizeof(T)} / kCacheLine : 0;
  }

  // Lists the cache lines of a block of rhs, in the order of memory, and returns their number.
  int64_t ListAhead(int64_t batch, Range columns, Range depth, uintptr_t* lines) const {
    const int64_t most = MostLinesAhead();
    if (most == 0 || columns.size() == 0) return 0;
    const bool along_depth = RunsAlongDepth(axes_.columns, &Axis::rhs);
    const Range outer = along_depth ? columns : depth;
    const Range inner = along_depth ? depth : columns;
    const Scratch<int64_t> offsets(outer.size() + inner.size());
    FillOffsets(along_depth ? axes_.columns : axes_.depth, &Axis::rhs, outer, offsets.data());
    FillOffsets(along_depth ? axes_.depth : axes_.columns, &Axis::rhs, inner,
                &offsets[outer.size()]);
    const int64_t first = OffsetOf(axes_.batch, &Axis::rhs, batch);
    const auto base = std::bit_cast<uintptr_t>(rhs_.data);
    const int64_t bits = plan_.rhs_storage.BytesOf(8);
    const auto runs = RunsIn({&offsets[outer.size()], &offsets[outer.size() + inner.size()]});
    int64_t count = 0;
    for (int64_t i = 0; i < outer.size(); ++i) {
      for (const auto [start, length] : runs) {
        if (count + length * bits / 8 / kCacheLine + 2 > most) return count;
        count += ListLines(base + (first + offsets[i] + start) * bits / 8, length * bits / 8,
                           lines + count);
      }
    }
    return count;
  }

  int64_t MostLinesOfStreams() const {
    int64_t lines = 0;
    for (const auto [data, bytes] : out_.epilogue->streams)
      lines += columns_ * bytes / kCacheLine + 2 * std::ssize(out_runs_);
    return kRowsAtOnce * lines;
  }

  // Lists the cache lines that the epilogue will use for some rows, and returns their end.
  uintptr_t* ListStreams(int64_t first, Range rows, uintptr_t* lines) const {
    for (const auto [data, bytes] : out_.epilogue->streams) {
      for (int64_t r = rows.begin; r < rows.end; ++r) {
        for (const auto [start, length] : out_runs_) {
          lines +=
              ListLines(std::bit_cast<uintptr_t>(data) + (first + out_rows_[r] + start) * bytes,
                        length * bytes, lines);
        }
      }
    }
    return lines;
  }

  void PackRhs(int64_t first) {
    const GemmCode<T>& code = plan_.code;
    const T* const rhs = reinterpret_cast<const T*>(rhs_.data) + (plan_.rhs_reader ? 0 : first);
    for (Panel<T>& panel : panels_) {
      panel.rhs = &packed_[panel.first_column * words_];
      panel.rhs_step = RoundUp(panel.columns, code.lanes);
    }
    if (plan_.rhs_reader) return ReadRhs(*plan_.rhs_reader, first);
    int64_t j = 0;
    for (Panel<T>& panel : panels_) {
      if (plan_.rhs_step == 0 || !IsRun(rhs_columns_ + j, panel.rhs_step)) break;
      panel.rhs = rhs + rhs_depth_[0] + rhs_columns_[j];
      panel.rhs_step = plan_.rhs_step;
      j += panel.columns;
    }
    code.pack_rhs({rhs, rhs_depth_, rhs_columns_ + j}, words_, columns_ - j, &packed_[j * words_]);
  }

  void ReadRhs(const BlockReader& reader, int64_t first) {
    if constexpr (std::is_same_v<T, float>) {
      const int64_t width = plan_.code.panel_columns;
      if (!RunsAlongDepth(axes_.columns, &Axis::rhs)) {
        for (Panel<T>& panel : panels_) panel.rhs_step = width;
        reader.ReadAcrossLines(rhs_, first, RunsIn({rhs_columns_, rhs_columns_ + columns_}),
                               {rhs_depth_, rhs_depth_ + points_},
                               {packed_.data(), width, width * words_});
      } else {
        const auto runs = RunsIn({rhs_depth_, rhs_depth_ + points_});
        for (const Panel<T>& panel : panels_) {
          const int64_t* const columns = rhs_columns_ + panel.first_column;
          reader.ReadLines(rhs_, first, {columns, columns + panel.rhs_step}, runs, staged_,
                           max_words_);
          plan_.code.pack_rhs({staged_, naturals_, staged_lines_}, words_, panel.columns,
                              &packed_[panel.first_column * words_]);
        }
      }
      if (plan_.flips_lhs) UndoFlips();
    }
  }

  // Flipping moved each byte of lhs by 128. The sums start from the opposite of what that adds.
  void UndoFlips() {
    static constexpr int64_t kZeros[kMaxBlockDepth] = {};
    const T flips = std::bit_cast<float>(0x80808080U);
    const Scratch<Panel<T>> panels(std::ssize(panels_));
    for (Panel<T>* copy = panels.data(); const Panel<T>& panel : panels_) {
      (*copy++ = panel).out_is_contiguous = true;
    }
    plan_.code.multiply({.rows = 1,
                         .depth = words_,
                         .lhs = {&flips, kZeros, kZeros},
                         .panels = {panels.data(), panels_.size()},
                         .out = {initial_sums_, kZeros, naturals_}});
    auto* const sums = reinterpret_cast<uint32_t*>(initial_sums_);
    std::transform(sums, sums + columns_, sums, std::negate());
  }

  // The words of `count` rows from the `i`th on.
  OffsetMatrix<const T> RowsOfLhs(int64_t first, int64_t i, int64_t count) {
    if constexpr (std::is_same_v<T, float>) {
      if (plan_.lhs_reader && RunsAlongDepth(axes_.rows, &Axis::lhs)) {
        plan_.lhs_reader->ReadLines(lhs_, first, {lhs_rows_ + i, lhs_rows_ + i + RoundUp(count, 2)},
                                    RunsIn({lhs_depth_, lhs_depth_ + points_}), staged_,
                                    max_words_);
        return {staged_, staged_lines_, naturals_};
      }
      if (plan_.lhs_reader) {
        plan_.lhs_reader->ReadAcrossLines(
            lhs_, first, RunsIn({lhs_rows_ + i, lhs_rows_ + i + count}),
            {lhs_depth_, lhs_depth_ + points_}, {staged_, kRowsAtOnce});
        return {staged_, naturals_, staged_depth_};
      }
    }
    const OffsetMatrix<const T> rows = {reinterpret_cast<const T*>(lhs_.data) + first,
                                        lhs_rows_ + i, lhs_depth_};
    if (!plan_.packs_lhs) return rows;
    plan_.code.pack_lhs(rows, count, words_, staged_);
    for (int64_t r = 0; r < kRowsAtOnce; ++r) {
      packed_rows_[r] = r / kRegisterTileRows * kRegisterTileRows * words_ + r % kRegisterTileRows;
    }
    return {staged_, packed_rows_, staged_depth_};
  }

  void Multiply(int64_t batch, bool is_first, bool is_last, std::span<const uintptr_t> ahead) {
    const int64_t first_of_lhs = OffsetOf(axes_.batch, &Axis::lhs, batch);
    const int64_t first_of_out = out_.first + OffsetOf(axes_.batch, &Axis::out, batch);
    const bool finishes = is_last && (held_rows_ > 0 || out_.epilogue != nullptr);
    const bool needs_turns = plan_.lhs_reader || plan_.packs_lhs || finishes;
    for (int64_t i = 0, count = 0; i < rows_; i += count) {
      count = needs_turns ? std::min(kRowsAtOnce, rows_ - i) : rows_;
      const int64_t held_row = depth_blocks_ > 1 ? i : 0;
      std::span<const uintptr_t> lines = ahead.first(ahead.size() * count / (rows_ - i));
      ahead = ahead.subspan(lines.size());
      const bool has_streams =
          is_last && out_.epilogue != nullptr && !out_.epilogue->streams.empty();
      const Scratch<uintptr_t> more(has_streams ? std::ssize(lines) + MostLinesOfStreams() : 0);
      if (has_streams) {
        uintptr_t* const end = ListStreams(first_of_out, {i, i + count}, more.data());
        lines = {more.data(), std::ranges::copy(lines, end).out};
      }
      plan_.code.multiply(
          {.rows = count,
           .depth = words_,
           .lhs = RowsOfLhs(first_of_lhs, i, count),
           .panels = panels_,
           .out = held_rows_ > 0
                      ? OffsetMatrix<T>{sums_.data(), sums_rows_ + held_row, naturals_}
                      : OffsetMatrix<T>{reinterpret_cast<T*>(out_.memory()) + first_of_out,
                                        out_rows_ + i, out_columns_},
           .accumulate = !is_first,
           .initial_sums = plan_.flips_lhs ? initial_sums_ : nullptr,
           .ahead = lines});
      if (finishes) {
        Finish(&sums_[held_row * columns_], first_of_out, {i, i + count});
      }
    }
  }

  // Hands over the rows' sums, in as few calls as the result's layout allows.
  void Finish(const T* sums, int64_t first, Range rows) const {
    if (out_.epilogue == nullptr) {
      for (int64_t j = 0; j < columns_; ++j) {
        T* const column = reinterpret_cast<T*>(out_.data) + first + out_columns_[j];
        for (int64_t r = 0; r < rows.size(); ++r) {
          std::memcpy(column + out_rows_[rows.begin + r], sums + r * columns_ + j, sizeof(T));
        }
      }
      return;
    }
    library::Run pending = {out_rows_[rows.begin] + out_runs_[0].start, 0};
    const auto flush = [&] {
      if (held_rows_ == 0) sums = reinterpret_cast<const T*>(out_.memory()) + first + pending.start;
      out_.epilogue->take(reinterpret_cast<const std::byte*>(sums), first + pending.start,
                          pending.length);
      sums += pending.length;
    };
    for (int64_t r = rows.begin; r < rows.end; ++r) {
      for (const auto [start, length] : out_runs_) {
        if (out_rows_[r] + start != pending.start + pending.length) {
          flush();
          pending = {out_rows_[r] + start, 0};
        }
        pending.length += length;
      }
    }
    flush();
  }

  const GemmPlan<T>& plan_;
  const ContractionAxes& axes_;
  const GemmShare& share_;
  const Range depth_;
  const Source lhs_, rhs_;
  const Destination out_;
  const int64_t rows_, columns_, padded_rows_, padded_columns_, depth_blocks_, max_words_;
  const int64_t held_rows_;  // Whose sums wait for the epilogue, or to be scattered once.
  int64_t points_ = 0;       // Of the current block's depth.
  int64_t words_ = 0;

  Tables tables_;
  const int64_t* const lhs_rows_ =
      tables_.Offsets(axes_.rows, &Axis::lhs, share_.rows, padded_rows_);
  const int64_t* const out_rows_ =
      tables_.Offsets(axes_.rows, &Axis::out, share_.rows, padded_rows_);
  const int64_t* const rhs_columns_ =
      tables_.Offsets(axes_.columns, &Axis::rhs, share_.columns, padded_columns_);
  const int64_t* const out_columns_ =
      tables_.Offsets(axes_.columns, &Axis::out, share_.columns, padded_columns_);
  int64_t* const lhs_depth_ = tables_.Take(max_words_ * plan_.group);
  int64_t* const rhs_depth_ = tables_.Take(max_words_ * plan_.group);
  const int64_t* const sums_rows_ = tables_.Multiples(held_rows_, columns_);
  // The layouts of `staged_`, which a plain product does without.
  const bool stages_ = plan_.lhs_reader || plan_.rhs_reader || plan_.packs_lhs;
  const int64_t* const naturals_ = tables_.Multiples(
      stages_ || held_rows_ > 0 ? std::max({padded_columns_, max_words_, kRowsAtOnce}) : 0, 1);
  int64_t* const packed_rows_ = tables_.Take(kRowsAtOnce);
  const int64_t* const staged_lines_ =
      tables_.Multiples(stages_ ? std::max(kRowsAtOnce, plan_.code.panel_columns) : 0, max_words_);
  const int64_t* const staged_depth_ = tables_.Multiples(
      stages_ ? max_words_ : 0, plan_.packs_lhs ? kRegisterTileRows : kRowsAtOnce);

  const Scratch<T> packed_;  // The panels, and then these two.
  T* const initial_sums_ = &packed_[max_words_ * padded_columns_];
  T* const staged_ = initial_sums_ + padded_columns_;  // Rows of lhs, or a panel's columns.
  const Scratch<T> sums_;
  const Scratch<Panel<T>> panel_memory_;
  const std::span<Panel<T>> panels_;
  std::vector<library::Run> out_runs_;
};

}  // namespace

template <typename T>
GemmPlan<T>::GemmPlan(const ContractionSpec& spec, Arithmetic arithmetic)
    : code(CodeFor<T>(arithmetic)),
      group(GroupOf(arithmetic)),
      axes{OrderedBy(&Axis::out, spec.axes.batch), OrderedBy(&Axis::lhs, spec.axes.rows),
           OrderedBy(&Axis::out, spec.axes.columns), OrderedBy(&Axis::lhs, spec.axes.depth)},
      grain(spec.grain),
      rhs_storage(spec.rhs),
      flips_lhs(arithmetic == Arithmetic::kByteQuads &&
                IsSigned(spec.lhs.type) != kQuadsOfLhsAreSigned) {
  if (!spec.lhs.IsPlain(spec.type)) lhs_reader.emplace(spec.lhs, arithmetic, flips_lhs);
  if (!spec.rhs.IsPlain(spec.type)) rhs_reader.emplace(spec.rhs, arithmetic, false);
}

template <typename T>
void MultiplyShare(const GemmPlan<T>& plan, const GemmShare& share, const GemmShare& next,
                   Range depth, Source lhs, Source rhs, Destination out) {
  Task<T>(plan, share, depth, lhs, rhs, out).Run(next);
}

template struct GemmPlan<float>;
template struct GemmPlan<double>;
template void MultiplyShare(const GemmPlan<float>&, const GemmShare&, const GemmShare&, Range,
                            Source, Source, Destination);
template void MultiplyShare(const GemmPlan<double>&, const GemmShare&, const GemmShare&, Range,
                            Source, Source, Destination);

}  // namespace tilerun::library
