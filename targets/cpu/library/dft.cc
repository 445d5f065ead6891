#include "targets/cpu/library/dft.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <optional>
#include <utility>

#include "base/scratch.h"
#include "targets/cpu/library/axes.h"
#include "targets/cpu/library/fft_stages.h"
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

// Nothing if the length has a prime factor that is too large for a butterfly.
std::optional<std::vector<int>> RadicesOf(int64_t length) {
  std::vector<int> radices;
  for (; length % 4 == 0; length /= 4) radices.push_back(4);
  for (int radix = 2; radix <= kMaxFftRadix; ++radix) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  if (length != 1) return std::nullopt;
  return radices;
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
        radices_(RadicesOf(along.size).value()) {
    const RootsOfUnity roots(along.size);
    for (int64_t k = 0; k < along.size; ++k) roots_.emplace_back(roots[k]);
  }

  void Run(const Complex* in, Complex* out) const override {
    const int64_t line_count = PointCount(lines_);
    const int64_t size = 2 * code_.lanes * along_.size;
    ForEachRange(CeilDiv(line_count, code_.lanes), 4 * static_cast<double>(size), [&](Range range) {
      // The gap keeps a stage's loads and stores from sharing sets of the cache.
      const int64_t spare = size + 10 * int64_t{kMaxFftLanes};
      const Scratch<T> points(spare + size);
      FftLanes<T> fft = {.radices = radices_,
                         .roots = roots_,
                         .scales = scales_,
                         .in = {in, along_.lhs},
                         .factors = {factors_.empty() ? nullptr : factors_.data(), along_.rhs},
                         .out = {out, along_.out},
                         .points = points.data(),
                         .spare = &points[spare]};
      for (int64_t group = range.begin; group < range.end; ++group) {
        const Range lines = {group * code_.lanes, std::min((group + 1) * code_.lanes, line_count)};
        FillPaddedOffsets(lines_, &Axis::lhs, lines, code_.lanes, fft.in.starts);
        FillPaddedOffsets(lines_, &Axis::rhs, lines, code_.lanes, fft.factors.starts);
        FillPaddedOffsets(lines_, &Axis::out, lines, code_.lanes, fft.out.starts);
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
  const std::vector<int> radices_;
  std::vector<Complex> roots_;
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

// Bluestein's algorithm, for lengths with a large prime factor: the transform is a convolution
// with a chirp, and that can be padded to a better length.
template <typename T>
class ChirpDft final : public Dft<T> {
 public:
  using Complex = std::complex<T>;

  ChirpDft(DftShape shape, FftScales<T> scales)
      : shape_(shape),
        scales_(scales),
        padded_(SmoothLength(2 * shape.length - 1)),
        padded_dft_(Dft<T>::Plan({shape.outer * shape.inner, padded_, 1}, /*inverse=*/false)) {
    const RootsOfUnity roots(2 * shape.length);
    std::vector<std::complex<double>> filter(padded_);
    for (int64_t k = 0, square = 0; k < shape.length; ++k) {
      chirp_.emplace_back(roots[square]);
      filter[k] = filter[k == 0 ? 0 : padded_ - k] =
          std::conj(roots[square]) / static_cast<double>(padded_);
      square = (square + 2 * k + 1) % (2 * shape.length);
    }
    Dft<double>::Plan({1, padded_, 1}, /*inverse=*/false)->Run(filter.data(), filter.data());
    for (const std::complex<double> z : filter) filter_.emplace_back(z);
  }

  void Run(const Complex* in, Complex* out) const override {
    const Scratch<Complex> work(shape_.outer * shape_.inner * padded_);
    const auto for_each_line = [&](absl::FunctionRef<void(int64_t start, Complex* line)> body) {
      ForEachRange(shape_.outer * shape_.inner, 2 * static_cast<double>(padded_), [&](Range lines) {
        for (int64_t i = lines.begin; i < lines.end; ++i) {
          body(i / shape_.inner * shape_.inner * shape_.length + i % shape_.inner,
               &work[i * padded_]);
        }
      });
    };
    const auto multiply = BestFftCode<T>().multiply;
    for_each_line([&](int64_t start, Complex* line) {
      for (int64_t k = 0; shape_.inner > 1 && k < shape_.length; ++k)
        line[k] = in[start + k * shape_.inner];
      multiply(shape_.inner > 1 ? line : in + start, chirp_.data(), shape_.length,
               {.in_imag = scales_.in_imag}, line);
      std::fill(line + shape_.length, line + padded_, 0);
    });
    padded_dft_->Run(work.data(), work.data());
    for_each_line([&](int64_t, Complex* line) {
      multiply(line, filter_.data(), padded_, {.out_imag = -1}, line);
    });
    padded_dft_->Run(work.data(), work.data());
    for_each_line([&](int64_t start, Complex* line) {
      multiply(line, chirp_.data(), shape_.length, {-1, scales_.out_real, scales_.out_imag},
               shape_.inner > 1 ? line : out + start);
      for (int64_t k = 0; shape_.inner > 1 && k < shape_.length; ++k)
        out[start + k * shape_.inner] = line[k];
    });
  }

 private:
  // The least length of at least `least` that is a power of two times 1, 3, 5, 9 or 15.
  static int64_t SmoothLength(int64_t least) {
    int64_t best = 2 * least;
    for (int64_t length : {1, 3, 5, 9, 15}) {
      while (length < least) length *= 2;
      best = std::min(best, length);
    }
    return best;
  }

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
  const T scale = 1 / static_cast<T>(length);
  const auto scales = inverse ? FftScales<T>{-1, scale, -scale} : FftScales<T>{};
  if (!RadicesOf(length)) return std::make_unique<ChirpDft<T>>(shape, scales);

  const bool few_lines = 2 * outer * inner < BestFftCode<T>().lanes;
  if (length > MaxDirectLength() || (few_lines && length >= 128)) {
    auto rows = static_cast<int64_t>(std::sqrt(static_cast<double>(length)));
    while (length % rows != 0) --rows;
    return std::make_unique<TwoPassDft<T>>(shape, rows, scales);
  }
  const Axes lines = {{outer, length * inner, 0, length * inner}, {inner, 1, 0, 1}};
  return std::make_unique<DirectDft<T>>(lines, Axis{length, inner, 0, inner}, scales);
}

template class Dft<float>;
template class Dft<double>;

}  // namespace tilerun::library
