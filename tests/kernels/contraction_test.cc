// Dots and convolutions against the evaluator.
#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "compiler/eval/evaluator.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/library/library_kernel.h"
#include "targets/cpu/products/fused_product.h"
#include "tests/kernels/harness.h"
#include "tests/status_matchers.h"

namespace tilerun::library {
namespace {

using ir::Attr;
using ir::Opcode;

using enum ElementType;

// Of the sums, and as each operand is stored.
struct Types {
  ElementType sums, lhs = sums, rhs = sums;
};

constexpr Types kTypes[] = {{kF32},
                            {kF64},
                            {kC64},
                            {kC128},
                            {kF32, kBF16, kBF16},
                            {kF32, kF16, kS8},
                            {kF32, kF32, kF8E4M3FN},
                            {kS32, kS8, kS8},
                            {kS32, kU8, kS8},
                            {kS32, kS16, kU8},
                            {kS32, kU16, kS32}};

bool SameNumbers(const Literal& a, const Literal& b) {
  const Literal x = Converted(a, kC128), y = Converted(b, kC128);
  const auto* parts = reinterpret_cast<const double*>(x.data());
  return std::equal(parts, parts + 2 * x.shape().element_count(),
                    reinterpret_cast<const double*>(y.data()));
}

// If `finishes` and the op can, the result goes through an epilogue that adds it to zeros, which
// shows an element that is given twice.
Literal Multiply(const ir::Op& op, const std::vector<Literal>& operands, bool finishes) {
  const bool is_empty =
      operands[0].bytes().empty() || operands[1].bytes().empty() || op.shape().element_count() == 0;
  const int64_t run = finishes && !is_empty ? ResultRunOf(op) : 0;
  Edges edges = PlainEdges(op);
  edges.types = {operands[0].shape().type, operands[1].shape().type};
  edges.grain = run < 2 ? 0 : run % 16 == 0 ? 16 : run;
  Literal result(op.shape());
  std::fill_n(result.mutable_data(), op.shape().byte_size(),
              std::byte{edges.grain > 0 ? uint8_t{0} : uint8_t{0xFF}});
  const int64_t bytes = ByteWidth(op.shape().type);
  const auto add = [&](const std::byte* sums, int64_t first, int64_t count) {
    EXPECT_TRUE(first % edges.grain == 0 && count % edges.grain == 0);
    for (int64_t i = 0; i < count * bytes; ++i) result.mutable_data()[first * bytes + i] ^= sums[i];
  };
  const Epilogue epilogue = {add};
  const ProductOr kernel =
      (op.opcode == Opcode::kDotGeneral ? MakeDot : MakeConvolution)(op, edges);
  const std::byte* const inputs[] = {operands[0].data(), operands[1].data()};
  (*kernel)->Multiply(inputs, edges.grain > 0 ? Destination{.epilogue = &epilogue}
                                              : Destination{result.mutable_data()});
  return result;
}

// With a permutation, the op should give the transpose of what it gives without.
void ExpectAgreement(Random& random, Opcode opcode, Types types, const std::array<Shape, 3>& shapes,
                     ir::Attributes attributes, const Dims& permutation = {}) {
  ir::Block block;
  ir::Builder builder(block);
  const ir::Values arguments = {block.AddArgument(shapes[0]), block.AddArgument(shapes[1])};
  ir::Value* plain = builder.CreateOne(opcode, arguments, shapes[2], attributes);
  block.results = {builder.Transpose(plain, permutation)};
  const std::vector<Literal> operands = {random.SmallIntegers(shapes[0].WithType(types.lhs)),
                                         random.SmallIntegers(shapes[1].WithType(types.rhs))};
  const std::vector<Literal> wide = {Converted(operands[0], types.sums),
                                     Converted(operands[1], types.sums)};
  ASSERT_OK_AND_ASSIGN(const std::vector<Literal> expected, eval::Evaluate(block, wide));

  if (!permutation.empty()) attributes.Set(Attr::kPermutation, permutation);
  const ir::Value* direct = builder.CreateOne(opcode, arguments, expected[0].shape(), attributes);
  EXPECT_TRUE(
      SameNumbers(Multiply(*direct->producer, operands, random.Int(0, 1) == 1), expected[0]))
      << shapes[0].ToString() << " x " << shapes[1].ToString() << " -> " << shapes[2].ToString();
}

// The sizes of a dot's four kinds of dimension. Each array gets a random layout.
void CheckDot(Random& random, Types types, const Dims& batch, const Dims& rows, const Dims& columns,
              const Dims& depth) {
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
  const ElementType type = types.sums;
  ExpectAgreement(random, Opcode::kDotGeneral, types,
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
  bool has_channels_last = false;  // Then only the filters' layout is random.
};

void CheckConvolution(Random& random, Types types, const ConvolutionCase& c) {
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
    const int64_t rank = std::ssize(sizes[i]);
    const Dims places = c.has_channels_last && i != 1
                            ? ir::Join({0, rank - 1}, ir::Sequence(rank - 2, 1))
                            : random.Permutation(rank);
    shapes[i] = {types.sums, ir::Pick(sizes[i], ir::InversePermutation(places))};
    attributes.Set(kNumbers[i][0], places[0]);
    attributes.Set(kNumbers[i][1], places[1]);
    attributes.Set(kNumbers[i][2], Dims(places.begin() + 2, places.end()));
  }
  ExpectAgreement(random, Opcode::kConvolution, types, shapes, attributes);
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
    CheckDot(random, kTypes[seed % std::size(kTypes)], dims[0], dims[1], dims[2], dims[3]);
  }
}

TEST_P(Contractions, DotsOfSeveralBlocks) {
  for (int seed = 0; seed < std::ssize(kTypes); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Types type = kTypes[seed];
    CheckDot(random, type, {}, {55}, {70}, {330});
    CheckDot(random, type, {}, {7}, {80}, {1301});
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
    CheckConvolution(random, kTypes[seed % std::size(kTypes)], c);
  }
}

TEST_P(Contractions, ConvolutionsOfSeveralBlocks) {
  const Window same = {.input = 12, .taps = 3, .low = 1, .high = 1};
  const Window gradient = {.input = 24, .taps = 24, .low = 1, .high = 1};
  for (int seed = 0; seed < 3; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Types type = kTypes[seed];
    CheckConvolution(random, type, {2, 40, 18, {same, same}});
    CheckConvolution(random, type, {3, 4, 17, {gradient, gradient}});
    CheckConvolution(random, type, {9, 1, 1, {same, same}, /*feature_groups=*/21});
    CheckConvolution(random, type, {1, 4, 1, {gradient, gradient}, 1, /*batch_groups=*/13});
    CheckConvolution(random, type, {1, 1, 1, {{.input = 3500, .taps = 150, .low = 20}}});
  }
}

TEST_P(Contractions, ImagesWithTheirChannelsLast) {
  for (int seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto window = [&](bool is_plain) {
      return Window{.input = random.Int(is_plain ? 9 : 1, 21),
                    .taps = is_plain ? 3 : random.Int(1, 5),
                    .stride = is_plain ? 1 : random.Int(1, 2),
                    .low = random.Int(-1, 3),
                    .high = random.Int(0, 3),
                    .tap_dilation = is_plain ? 1 : random.Int(1, 2)};
    };
    const int64_t in_group = random.OneOf({1, 1, 2, 4, 8});
    const ConvolutionCase thin = {
        random.Int(1, 2),   in_group, in_group, {window(false), window(false)},
        random.Int(16, 21), 1,        true};
    CheckConvolution(random, {kF32}, thin);
    if (seed % 10 > 0) continue;
    CheckConvolution(random, {kF32},
                     {1,
                      random.OneOf({32, 80}),
                      random.OneOf({48, 80}),
                      {window(true), window(true)},
                      1,
                      1,
                      true});
  }
}

TEST_P(Contractions, ConvolutionsInSlabs) {
  const ir::ScaledThresholds scaled(1 << 12);
  for (int seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const Window tall = {.input = 90,
                         .taps = 3,
                         .stride = random.Int(1, 2),
                         .low = 2,
                         .high = 1,
                         .input_dilation = random.Int(1, 2)};
    CheckConvolution(random, kTypes[seed % std::size(kTypes)],
                     {random.Int(1, 3), 2, 3, {tall, {.input = 9, .taps = 2, .low = 1}}});
  }
}

INSTANTIATE_TEST_SUITE_P(, Contractions, testing::ValuesIn(EveryInstructionSet::Targets()));

TEST(LibraryKernel, RefusesOtherTypesByName) {
  ir::Block block;
  ir::Value* x = block.AddArgument({ElementType::kS64, {2}});
  const ir::Value* dot = ir::Builder(block).CreateOne(Opcode::kDotGeneral, {x, x}, x->shape);
  EXPECT_THAT(MakeLibraryKernel(*dot->producer),
              test::FailsWith(absl::StatusCode::kUnimplemented, "dot_general: needs one type"));
}

}  // namespace
}  // namespace tilerun::library
