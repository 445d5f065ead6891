// What JAX cannot write, and damaged modules. tests/python/test_hlo.py covers the common ops.

#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/eval/evaluator.h"
#include "compiler/frontend/hlo/hlo.pb.h"
#include "compiler/frontend/hlo/hlo_import.h"
#include "tests/status_matchers.h"

namespace tilerun::hlo {
namespace {

using absl::StatusCode;
using test::FailsWith;
using testing::ElementsAre;
using enum ElementType;

// From the text form of hlo.proto, with short names for what is frequent.
std::string Serialized(const std::string& text) {
  wire::Module module;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(
      absl::StrReplaceAll(text, {{"OP", "instructions"},
                                 {"ON", "operand_ids"},
                                 {"CALLS", "called_computation_ids"},
                                 {"S32", "element_type: 4"},
                                 {"S64", "element_type: 5"},
                                 {"U8", "element_type: 6"},
                                 {"U64", "element_type: 9"},
                                 {"F32", "element_type: 11"},
                                 {"TUPLE", "element_type: 13"}}),
      &module));
  return module.SerializeAsString();
}

// One computation, whose root has the id 9.
std::string Entry(const std::string& instructions) {
  return Serialized("computations { root_id: 9 " + instructions + "}");
}

template <typename T>
Literal Array(ElementType type, Dims dims, const std::vector<T>& values) {
  return Literal::FromValues<T>({type, std::move(dims)}, values);
}

std::vector<Literal> ResultsOf(const std::string& bytes,
                               const std::vector<Literal>& arguments = {}) {
  const absl::StatusOr<ir::Module> module = ImportHlo(bytes);
  EXPECT_OK(module);
  return module.ok() ? eval::Evaluate(module->main, arguments).value() : std::vector<Literal>();
}

// (a, (b, c)) -> ((c, a), b + b), through a call. Its ids have the computation's in the high half.
constexpr const char* kNested = R"(
  entry_computation_id: 2
  computations { id: 1 root_id: 2
    OP { id: 1 opcode: "parameter" shape { S32 } }
    OP { id: 2 opcode: "add" ON: [1, 1] shape { S32 } } }
  computations { id: 2 root_id: 8589934600
    OP { id: 8589934593 opcode: "parameter"
         shape { TUPLE members { S32 } members { TUPLE members { S32 } members { S32 } } } }
    OP { id: 2 opcode: "get-tuple-element" ON: 1 shape { S32 } }
    OP { id: 3 opcode: "get-tuple-element" ON: 1 tuple_index: 1
         shape { TUPLE members { S32 } members { S32 } } }
    OP { id: 4 opcode: "get-tuple-element" ON: 3 shape { S32 } }
    OP { id: 5 opcode: "get-tuple-element" ON: 3 tuple_index: 1 shape { S32 } }
    OP { id: 6 opcode: "call" ON: 4 CALLS: 1 shape { S32 } }
    OP { id: 7 opcode: "tuple" ON: [5, 2] shape { TUPLE members { S32 } members { S32 } } }
    OP { id: 8 opcode: "tuple" ON: [7, 6]
         shape { TUPLE members { TUPLE members { S32 } members { S32 } } members { S32 } } } }
  aliases { entries { result_path: 1 parameter_path: [1, 0] } }
  donors { entries { parameter_path: 0 } })";

TEST(Hlo, FlattensTuplesAndTheirAliases) {
  const auto scalar = [](int value) { return Literal::Scalar(kS32, value); };
  EXPECT_THAT(ResultsOf(Serialized(kNested), {scalar(1), scalar(2), scalar(3)}),
              ElementsAre(scalar(3), scalar(1), scalar(4)));
  ASSERT_OK_AND_ASSIGN(const ir::Module module, ImportHlo(Serialized(kNested)));
  const auto donation = [](bool donated, std::optional<int> result) {
    return testing::FieldsAre(donated, result);
  };
  EXPECT_THAT(module.donations,
              ElementsAre(donation(true, {}), donation(true, 2), donation(false, {})));
}

TEST(Hlo, LayoutsMatterToConstantsAndBitcasts) {
  const std::string columns = "shape { S32 dimensions: [2, 3] layout { minor_to_major: [0, 1] } }";
  const std::string constant = absl::StrCat("opcode: 'constant' ", columns, " literal { ", columns,
                                            " s32s: [1, 2, 3, 4, 5, 6] } }");
  EXPECT_THAT(ResultsOf(Entry("OP { id: 9 " + constant)),
              ElementsAre(Array<int>(kS32, {2, 3}, {1, 3, 5, 2, 4, 6})));
  EXPECT_THAT(ResultsOf(Entry("OP { id: 1 " + constant +
                              "OP { id: 9 opcode: 'bitcast' ON: 1 shape { S32 dimensions: 6 } }")),
              ElementsAre(Array<int>(kS32, {6}, {1, 2, 3, 4, 5, 6})));
}

