// Dots and convolutions against the evaluator.
#include <algorithm>
#include <array>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/dims.h"
#include "targets/cpu/library/library_kernel.h"
#include "tests/kernels/harness.h"
#include "tests/status_matchers.h"

namespace tilerun::library {
namespace {

using ir::Attr;
using ir::Opcode;

template <typename T>
bool SameNumbers(const Literal& a, const Literal& b) {
  const auto* x = reinterpret_cast<const T*>(a.data());
  const size_t count = a.bytes().size() / sizeof(T);
  return std::equal(x, x + count, reinterpret_cast<const T*>(b.data()));
}

// With a permutation, the op should give the transpose of what it gives without.
void ExpectAgreement(Random& random, Opcode opcode, const std::array<Shape, 3>& shapes,
                     ir::Attributes attributes, const Dims& permutation = {}) {
  ir::Block block;
  ir::Builder builder(block);
  const ir::Values arguments = {block.AddArgument(shapes[0]), block.AddArgument(shapes[1])};
  ir::Value* plain = builder.CreateOne(opcode, arguments, shapes[2], attributes);
  block.results = {builder.Transpose(plain, permutation)};
  const std::vector<Literal> operands = {random.SmallIntegers(shapes[0]),
                                         random.SmallIntegers(shapes[1])};
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> expected, eval::Evaluate(block, operands));

  if (!permutation.empty()) attributes.Set(Attr::kPermutation, permutation);
  const ir::Value* direct = builder.CreateOne(opcode, arguments, expected[0].shape(), attributes);
  const Literal actual = RunKernel(*direct->producer, operands)[0];
  const bool is_single = RealType(shapes[2].type) == ElementType::kF32;
  EXPECT_TRUE((is_single ? SameNumbers<float> : SameNumbers<double>)(actual, expected[0]))
      << shapes[0].ToString() << " x " << shapes[1].ToString() << " -> " << shapes[2].ToString();
}

// The sizes of a dot's four kinds of dimension. Each array gets a random layout.
void CheckDot(Random& random, ElementType type, const Dims& batch, const Dims& rows,
              const Dims& columns, const Dims& depth) {
  struct Operand {
    Dims dims, batch, depth, free_sizes;
  };
  const auto lay_out = [&](const Dims& free) {
    const Dims sizes = ir::Join(ir::Join(batch, depth), free);
    const Dims places = random.Permutation(std::ssize(sizes));
    Operand operand = {
        .dims = ir::Pick(sizes, ir::InversePermutation(places)),
        .batch = ir::Pick(places, ir::Sequence(std::ssize(batch))),
        .depth = ir::Pick(places, ir::Sequence(std::ssize(depth), std::ssize(batch)))};
    operand.free_sizes = ir::Pick(
        operand.dims, ir::OtherDims(std::ssize(sizes), ir::Join(operand.batch, operand.depth)));
    return operand;
  };
  const Operand lhs = lay_out(rows);
  const Operand rhs = lay_out(columns);
  const ir::Attributes attributes = {{Attr::kLhsBatchingDimensions, lhs.batch},
                                     {Attr::kRhsBatchingDimensions, rhs.batch},
                                     {Attr::kLhsContractingDimensions, lhs.depth},
                                     {Attr::kRhsContractingDimensions, rhs.depth}};
  const Dims result = ir::Join(ir::Join(batch, lhs.free_sizes), rhs.free_sizes);
  ExpectAgreement(random, Opcode::kDotGeneral,
                  {{{type, lhs.dims}, {type, rhs.dims}, {type, result}}}, attributes,
                  random.Permutation(random.Int(0, 1) * std::ssize(result)));
}

struct Window {
  int64_t input, taps;
  int64_t stride = 1, low = 0, high = 0, input_dilation = 1, tap_dilation = 1;

