// The fft op: a complex transform along each of its dimensions, and for real data a half-length
// one along the last.
#include <algorithm>
#include <complex>
#include <optional>
#include <utility>
#include <vector>

#include "base/float_mode.h"
#include "base/scratch.h"
#include "targets/cpu/library/dft.h"
#include "targets/cpu/library/factories.h"
#include "targets/cpu/library/fft_stages.h"
#include "targets/cpu/library/ranges.h"

namespace tilerun::library {
namespace {

using ir::FftType;

// Between real lines and the first half of their spectra. A line of even length is transformed as
// half as many complex numbers, whose spectrum mixes those of the even and the odd elements.
template <typename T>
class RealDft {
 public:
  using Complex = std::complex<T>;

  RealDft(int64_t lines, int64_t length, bool inverse)
      : lines_(lines),
        length_(length),
        half_(length / 2),
        packed_(length % 2 == 0 ? half_ : length),
        dft_(Dft<T>::Plan({lines, packed_, 1}, inverse)) {
    if (packed_ == length) return;
    const RootsOfUnity roots(length);
    for (int64_t k = 0; k <= half_ / 2; ++k) {
      const Complex root(roots[k]);
      const Complex factor = {root.imag() / 2, -root.real() / 2};
      factors_.push_back(inverse ? std::conj(factor) : factor);
    }
  }

  void Forward(const T* in, Complex* out) const {
    const Scratch<Complex> work(lines_ * packed_);
    if (packed_ == length_) {
      std::copy_n(in, lines_ * length_, work.data());
      dft_->Run(work.data(), work.data());
      for (int64_t i = 0; i < lines_; ++i, out += half_ + 1) {
        std::copy_n(&work[i * length_], half_ + 1, out);
        out[0].imag(0);
      }
      return;
    }
    dft_->Run(reinterpret_cast<const Complex*>(in), work.data());
    for (int64_t i = 0; i < lines_; ++i, out += half_ + 1) {
      const Complex* mixed = &work[i * half_];
      out[0] = mixed[0].real() + mixed[0].imag();
      out[half_] = mixed[0].real() - mixed[0].imag();
      Remix(mixed, out);
    }
  }

  // A real line's spectrum has no imaginary part at either end, so any found there is ignored.
  void Inverse(const Complex* in, T* out) const {
    const Scratch<Complex> work(lines_ * packed_);
    if (packed_ == length_) {
      for (int64_t i = 0; i < lines_; ++i, in += half_ + 1) {
        Complex* whole = &work[i * length_];
        whole[0] = in[0].real();
        for (int64_t k = 1; k <= half_; ++k) whole[length_ - k] = std::conj(whole[k] = in[k]);
      }
      dft_->Run(work.data(), work.data());
      for (int64_t i = 0; i < lines_ * length_; ++i) out[i] = work[i].real();
      return;
    }
    for (int64_t i = 0; i < lines_; ++i, in += half_ + 1) {
      Complex* mixed = &work[i * half_];
      const T first = in[0].real();
      const T last = in[half_].real();
      mixed[0] = {(first + last) / 2, (first - last) / 2};
      Remix(in, mixed);
    }
    dft_->Run(work.data(), reinterpret_cast<Complex*>(out));
  }

 private:
  // Between the ends.
  void Remix(const Complex* from, Complex* to) const {
    constexpr int64_t kPlacesAtOnce = 4096;
    const auto remix = [&](int64_t part) {
      remix_(from, factors_.data(), half_,
             {1 + part * kPlacesAtOnce, 1 + std::min((part + 1) * kPlacesAtOnce, half_ / 2)}, to);
    };
    half_ / 2 <= kPlacesAtOnce ? remix(0) : ParallelFor(CeilDiv(half_ / 2, kPlacesAtOnce), remix);
  }

  const int64_t lines_, length_, half_;
  const int64_t packed_;  // The length of the complex transform.
  const std::unique_ptr<Dft<T>> dft_;
  const decltype(FftCode<T>::remix) remix_ = BestFftCode<T>().remix;
  std::vector<Complex> factors_;
};

// Takes some lines at a time through all their steps, so that they stay in the cache.
template <typename T>
class RealDftInGroups {
 public:
  using Complex = std::complex<T>;

