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
    if (packed_ != length) factors_ = RemixFactors<T>(half_, inverse);
  }

  void Forward(const T* in, Complex* out) const {
    const Scratch<Complex> work(lines_ * packed_);
    if (packed_ == length_) {
      ForEachPiece(1, lines_ * length_, [&](int64_t, Range piece) {
        std::copy_n(in + piece.begin, piece.size(), &work[piece.begin]);
      });
      dft_->Run(work.data(), work.data());
      ForEachPiece(lines_, half_ + 1, [&](int64_t line, Range piece) {
        Complex* const to = out + line * (half_ + 1) + piece.begin;
        std::copy_n(&work[line * length_ + piece.begin], piece.size(), to);
        if (piece.begin == 0) to->imag(0);
      });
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
      ForEachPiece(lines_, half_ + 1, [&](int64_t line, Range piece) {
        Complex* const whole = &work[line * length_];
        const Complex* const from = in + line * (half_ + 1);
        if (piece.begin == 0) whole[piece.begin++] = from[0].real();
        for (int64_t k = piece.begin; k < piece.end; ++k)
          whole[length_ - k] = std::conj(whole[k] = from[k]);
      });
      dft_->Run(work.data(), work.data());
      ForEachPiece(1, lines_ * length_, [&](int64_t, Range piece) {
        for (int64_t i = piece.begin; i < piece.end; ++i) out[i] = work[i].real();
      });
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
    ForEachPiece(1, half_ / 2, [&](int64_t, Range piece) {
      remix_(from, factors_.data(), half_, {1 + piece.begin, 1 + piece.end}, to);
    });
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
      const int64_t lines = Product(dims.first(--end));
      if (lengths.back() % 2 == 0) in_lanes_ = Dft<T>::PlanReal(lines, lengths.back() / 2, inverse);
      if (!in_lanes_) real_ = std::make_unique<RealDftInGroups<T>>(lines, lengths.back(), inverse);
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
    if (!real_ && !in_lanes_ && complex_.empty()) {
      std::fill_n(results[0], op_.shape().byte_size(), std::byte{0});
    } else if (type_ == FftType::kRfft) {
      in_lanes_ ? in_lanes_->Run(in, out) : real_->Forward(reinterpret_cast<const T*>(in), out);
      RunComplex(out, out);
    } else if (type_ == FftType::kIrfft) {
      const Scratch<Complex> work(complex_.empty() ? 0 : op_.operand_shape(0).element_count());
      in = RunComplex(in, work.data());
      in_lanes_ ? in_lanes_->Run(in, out) : real_->Inverse(in, reinterpret_cast<T*>(out));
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
  // A real transform has one of these two.
  std::unique_ptr<Dft<T>> in_lanes_;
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