std::string BinaryOp(const std::string& opcode, const std::string& x, const std::string& y,
                     const std::string& result) {
  const auto shape = [](const std::string& type) {
    return "shape { dimensions: 4 " + type + " } }";
  };
  return Entry(absl::StrCat("OP { id: 1 opcode: 'parameter' ", shape(x),
                            "OP { id: 2 opcode: 'parameter' parameter_number: 1 ", shape(y),
                            "OP { id: 9 ON: [1, 2] opcode: '", opcode, "' ", shape(result)));
}

template <typename T, typename Wide>
void ExpectHighProducts(ElementType type, const std::string& name) {
  std::mt19937_64 random(1);
  std::vector<T> x(4);
  std::vector<T> y(4);
  std::vector<T> high(4);
  for (int round = 0; round < 20; ++round) {
    for (size_t i = 0; i < 4; ++i) {
      x[i] = static_cast<T>(random());
      y[i] = static_cast<T>(random());
      high[i] = static_cast<T>(Wide{x[i]} * y[i] >> (8 * sizeof(T)));
    }
    EXPECT_THAT(
        ResultsOf(BinaryOp("mulhi", name, name, name), {Array(type, {4}, x), Array(type, {4}, y)}),
        ElementsAre(Array(type, {4}, high)));
  }
}

TEST(Hlo, MulhiGivesTheHighWord) {
  ExpectHighProducts<int32_t, int64_t>(kS32, "S32");
  ExpectHighProducts<int64_t, __int128_t>(kS64, "S64");
  ExpectHighProducts<uint64_t, __uint128_t>(kU64, "U64");
}

TEST(Hlo, StochasticConvertRoundsByTheBits) {
  EXPECT_THAT(ResultsOf(BinaryOp("stochastic-convert", "F32", "U8", "S32"),
                        {Array<float>(kF32, {4}, {1.25, 1.25, -1.25, 3}),
                         Array<uint8_t>(kU8, {4}, {63, 64, 0, 0})}),
              ElementsAre(Array<int>(kS32, {4}, {2, 1, -2, 3})));
}

template <typename T>
void ExpectAccurate(const std::string& opcode, long double (*exact)(long double)) {
  constexpr T kInfinity = std::numeric_limits<T>::infinity();
  std::vector<T> x = {0, 89, 710, kInfinity, NAN};
  for (int step = -300; step <= 300; ++step) x.push_back(static_cast<T>(std::pow(10, step / 10.0)));
  for (int step = 1; step <= 700; ++step) x.push_back(static_cast<T>(step / 100.0));
  for (const T size : std::vector(x)) x.push_back(-size);
  const std::string shape = absl::StrCat("shape { element_type: ", sizeof(T) == 4 ? 11 : 12,
                                         " dimensions: ", x.size(), "} }");
  const std::vector<Literal> results =
      ResultsOf(Entry(absl::StrCat("OP { opcode: 'parameter' ", shape, "OP { id: 9 ON: 0 opcode: '",
                                   opcode, "' ", shape)),
                {Array(sizeof(T) == 4 ? kF32 : kF64, {std::ssize(x)}, x)});
  for (size_t i = 0; i < x.size(); ++i) {
    const T actual = results.at(0).template values<T>()[i];
    const auto expected = static_cast<T>(exact(x[i]));
    ASSERT_TRUE(actual == expected || (std::isnan(actual) && std::isnan(expected)) ||
                std::abs(actual / expected - 1) <= 4 * std::numeric_limits<T>::epsilon())
        << opcode << "(" << x[i] << ") is " << actual << ", not " << expected;
  }
}

TEST(Hlo, MathFunctionsAreAccurate) {
  for (const auto& [opcode, exact] : {std::pair("acos", &acosl),
                                      {"acosh", acoshl},
                                      {"asin", asinl},
                                      {"asinh", asinhl},
                                      {"atanh", atanhl},
                                      {"cosh", coshl},
                                      {"erf", erfl},
                                      {"sinh", sinhl}}) {
    ExpectAccurate<float>(opcode, exact);
    ExpectAccurate<double>(opcode, exact);
  }
}

TEST(Hlo, TopKFindsTheSmallestToo) {
  EXPECT_THAT(ResultsOf(Entry(R"(
      OP { id: 1 opcode: "parameter" shape { S32 dimensions: 3 } }
      OP { id: 9 opcode: "topk" ON: 1
           shape { TUPLE members { S32 dimensions: 2 } members { S32 dimensions: 2 } } })"),
                        {Array<int>(kS32, {3}, {0, INT32_MIN, 7})}),
              ElementsAre(Array<int>(kS32, {2}, {INT32_MIN, 0}), Array<int>(kS32, {2}, {1, 0})));
}

