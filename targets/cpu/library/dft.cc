#include "targets/cpu/library/dft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "base/scratch.h"
#include "targets/cpu/library/axes.h"
#include "targets/cpu/library/fft_stages.h"
#include "targets/cpu/library/scalars.h"
#include "targets/cpu/machine.h"

namespace tilerun::library {
namespace {

// Beyond this, a vector of transforms no longer fits the second-level cache.
int64_t MaxDirectLength() { return HostMachine().l2_bytes / 256; }

// Exact on the axes: whole quarter turns are taken out first.
std::complex<long double> Root(int64_t k, int64_t n) {
  const int64_t quarters = (8 * k + n) / (2 * n);
  const long double angle = -std::numbers::pi_v<long double> / 2 * (4 * k - quarters * n) / n;
  std::complex<long double> root = {std::cos(angle), std::sin(angle)};
  for (int64_t i = 0; i < quarters; ++i) root = {root.imag(), -root.real()};
  return root;
}

template <typename T>
FftScales<T> ScalesOf(int64_t length, bool inverse) {
  const T scale = 1 / static_cast<T>(length);
  return inverse ? FftScales<T>{-1, scale, -scale} : FftScales<T>{};
}

// Whether lines are better taken one in each lane than cut up or padded.
template <typename T>
bool SuitsLanes(int64_t lines, int64_t length) {
  const int64_t prime = LargestPrimeFactor(length);
  const bool few_lines = 2 * lines < BestFftCode<T>().lanes;
  return length <= (prime == length ? 2 : 1) * MaxDirectLength() && !(few_lines && length >= 128);
}

// The cache lines of a group, if they are evenly spaced: its lines are either side by side, or
// contiguous and one after another.
template <typename Complex>
LinesAhead LinesOf(const FftLines<Complex>& lines, int64_t lanes, int64_t length) {
  constexpr int64_t kLineBytes = 64;
  const auto address = [&](int64_t offset) {
    return std::bit_cast<uintptr_t>(lines.data + offset);
  };
  const int64_t first = lines.starts[0];
  const int64_t last = lines.starts[lanes - 1];
  const uintptr_t end = address(last + (length - 1) * lines.step);
  if (lines.step == 1) return {address(first), end, kLineBytes};
  return {address(last), end, lines.step * sizeof(Complex)};
}

// Transforms a vector's worth of lines at a time. In its axes, `lhs` is the input, and `rhs` a
// table of factors for the outputs.
template <typename T>
class DirectDft final : public Dft<T> {
 public:
  using Complex = std::complex<T>;

  DirectDft(const Axes& lines, Axis along, FftScales<T> scales, std::vector<Complex> factors = {})
      : lines_(OrderedBy(&Axis::out, lines)),
        along_(along),
        scales_(scales),
        factors_(std::move(factors)),
        plan_(along.size),
        cycles_(static_cast<double>(along.size) * (8 + FftCycles(along.size))) {}

  // As Dft::PlanReal.
  DirectDft(int64_t lines, int64_t half, bool inverse)
      : DirectDft({{lines, inverse ? half + 1 : half, 0, inverse ? half : half + 1}},
                  {half, 1, 0, 1}, ScalesOf<T>(half, inverse)) {
    (inverse ? mix_inputs_ : unmix_outputs_) = RemixFactors<T>(half, inverse);
  }

