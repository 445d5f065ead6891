#include "tests/compiler/stages.h"

#include <gtest/gtest.h>

#include <optional>
#include <set>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/substitute.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/parser.h"
#include "compiler/memory/make_plan.h"
#include "compiler/pipeline.h"
#include "config/options.h"
#include "targets/cpu/pipeline.h"
#include "targets/cpu/step_chooser.h"
#include "targets/sim/target.h"

namespace tilerun::test {
namespace {

void Require(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

TEST(PassesTest, EachHasASuiteOfItsName) {
  std::set<std::string> suites;
  const testing::UnitTest& tests = *testing::UnitTest::GetInstance();
  for (int i = 0; i < tests.total_test_suite_count(); ++i) {
    suites.insert(absl::AsciiStrToLower(tests.GetTestSuite(i)->name()));
  }
  const config::Options options;
  for (const compiler::Pass& pass :
       ir::Join(cpu::Passes(options, kMachine), sim::PlanningPasses(options))) {
    std::string suite(pass.name);
    std::erase(suite, '-');
    EXPECT_TRUE(suites.contains(suite)) << pass.name;
  }
}

}  // namespace

ir::Block Parsed(std::string_view text) {
  absl::StatusOr<ir::Block> main = ir::Parse(text);
  Require(main.status());
  return *std::move(main);
}

config::Options Jit() {
  config::Options options;
  options.set_engine(config::JIT);
  return config::WithDefaults(options);
}

memory::Plan PlanOf(const ir::Block& main, const CpuMachine& machine) {
  ir::NumberOps(main);
  cpu::StepChooser chooser(main, config::JIT, machine);
  return memory::MakePlan(main, std::vector<ir::Donation>(main.arguments.size()), chooser);
}

Change ChangeBy(std::string_view pass, std::string_view text, const config::Options& options,
                const CpuMachine& machine) {
  for (const auto& passes : {cpu::Passes(options, machine), sim::PlanningPasses(options)}) {
    ir::Block main = Parsed(text);
    ir::Block before;
    std::optional<ir::Block> after;
    Require(compiler::RunPasses(passes, main, [&](std::string_view stage, const ir::Block& now) {
      if (after) return absl::OkStatus();
      (stage == pass ? after.emplace() : before) = ir::CloneBlock(now);
      return absl::OkStatus();
    }));
    if (after) return {std::move(before), *std::move(after)};
  }
  throw std::runtime_error("the pass did not run");
}

int Count(const ir::Block& block, ir::Opcode opcode) {
  int count = 0;
  ir::Walk(block, [&](const ir::Op& op) { count += op.opcode == opcode ? 1 : 0; });
  return count;
}

const ir::Op& First(const ir::Block& block, ir::Opcode opcode) {
  for (const ir::Op* op : ir::NumberOps(block)) {
    if (op->opcode == opcode) return *op;
  }
  throw std::runtime_error("there is no " + std::string(Name(opcode)));
}

std::string Loop(int trips, std::string_view x_type, std::string_view w_type,
                 std::string_view body) {
  return absl::Substitute(R"(
    func.func @main(%x: $1, %w: $2) {
      %zero = stablehlo.constant dense<0> : tensor<i32>
      %loop:3 = "stablehlo.while"(%zero, %x, %w) ({
        ^bb0(%i: tensor<i32>, %x: $1, %w: $2):
          %trips = stablehlo.constant dense<$0> : tensor<i32>
          %more = stablehlo.compare LT, %i, %trips : tensor<i1>
          stablehlo.return %more
      }, {
        ^bb0(%i: tensor<i32>, %x: $1, %w: $2):
          $3
          %step = stablehlo.constant dense<1> : tensor<i32>
          %j = stablehlo.add %i, %step : tensor<i32>
          stablehlo.return %j, %next, %w
      }) : (tensor<i32>, $1, $2)
      func.return %loop#1
    })",
                          trips, std::string(x_type), std::string(w_type), std::string(body));
}

std::string Combiner(std::string_view op, std::string_view type) {
  return absl::Substitute(R"(({
      ^bb0(%a: tensor<$1>, %b: tensor<$1>):
        %c = stablehlo.$0 %a, %b : tensor<$1>
        stablehlo.return %c
    }))",
                          std::string(op), std::string(type));
}

}  // namespace tilerun::test