  int64_t outputs() const {
    const int64_t padded = (input == 0 ? 0 : (input - 1) * input_dilation + 1) + low + high;
    const int64_t span = (taps - 1) * tap_dilation + 1;
    return padded < span ? 0 : (padded - span) / stride + 1;
  }
};

// Sizes are those of one group. Each array gets a random layout.
struct ConvolutionCase {
  int64_t batch, features, out_features;
  std::vector<Window> windows;
  int64_t feature_groups = 1, batch_groups = 1;
};

void CheckConvolution(Random& random, ElementType type, const ConvolutionCase& c) {
  const int64_t out_features = c.out_features * c.feature_groups * c.batch_groups;
  std::array<Dims, 3> sizes = {{{c.batch * c.batch_groups, c.features * c.feature_groups},
                                {c.features, out_features},
                                {c.batch, out_features}}};
  Dims strides, padding, input_dilation, tap_dilation;
  for (const Window& window : c.windows) {
    sizes[0].push_back(window.input);
    sizes[1].push_back(window.taps);
    sizes[2].push_back(window.outputs());
    strides.push_back(window.stride);
    padding.insert(padding.end(), {window.low, window.high});
    input_dilation.push_back(window.input_dilation);
    tap_dilation.push_back(window.tap_dilation);
  }
  ir::Attributes attributes = {{Attr::kWindowStrides, strides},
                               {Attr::kPadding, padding},
                               {Attr::kLhsDilation, input_dilation},
                               {Attr::kRhsDilation, tap_dilation},
                               {Attr::kFeatureGroupCount, c.feature_groups},
                               {Attr::kBatchGroupCount, c.batch_groups}};
  constexpr Attr kNumbers[3][3] = {
      {Attr::kInputBatchDimension, Attr::kInputFeatureDimension, Attr::kInputSpatialDimensions},
      {Attr::kKernelInputFeatureDimension, Attr::kKernelOutputFeatureDimension,
       Attr::kKernelSpatialDimensions},
      {Attr::kOutputBatchDimension, Attr::kOutputFeatureDimension, Attr::kOutputSpatialDimensions}};
  std::array<Shape, 3> shapes;
  for (int i = 0; i < 3; ++i) {
    const Dims places = random.Permutation(std::ssize(sizes[i]));
    shapes[i] = {type, ir::Pick(sizes[i], ir::InversePermutation(places))};
    attributes.Set(kNumbers[i][0], places[0]);
    attributes.Set(kNumbers[i][1], places[1]);
    attributes.Set(kNumbers[i][2], Dims(places.begin() + 2, places.end()));
  }
  ExpectAgreement(random, Opcode::kConvolution, shapes, attributes);
}

using Contractions = EveryInstructionSet;

TEST_P(Contractions, RandomDots) {
  for (int seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto sizes = [&] {
      Dims dims(random.Int(0, 2));
      for (int64_t& size : dims) size = random.Int(0, 50) == 0 ? 0 : random.Int(1, 3);
      if (!dims.empty() && random.Int(0, 2) > 0) dims[0] = random.OneOf({4, 5, 8, 13, 16, 19});
      return dims;
    };
    const std::array<Dims, 4> dims = {sizes(), sizes(), sizes(), sizes()};
    CheckDot(random, kBlasTypes[seed % 4], dims[0], dims[1], dims[2], dims[3]);
  }
}

TEST_P(Contractions, DotsOfSeveralBlocks) {
  for (int seed = 0; seed < 8; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const ElementType type = kBlasTypes[seed % 3];
    CheckDot(random, type, {}, {55}, {70}, {330});
    CheckDot(random, type, {}, {1600}, {17}, {5});
    CheckDot(random, type, {}, {7}, {1100}, {9});
    CheckDot(random, type, {2}, {5}, {9}, {3, 1400});
    CheckDot(random, type, {}, {3301}, {}, {131});
  }
}

TEST_P(Contractions, RandomConvolutions) {
  for (int seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    ConvolutionCase c = {.batch = random.OneOf({0, 1, 1, 1, 1, 2, 2, 2, 3, 7}),
                         .features = random.OneOf({0, 1, 1, 1, 1, 2, 2, 3, 4, 9}),
                         .out_features = random.OneOf({1, 1, 2, 5, 17})};
    (seed % 3 == 0 ? c.batch_groups : c.feature_groups) =
        c.out_features > 2 ? random.OneOf({1, 1, 2}) : random.OneOf({1, 3, 8, 11});
    for (int64_t rank = random.Int(0, 3), d = 0; d < rank; ++d) {
      c.windows.push_back({.input = random.Int(rank == 1 ? 0 : 2, 24 / rank / rank + 3),
                           .taps = random.Int(1, 3),
                           .stride = random.OneOf({1, 1, 2, 3}),
                           .low = random.Int(-1, 3),
                           .high = random.Int(-1, 3),
                           .input_dilation = random.OneOf({1, 1, 1, 2, 4}),
                           .tap_dilation = random.OneOf({1, 1, 2, 3})});
    }
    CheckConvolution(random, kBlasTypes[seed % 4], c);
  }
}

TEST_P(Contractions, ConvolutionsOfSeveralBlocks) {
  const Window same = {.input = 12, .taps = 3, .low = 1, .high = 1};
  const Window gradient = {.input = 24, .taps = 24, .low = 1, .high = 1};
  for (int seed = 0; seed < 3; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const ElementType type = kBlasTypes[seed];
    CheckConvolution(random, type, {2, 40, 18, {same, same}});
    CheckConvolution(random, type, {3, 4, 17, {gradient, gradient}});
    CheckConvolution(random, type, {9, 1, 1, {same, same}, /*feature_groups=*/21});
    CheckConvolution(random, type, {1, 4, 1, {gradient, gradient}, 1, /*batch_groups=*/13});
    CheckConvolution(random, type, {1, 1, 1, {{.input = 3500, .taps = 150, .low = 20}}});
  }
}

INSTANTIATE_TEST_SUITE_P(, Contractions, testing::ValuesIn(EveryInstructionSet::Targets()));

TEST(LibraryKernel, RefusesOtherTypesByName) {
  ir::Block block;
  ir::Value* x = block.AddArgument({ElementType::kS32, {2}});
  const ir::Value* dot = ir::Builder(block).CreateOne(Opcode::kDotGeneral, {x, x}, x->shape);
  EXPECT_THAT(MakeLibraryKernel(*dot->producer),
              test::FailsWith(absl::StatusCode::kUnimplemented, "dot_general: needs one type"));
}

}  // namespace
}  // namespace tilerun::library
