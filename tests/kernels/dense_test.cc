// The operations that factorisations are made of, on every layout.
#include <algorithm>
#include <complex>
#include <vector>

#include "targets/cpu/library/dense/lines.h"
#include "targets/cpu/library/dense/matrix.h"
#include "tests/kernels/harness.h"

namespace tilerun::library {
namespace {

// Small integers, in a random layout with gaps.
template <typename T>
struct RandomMatrix : Matrix<T> {
  RandomMatrix(Random& random, int64_t row_count, int64_t column_count) {
    const bool by_rows = random.Int(0, 1) == 0;
    const int64_t step = (by_rows ? column_count : row_count) + random.OneOf({0, 1, 70});
    elements.resize(step * (by_rows ? row_count : column_count));
    for (T& x : elements) {
      x = static_cast<RealOf<T>>(random.Int(-3, 3));
      if constexpr (kIsComplex<T>) x.imag(static_cast<RealOf<T>>(random.Int(-3, 3)));
    }
    Matrix<T>::operator=(
        {elements.data(), row_count, column_count, by_rows ? step : 1, by_rows ? 1 : step});
  }

  std::vector<T> elements;
};

template <typename T>
void CheckProduct(Random& random) {
  const int64_t rows = random.OneOf({1, 1, 2, 7, 33, 200});
  const int64_t columns = random.OneOf({1, 1, 3, 16, 70});
  const int64_t depth =
      rows * columns < 50 ? random.OneOf({1, 9, 4500}) : random.OneOf({1, 5, 17, 270});
  RandomMatrix<T> a(random, rows, depth);
  RandomMatrix<T> b(random, depth, columns);
  a.is_conjugated = random.Int(0, 1) == 0;
  b.is_conjugated = random.Int(0, 1) == 0;
  const RandomMatrix<T> c(random, rows, columns);
  std::vector<T> expected = c.elements;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      for (int64_t k = 0; k < depth; ++k)
        expected[&c(i, j) - c.data] -= Times(a.ValueAt(i, k), b.ValueAt(k, j));
    }
  }
  SubtractProduct<T>(c, a, b);
  EXPECT_TRUE(c.elements == expected) << rows << " x " << depth << " x " << columns;

  const RandomMatrix<T> copy(random, rows, depth);
  expected = copy.elements;
  for (int64_t i = 0; i < rows; ++i) {
    for (int64_t k = 0; k < depth; ++k) expected[&copy(i, k) - copy.data] = a.ValueAt(i, k);
  }
  Copy<T>(a, copy);
  EXPECT_TRUE(copy.elements == expected) << rows << " x " << depth;

  const int64_t length = std::min(std::ssize(expected), random.Int(1, 40));
  const auto largest =
      std::ranges::max_element(expected.begin(), expected.begin() + length, {}, Magnitude<T>);
  EXPECT_EQ(BestLineCode<T>().find_largest(expected.data(), length), largest - expected.begin());
}

using Dense = EveryInstructionSet;

TEST_P(Dense, ProductsCopiesAndPivots) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    CheckProduct<float>(random);
    CheckProduct<double>(random);
    CheckProduct<std::complex<float>>(random);
    CheckProduct<std::complex<double>>(random);
  }
}

INSTANTIATE_TEST_SUITE_P(, Dense, testing::ValuesIn(EveryInstructionSet::Targets()));

}  // namespace
}  // namespace tilerun::library
