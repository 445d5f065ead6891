// The FFT against the sums that define it.
#include <cmath>
#include <complex>
#include <numbers>

#include "compiler/ir/builder.h"
#include "tests/kernels/harness.h"

namespace tilerun::library {
namespace {

using ir::FftType;
using Numbers = std::vector<std::complex<double>>;

Numbers NumbersOf(const Literal& literal) {
  const auto widen = [](auto values) { return Numbers(values.begin(), values.end()); };
  switch (literal.shape().type) {
    case ElementType::kF32:
      return widen(literal.values<float>());
    case ElementType::kF64:
      return widen(literal.values<double>());
    case ElementType::kC64:
      return widen(literal.values<std::complex<float>>());
    default:
      return widen(literal.values<std::complex<double>>());
  }
}

Literal Transform(FftType type, const Literal& operand, const Shape& result, const Dims& lengths) {
  ir::Block block;
  const ir::Value* fft = ir::Builder(block).CreateOne(
      ir::Opcode::kFft, {block.AddArgument(operand.shape())}, result,
      {{ir::Attr::kFftType, static_cast<int64_t>(type)}, {ir::Attr::kFftLength, lengths}});
  return RunKernel(*fft->producer, {operand})[0];
}

// One element of the spectrum of `signal`, whose last dimensions are `lengths`.
std::complex<double> Coefficient(const Numbers& signal, const Dims& lengths, int64_t position) {
  const int64_t size = Product(lengths);
  std::complex<double> sum = 0;
  for (int64_t i = 0; i < size; ++i) {
    double turns = 0;
    int64_t stride = size;
    for (const int64_t n : lengths) {
      stride /= n;
      const int64_t steps = (i / stride % n) * (position / stride % n) % n;
      turns += static_cast<double>(steps) / static_cast<double>(n);
    }
    sum += signal[position / size * size + i] * std::polar(1.0, -2 * std::numbers::pi * turns);
  }
  return sum;
}

// Checks some coefficients, and that the inverse gives back the whole signal.
void CheckFft(Random& random, ElementType type, int64_t batch, const Dims& lengths) {
  Shape shape = {type, lengths};
  shape.dims.insert(shape.dims.begin(), batch);
  SCOPED_TRACE(shape.ToString());
  const bool is_real = !IsComplex(type);
  const bool is_single = RealType(type) == ElementType::kF32;
  Shape spectrum_shape = shape.WithType(is_single ? ElementType::kC64 : ElementType::kC128);
  if (is_real) spectrum_shape.dims.back() = lengths.back() / 2 + 1;
  const double tolerance = is_single ? 1e-5 : 1e-13;

  const Literal signal = random.SmallIntegers(shape);
  const Literal spectrum =
      Transform(is_real ? FftType::kRfft : FftType::kFft, signal, spectrum_shape, lengths);
  const Numbers expected = NumbersOf(signal);
  const Numbers coefficients = NumbersOf(spectrum);
  for (int sample = 0; sample < 4; ++sample) {
    const int64_t at = random.Int(0, std::ssize(coefficients) - 1);
    const int64_t width = spectrum_shape.dims.back();
    const auto exact = Coefficient(expected, lengths, at / width * lengths.back() + at % width);
    EXPECT_LE(std::abs(coefficients[at] - exact), tolerance * std::sqrt(Product(lengths)));
  }
  const Numbers restored =
      NumbersOf(Transform(is_real ? FftType::kIrfft : FftType::kIfft, spectrum, shape, lengths));
  EXPECT_TRUE(std::ranges::equal(restored, expected,
                                 [&](auto a, auto b) { return std::abs(a - b) <= tolerance; }));
}

using Fft = EveryInstructionSet;

TEST_P(Fft, EveryShortLength) {
  Random random(1);
  for (int64_t length = 1; length <= 80; ++length) {
    for (const ElementType type : kBlasTypes) CheckFft(random, type, random.Int(1, 9), {length});
  }
}

TEST_P(Fft, LongAndSeveralDimensions) {
  Random random(2);
  const Dims cases[] = {{256},   {1009}, {4100},    {6000},    {12, 10},   {37, 6},
                        {67, 6}, {1, 1}, {5, 4, 7}, {2100, 3}, {3, 134, 2}};
  for (const Dims& lengths : cases) {
    for (const ElementType type : kBlasTypes) CheckFft(random, type, random.Int(1, 2), lengths);
  }
}

// Rader's and Bluestein's convolutions, one inside another, as a stage of a longer transform, and
// two in one transform.
TEST_P(Fft, LargePrimesInLanes) {
  Random random(3);
  for (const int64_t length : {107, 137, 167, 257, 12 * 163, 29 * 47, 2 * 1009, 3001, 64 * 131}) {
    for (const ElementType type : kBlasTypes) CheckFft(random, type, 9, {length});
  }
}

INSTANTIATE_TEST_SUITE_P(, Fft, testing::ValuesIn(EveryInstructionSet::Targets()));

}  // namespace
}  // namespace tilerun::library