  void Run(const Complex* in, Complex* out) const override {
    const int64_t lanes = code_.lanes;
    const int64_t line_count = PointCount(lines_);
    const auto data_of = [](const std::vector<Complex>& table) {
      return table.empty() ? nullptr : table.data();
    };
    const auto place = [&](Stride array, int64_t group, int64_t* starts) {
      FillPaddedOffsets(lines_, array, {group * lanes, std::min((group + 1) * lanes, line_count)},
                        lanes, starts);
    };
    // Short lines are so near each other that the CPU foresees them.
    const bool fetches_ahead = along_.size >= 32;
    ForEachRange(CeilDiv(line_count, lanes), cycles_, [&](Range groups) {
      // The gap keeps a stage's loads and stores from sharing sets of the cache.
      const int64_t size = 2 * lanes * along_.size + 10 * int64_t{kMaxFftLanes};
      const Scratch<T> points(2 * size + 4 * lanes * plan_.work_length);
      FftLanes<T> fft = {.plan = plan_,
                         .scales = scales_,
                         .in = {in, along_.lhs},
                         .factors = {data_of(factors_), along_.rhs},
                         .out = {out, along_.out},
                         .mix_inputs = data_of(mix_inputs_),
                         .unmix_outputs = data_of(unmix_outputs_),
                         .points = points.data(),
                         .spare = &points[size],
                         .work = points.data() + 2 * size};
      FftLines<const Complex> next = fft.in;
      place(&Axis::lhs, groups.begin, next.starts);
      for (int64_t group = groups.begin; group < groups.end; ++group) {
        fft.in = next;
        if (group + 1 < groups.end) place(&Axis::lhs, group + 1, next.starts);
        if (!factors_.empty()) place(&Axis::rhs, group, fft.factors.starts);
        place(&Axis::out, group, fft.out.starts);
        if (fetches_ahead) {
          fft.ahead[0] = LinesOf(fft.out, lanes, along_.size);
          fft.ahead[1] = LinesOf(next, lanes, along_.size);
        }
        code_.transform(fft);
      }
    });
  }

 private:
  const FftCode<T> code_ = BestFftCode<T>();
  const Axes lines_;
  const Axis along_;
  const FftScales<T> scales_;
  const std::vector<Complex> factors_;
  const FftPlan<T> plan_;
  const double cycles_;  // For one group of lines.
  std::vector<Complex> mix_inputs_, unmix_outputs_;
};

// Sees a line as a matrix, and transforms its columns and then its rows. That makes many short
// lines of one long one, to fill the vectors, the cache and the threads.
template <typename T>
class TwoPassDft final : public Dft<T> {
 public:
  using Complex = std::complex<T>;

  TwoPassDft(DftShape shape, int64_t rows, FftScales<T> scales)
      : size_(shape.outer * shape.length * shape.inner),
        columns_(shape.length / rows),
        first_(Lines(shape, {columns_, shape.inner, rows, rows * shape.inner}),
               {rows, columns_ * shape.inner, 1, shape.inner}, {.in_imag = scales.in_imag},
               Twiddles(rows)),
        second_(Lines(shape, {rows, shape.inner, 0, shape.inner}),
                {columns_, rows * shape.inner, 0, rows * shape.inner},
                {.out_real = scales.out_real, .out_imag = scales.out_imag}) {}

  void Run(const Complex* in, Complex* out) const override {
    const Scratch<Complex> copy(in == out ? size_ : 0);
    Complex* transposed = in == out ? copy.data() : out;
    first_.Run(in, transposed);
    second_.Run(transposed, out);
  }

 private:
  static Axes Lines(DftShape shape, Axis across) {
    const int64_t plane = shape.length * shape.inner;
    return {{shape.outer, plane, 0, plane}, across, {shape.inner, 1, 0, 1}};
  }

  std::vector<Complex> Twiddles(int64_t rows) const {
    const RootsOfUnity roots(rows * columns_);
    std::vector<Complex> twiddles;
    twiddles.reserve(rows * columns_);
    for (int64_t column = 0; column < columns_; ++column) {
      for (int64_t row = 0; row < rows; ++row) twiddles.emplace_back(roots[row * column]);
    }
    return twiddles;
  }

  const int64_t size_, columns_;
  const DirectDft<T> first_, second_;
};

// Bluestein's algorithm, for lengths with a prime factor that is too large for the lanes: the
// transform is a convolution with a chirp, and that can be padded to a better length.
template <typename T>
class ChirpDft final : public Dft<T> {
 public:
  using Complex = std::complex<T>;

  ChirpDft(DftShape shape, FftScales<T> scales)
      : shape_(shape),
        scales_(scales),
        padded_(PaddedLength(shape.length)),
        padded_dft_(Dft<T>::Plan({shape.outer * shape.inner, padded_, 1}, /*inverse=*/false)) {
    MakeChirp(shape.length, padded_, chirp_, filter_);
  }