  RealDftInGroups(int64_t lines, int64_t length, bool inverse)
      : length_(length),
        lines_in_group_(std::min(
            lines, length > kLongLine ? 1 : RoundUp(CeilDiv(kLongLine / 2, length), kMaxFftLanes))),
        groups_(CeilDiv(lines, lines_in_group_)),
        whole_(lines_in_group_, length, inverse) {
    if (lines % lines_in_group_ != 0) last_.emplace(lines % lines_in_group_, length, inverse);
  }

  void Forward(const T* in, Complex* out) const {
    ForEachGroup([&](const RealDft<T>& dft, int64_t line) {
      dft.Forward(in + line * length_, out + line * (length_ / 2 + 1));
    });
  }

  void Inverse(const Complex* in, T* out) const {
    ForEachGroup([&](const RealDft<T>& dft, int64_t line) {
      dft.Inverse(in + line * (length_ / 2 + 1), out + line * length_);
    });
  }

 private:
  // A longer one fills the vectors by itself.
  static constexpr int64_t kLongLine = 8192;

  void ForEachGroup(absl::FunctionRef<void(const RealDft<T>&, int64_t first_line)> body) const {
    const auto run = [&](Range groups) {
      for (int64_t i = groups.begin; i < groups.end; ++i)
        body(last_ && i + 1 == groups_ ? *last_ : whole_, i * lines_in_group_);
    };
    // Threads can share each of a few long lines instead.
    if (length_ > kLongLine && groups_ < 2 * int64_t{ThreadCount()}) return run({0, groups_});
    ForEachRange(groups_, 4 * static_cast<double>(lines_in_group_ * length_), run);
  }

  const int64_t length_, lines_in_group_, groups_;
  const RealDft<T> whole_;
  std::optional<RealDft<T>> last_;  // Of the lines that are left over.
};

template <typename T>
class Fft final : public LibraryKernel {
 public:
  using Complex = std::complex<T>;

  explicit Fft(const ir::Op& op)
      : op_(op), type_(static_cast<FftType>(op.Int(ir::Attr::kFftType))) {
    if (op.operand_shape(0).element_count() == 0 || op.shape().element_count() == 0) return;
    const bool inverse = type_ == FftType::kIfft || type_ == FftType::kIrfft;
    const Dims& lengths = op.Ints(ir::Attr::kFftLength);
    const std::span<const int64_t> dims = inverse ? op.operand_shape(0).dims : op.shape().dims;
    size_t end = dims.size();
    if (type_ == FftType::kRfft || type_ == FftType::kIrfft) {
      real_ =
          std::make_unique<RealDftInGroups<T>>(Product(dims.first(--end)), lengths.back(), inverse);
    }
    for (size_t d = dims.size() - lengths.size(); d < end; ++d) {
      complex_.push_back(
          Dft<T>::Plan({Product(dims.first(d)), dims[d], Product(dims.subspan(d + 1))}, inverse));
    }
  }

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    const ScopedFlushSubnormals flush;
    const auto* in = reinterpret_cast<const Complex*>(operands[0]);
    auto* out = reinterpret_cast<Complex*>(results[0]);
    if (real_ == nullptr && complex_.empty()) {
      std::fill_n(results[0], op_.shape().byte_size(), std::byte{0});
    } else if (type_ == FftType::kRfft) {
      real_->Forward(reinterpret_cast<const T*>(in), out);
      RunComplex(out, out);
    } else if (type_ == FftType::kIrfft) {
      const Scratch<Complex> work(complex_.empty() ? 0 : op_.operand_shape(0).element_count());
      real_->Inverse(RunComplex(in, work.data()), reinterpret_cast<T*>(out));
    } else {
      RunComplex(in, out);
    }
    return absl::OkStatus();
  }

 private:
  // Returns `out`, or `in` if there is nothing to do.
  const Complex* RunComplex(const Complex* in, Complex* out) const {
    for (const auto& dft : complex_) dft->Run(std::exchange(in, out), out);
    return in;
  }

  const ir::Op& op_;
  const FftType type_;
  std::unique_ptr<RealDftInGroups<T>> real_;
  std::vector<std::unique_ptr<Dft<T>>> complex_;
};

}  // namespace

KernelOr MakeFft(const ir::Op& op) {
  switch (RealType(op.shape().type)) {
    case ElementType::kF32:
      return std::make_unique<Fft<float>>(op);
    case ElementType::kF64:
      return std::make_unique<Fft<double>>(op);
    default:
      return ir::OpError(absl::StatusCode::kUnimplemented, op, "needs f32, f64, c64 or c128");
  }
}

}  // namespace tilerun::library