TEST(Hlo, StartIndicesMayBeOneVector) {
  EXPECT_THAT(ResultsOf(Entry(R"(
      OP { id: 1 opcode: "parameter" shape { S32 dimensions: [2, 2] } }
      OP { id: 2 opcode: "parameter" parameter_number: 1 shape { S32 dimensions: 2 } }
      OP { id: 3 opcode: "dynamic-slice" ON: [1, 2] dynamic_slice_sizes: [1, 1]
           shape { S32 dimensions: [1, 1] } }
      OP { id: 4 opcode: "negate" ON: 3 shape { S32 dimensions: [1, 1] } }
      OP { id: 9 opcode: "dynamic-update-slice" ON: [1, 4, 2] shape { S32 dimensions: [2, 2] } })"),
                        {Array<int>(kS32, {2, 2}, {1, 2, 3, 4}), Array<int>(kS32, {2}, {1, 0})}),
              ElementsAre(Array<int>(kS32, {2, 2}, {1, 2, -3, 4})));
}

TEST(Hlo, NumbersReplicasAsDevices) {
  ASSERT_OK_AND_ASSIGN(const ir::Module module, ImportHlo(Entry(R"(
      OP { id: 1 opcode: "parameter" shape { S32 } }
      OP { id: 9 opcode: "all-to-all" ON: [1, 1] shape { TUPLE members { S32 } members { S32 } }
           iota_groups { group_size: 2 sizes: [2, 2] permutation: [1, 0] } })"),
                                                          {.replica_count = 4}));
  Dims groups;
  ir::Walk(module.main, [&](const ir::Op& op) {
    if (op.opcode == ir::Opcode::kAllToAll) groups = op.Ints(ir::Attr::kReplicaGroups);
  });
  EXPECT_THAT(groups, ElementsAre(0, 2, 1, 3));
}

TEST(Hlo, RefusesWhatItLacksByName) {
  const auto sized = [](int size) {
    return Entry(absl::StrCat(R"(
        OP { id: 1 opcode: "parameter" shape { F32 dimensions: 4 } }
        OP { id: 2 opcode: "constant" shape { S32 } literal { shape { S32 } s32s: )",
                              size, R"( } }
        OP { id: 9 opcode: "set-dimension-size" ON: [1, 2] dimensions: 0
             shape { F32 dimensions: 4 is_dynamic: true } })"));
  };
  EXPECT_OK(ImportHlo(sized(4)));
  EXPECT_THAT(ImportHlo(sized(3)), FailsWith(StatusCode::kUnimplemented, "bounded dynamic shapes"));
  EXPECT_THAT(ImportHlo(Entry(R"(OP { id: 9 opcode: "ragged-dot" shape { F32 }
                                      metadata { source_file: "model.py" source_line: 7 } })")),
              FailsWith(StatusCode::kUnimplemented, "ragged-dot at model.py:7"));
}

// Each of `count` computations calls the next one `calls` times.
std::string CallChain(int count, int calls, const std::string& last) {
  std::string text;
  for (int id = 0; id < count; ++id) {
    absl::StrAppend(&text, "computations { id: ", id);
    for (int call = 0; call < calls; ++call) {
      absl::StrAppend(&text, " OP { opcode: 'call' shape { TUPLE } id: ", call, " CALLS: ", id + 1,
                      "}");
    }
    text += "}";
  }
  return Serialized(
      absl::StrCat(text, "computations { id: ", count, " OP { shape { TUPLE } ", last, "} }"));
}

TEST(Hlo, RefusesRecursionAndBlowUps) {
  EXPECT_OK(ImportHlo(CallChain(3, 2, "opcode: 'tuple'")));
  EXPECT_THAT(ImportHlo(CallChain(3, 1, "opcode: 'call' CALLS: 1")),
              FailsWith(StatusCode::kInvalidArgument, "calls itself"));
  EXPECT_THAT(ImportHlo(CallChain(60, 2, "opcode: 'tuple'")),
              FailsWith(StatusCode::kResourceExhausted, "once its calls are inlined"));
  EXPECT_THAT(ImportHlo(CallChain(5000, 1, "opcode: 'tuple'")),
              FailsWith(StatusCode::kResourceExhausted, "nest more than"));
}

TEST(Hlo, DamageNeverBreaksAnInvariant) {
  const std::string intact = Serialized(kNested);
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = intact;
    bytes[random() % bytes.size()] = static_cast<char>(random() % (round % 2 == 0 ? 16 : 256));
    const absl::Status status = ImportHlo(bytes).status();
    ASSERT_NE(status.code(), StatusCode::kInternal) << "round " << round << ": " << status;
    refused += status.ok() ? 0 : 1;
  }
  EXPECT_GT(refused, 2500);
}

}  // namespace
}  // namespace tilerun::hlo
