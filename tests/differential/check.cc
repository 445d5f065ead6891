#include "tests/differential/check.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/eval/convert.h"
#include "compiler/eval/evaluator.h"
#include "compiler/ir/printer.h"
#include "compiler/ir/verifier.h"
#include "plugin/compile.h"
#include "tests/differential/shrink.h"

namespace tilerun::test {
namespace {

template <typename T>
std::vector<T> ValuesAs(ElementType type, const Literal& literal) {
  const Shape& shape = literal.shape();
  std::vector<T> values(shape.element_count() * (IsComplex(shape.type) ? 2 : 1));
  eval::Convert(RealType(shape.type), literal.data(), type,
                std::as_writable_bytes(std::span(values)).data(), std::ssize(values));
  return values;
}

// A few units in the last place, and at least one step among the smallest numbers.
bool IsClose(ElementType type, double actual, double expected) {
  const double relative = type == ElementType::kF64   ? 0x1p-48
                          : type == ElementType::kF32 ? 0x1p-20
                          : type == ElementType::kF16 ? 0x1p-10
                                                      : 0x1p-7;
  const double absolute = type == ElementType::kF64   ? 0x1p-1021
                          : type == ElementType::kF16 ? 0x1p-24
                                                      : 0x1p-125;
  return std::isfinite(expected) &&
         std::abs(actual - expected) <= relative * std::abs(expected) + absolute;
}

absl::Status Compare(const Literal& actual, const Literal& expected, bool is_approximate) {
  if (actual == expected) return absl::OkStatus();
  if (actual.shape() != expected.shape()) return absl::InternalError("it has another shape");
  const ElementType type = expected.shape().type;
  if (IsFloat(type) || IsComplex(type)) {
    const auto got = ValuesAs<double>(ElementType::kF64, actual);
    const auto want = ValuesAs<double>(ElementType::kF64, expected);
    for (size_t i = 0; i < got.size(); ++i) {
      if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
      if (is_approximate && IsClose(type, got[i], want[i])) continue;
      return absl::InternalError(
          absl::StrFormat("element %d is %.17g, not %.17g", i, got[i], want[i]));
    }
    return absl::OkStatus();
  }
  const auto got = ValuesAs<int64_t>(ElementType::kS64, actual);
  const auto want = ValuesAs<int64_t>(ElementType::kS64, expected);
  const auto [wrong, right] = std::ranges::mismatch(got, want);
  if (wrong == got.end()) return absl::OkStatus();
  return absl::InternalError(
      absl::StrFormat("element %d is %d, not %d", wrong - got.begin(), *wrong, *right));
}

absl::Status CompareArray(const TensorControl& array, const Literal& expected,
                          bool is_approximate) {
  Literal actual(array.shape());
  TILERUN_RETURN_IF_ERROR(array.CopyToHost(actual.mutable_data()).Await());
  return Compare(actual, expected, is_approximate);
}

absl::Status Check(Executor& executor, const config::Options& options, const TestProgram& program) {
  const ir::Block& main = program.module.main;
  TILERUN_ASSIGN_OR_RETURN(const auto expected, eval::Evaluate(main, program.arguments));
  TILERUN_ASSIGN_OR_RETURN(const auto target, plugin::TargetOf(executor, options));
  TILERUN_ASSIGN_OR_RETURN(
      const auto executable,
      plugin::BuildExecutable(Clone(program).module, executor, options, *target));

  std::vector<TensorRef> owners;
  std::vector<TensorControl*> arguments;
  for (const Literal& argument : program.arguments) {
    TILERUN_ASSIGN_OR_RETURN(owners.emplace_back(),
                             TensorControl::FromHost(executor, argument.shape(), argument.data()));
    arguments.push_back(owners.back().get());
  }
  TILERUN_ASSIGN_OR_RETURN(const LaunchResult launch, executable->Launch(executor, arguments));
  for (size_t i = 0; i < expected.size(); ++i) {
    const ir::Op* producer = main.results[i]->producer;
    const bool is_approximate = producer != nullptr && IsApproximate(producer->opcode);
    TILERUN_RETURN_IF_ERROR(
        WithContext(CompareArray(*launch.results[i], expected[i], is_approximate),
                    absl::StrFormat("result %d", i)));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (program.module.donations[i].donated) continue;
    TILERUN_RETURN_IF_ERROR(WithContext(CompareArray(*arguments[i], program.arguments[i], false),
                                        absl::StrFormat("argument %d, after the run", i)));
  }
  return absl::OkStatus();
}

std::string Describe(const TestProgram& program) {
  std::string text = ir::Print(program.module.main, program.module.name);
  for (size_t i = 0; i < program.arguments.size(); ++i) {
    absl::StrAppendFormat(&text, "argument %d%s:", i,
                          program.module.donations[i].donated ? ", donated" : "");
    const auto values = ValuesAs<double>(ElementType::kF64, program.arguments[i]);
    for (size_t j = 0; j < std::min<size_t>(values.size(), 12); ++j)
      absl::StrAppendFormat(&text, " %.9g", values[j]);
    text += "\n";
  }
  return text;
}

}  // namespace

absl::Status CheckAgainstEvaluator(Executor& executor, config::Options options,
                                   const TestProgram& program) {
  TILERUN_RETURN_IF_ERROR(ir::Verify(program.module.main));
  options.mutable_cache()->set_disabled(true);
  const auto fails = [&](const TestProgram& candidate) {
    return !Check(executor, options, candidate).ok();
  };
  if (!fails(program)) return absl::OkStatus();
  const TestProgram small = Shrink(Clone(program), fails);
  return absl::InternalError(Check(executor, options, small).ToString() + "\n" + Describe(small));
}

}  // namespace tilerun::test