  void Run(const Complex* in, Complex* out) const override {
    const int64_t lines = shape_.outer * shape_.inner;
    const int64_t step = shape_.inner;
    const Scratch<Complex> work(lines * padded_);
    const auto start_of = [&](int64_t line, Range piece) {
      return (line / step * shape_.length + piece.begin) * step + line % step;
    };
    const auto multiply = BestFftCode<T>().multiply;
    ForEachPiece(lines, padded_, [&](int64_t line, Range piece) {
      Complex* const to = &work[line * padded_ + piece.begin];
      const int64_t count = std::clamp<int64_t>(shape_.length - piece.begin, 0, piece.size());
      std::fill(to + count, to + piece.size(), 0);
      if (count == 0) return;
      const Complex* const from = in + start_of(line, piece);
      for (int64_t k = 0; step > 1 && k < count; ++k) to[k] = from[k * step];
      multiply(step > 1 ? to : from, &chirp_[piece.begin], count, {.in_imag = scales_.in_imag}, to);
    });
    padded_dft_->Run(work.data(), work.data());
    ForEachPiece(lines, padded_, [&](int64_t line, Range piece) {
      Complex* const at = &work[line * padded_ + piece.begin];
      multiply(at, &filter_[piece.begin], piece.size(), {.out_imag = -1}, at);
    });
    padded_dft_->Run(work.data(), work.data());
    ForEachPiece(lines, shape_.length, [&](int64_t line, Range piece) {
      Complex* const from = &work[line * padded_ + piece.begin];
      Complex* const to = out + start_of(line, piece);
      multiply(from, &chirp_[piece.begin], piece.size(), {-1, scales_.out_real, scales_.out_imag},
               step > 1 ? from : to);
      for (int64_t k = 0; step > 1 && k < piece.size(); ++k) to[k * step] = from[k];
    });
  }

 private:
  const DftShape shape_;
  const FftScales<T> scales_;
  const int64_t padded_;
  const std::unique_ptr<Dft<T>> padded_dft_;
  std::vector<Complex> chirp_, filter_;
};

}  // namespace

RootsOfUnity::RootsOfUnity(int64_t n)
    : fine_bits_(static_cast<int>(std::bit_width(static_cast<uint64_t>(n))) / 2) {
  const int64_t fine_count = int64_t{1} << fine_bits_;
  for (int64_t k = 0; k < fine_count; ++k) fine_.push_back(Root(k, n));
  for (int64_t k = 0; k < n; k += fine_count) coarse_.push_back(Root(k, n));
}

std::complex<double> RootsOfUnity::operator[](int64_t k) const {
  return std::complex<double>(Times(coarse_[k >> fine_bits_], fine_[k & (fine_.size() - 1)]));
}

template <typename T>
std::unique_ptr<Dft<T>> Dft<T>::Plan(DftShape shape, bool inverse) {
  const auto [outer, length, inner] = shape;
  const auto scales = ScalesOf<T>(length, inverse);
  if (SuitsLanes<T>(outer * inner, length)) {
    const Axes lines = {{outer, length * inner, 0, length * inner}, {inner, 1, 0, 1}};
    return std::make_unique<DirectDft<T>>(lines, Axis{length, inner, 0, inner}, scales);
  }
  const int64_t prime = LargestPrimeFactor(length);
  if (prime == length || !SuitsLanes<T>(outer * inner * (length / prime), prime))
    return std::make_unique<ChirpDft<T>>(shape, scales);
  auto rows = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
  while (length % rows != 0) --rows;
  return std::make_unique<TwoPassDft<T>>(shape, rows, scales);
}

template <typename T>
std::unique_ptr<Dft<T>> Dft<T>::PlanReal(int64_t lines, int64_t half, bool inverse) {
  return SuitsLanes<T>(lines, half) ? std::make_unique<DirectDft<T>>(lines, half, inverse)
                                    : nullptr;
}

template class Dft<float>;
template class Dft<double>;

}  // namespace tilerun::library
