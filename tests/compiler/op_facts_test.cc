// The table of ops, builtins and uses.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <utility>

#include "compiler/compiler.h"
#include "compiler/eval/evaluator.h"
#include "compiler/ir/builder.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/uses.h"
#include "targets/cpu/target.h"
#include "tests/compiler/stages.h"
#include "tests/status_matchers.h"

namespace tilerun::test {
namespace {

using enum ir::Opcode;

TEST(OpFactsTest, EveryElementwiseOpOnFloatsRunsInBothEngines) {
  for (const ir::OpFacts& facts : ir::AllOpFacts()) {
    if (!facts.elementwise || !Includes(facts.elementwise->domain, ElementType::kF32) ||
        facts.yield != ir::Yield::kRounded || facts.opcode == kReducePrecision) {
      continue;
    }
    ir::Module module;
    ir::Value* x = module.main.AddArgument({ElementType::kF32, {3}});
    module.main.results = {
        ir::Builder(module.main)
            .CreateOne(facts.opcode, ir::Values(facts.elementwise->arity, x), x->shape)};
    const Literal half = Literal::FromValues<float>(x->shape, {{0.5, 0.5, 0.5}});
    EXPECT_OK(eval::Evaluate(module.main, {&half, 1})) << Name(facts.opcode);
    EXPECT_OK(compiler::Compile(std::move(module), Jit(), cpu::CpuTarget())) << Name(facts.opcode);
  }
}

TEST(BuiltinsTest, OnlyAMatrixRoutineHasVariants) {
  EXPECT_EQ(ir::BuiltinNamed("tilerun.eig.left"), ir::Builtin::kEig);
  EXPECT_EQ(ir::BuiltinNamed("tilerun.eigh.lower"), ir::Builtin::kEigh);
  EXPECT_EQ(ir::BuiltinNamed("tilerun.tridiagonal_solve"), ir::Builtin::kTridiagonalSolve);
  EXPECT_EQ(ir::BuiltinNamed("tilerun.feed.dequeue"), ir::Builtin::kDequeue);
  EXPECT_EQ(ir::BuiltinNamed("tilerun.feed.dequeue.twice"), ir::Builtin::kNone);
  EXPECT_EQ(ir::BuiltinNamed("tilerun.mine"), ir::Builtin::kNone);
}

TEST(BuiltinsTest, AUsersHandlerMayTakeAnyName) {
  ir::Op call = {.opcode = kCustomCall, .attributes = ir::CallAttributes(ir::Builtin::kSendStart)};
  EXPECT_EQ(ir::FamilyOf(call), ir::Family::kHostCall);
  call.attributes.Set(ir::Attr::kFfiCall, std::string());
  EXPECT_EQ(ir::FamilyOf(call), ir::Family::kNone);
}

TEST(UsesTest, CountsOperandsAndResults) {
  const ir::Block main = Parsed(R"(
    func.func @main(%x: tensor<4xf32>, %unused: tensor<f32>) {
      %square = stablehlo.reshape %x : tensor<2x2xf32>
      %0 = stablehlo.add %square, %square : tensor<2x2xf32>
      func.return %0
    })");
  const ir::Uses uses(main);
  const ir::Op& reshape = First(main, kReshape);
  EXPECT_EQ(uses.SoleUser(main.argument(0)), &reshape);
  EXPECT_EQ(uses.Count(main.argument(1)), 0);
  EXPECT_EQ(uses.SoleUser(reshape.result()), nullptr);
  EXPECT_EQ(uses.Count(main.results[0]), 1);
  EXPECT_EQ(uses.SoleUser(main.results[0]), nullptr);
  EXPECT_EQ(ir::Uses(main, ir::Uses::Reshapes::kTransparent).Count(main.argument(0)), 2);
}

}  // namespace
}  // namespace tilerun::test
