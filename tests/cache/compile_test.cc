// What a key depends on, and that a hit gives what compiling would.

#include "driver/cache/compile.h"

#include <gmock/gmock.h>

#include <functional>
#include <numeric>
#include <optional>
#include <set>

#include "compiler/ir/builder.h"
#include "compiler/ir/verifier.h"
#include "config/chips.h"
#include "driver/cache/key.h"
#include "driver/cache/program_codec.h"
#include "driver/runtime/executable.h"
#include "targets/cpu/loader.h"
#include "targets/cpu/target.h"
#include "targets/sim/target.h"
#include "tests/cache/temporary_folder.h"
#include "tests/status_matchers.h"

namespace tilerun::cache {
namespace {

using compiler::CompiledProgram;
using testing::IsEmpty;
using testing::SizeIs;

ir::Location Line(int line) {
  return std::make_shared<ir::SourceLocation>(ir::SourceLocation{.file = "model.py", .line = line});
}

// tanh(x * weights) - x
ir::Module Model(int64_t size = 100'000, float first_weight = 0, int line = 1) {
  ir::Module module = {.name = "model", .donations = {{}}};
  const Shape shape = {ElementType::kF32, {size}};
  std::vector<float> weights(size);
  std::iota(weights.begin(), weights.end(), 0.0F);
  weights[0] = first_weight;
  ir::Builder b(module.main, Line(line));
  ir::Value* x = module.main.AddArgument(shape);
  ir::Value* scaled =
      b.Binary(ir::Opcode::kMultiply, x, b.Constant(Literal::FromValues<float>(shape, weights)));
  module.main.results = {b.Binary(ir::Opcode::kSubtract, b.Unary(ir::Opcode::kTanh, scaled), x)};
  return module;
}

struct Inputs {
  ir::Module module = Model(8);
  config::Options options;
  config::Chip chip = *config::LoadChip("mk2");
};

Digest KeyAfter(const std::function<void(Inputs&)>& change) {
  Inputs in;
  change(in);
  return KeyOf(in.module, in.options, sim::SimTarget(in.chip));
}

TEST(Key, ChangesWithAllThatAProgramDependsOn) {
  const std::function<void(Inputs&)> changes[] = {
      [](Inputs&) {},
      [](Inputs& in) { in.module = Model(9); },
      [](Inputs& in) { in.module = Model(8, -0.0F); },
      [](Inputs& in) { in.module.main.ops[2]->opcode = ir::Opcode::kSine; },
      [](Inputs& in) { std::ranges::reverse(in.module.main.ops[3]->operands); },
      [](Inputs& in) { in.module.main.ops[3]->location = nullptr; },
      [](Inputs& in) { in.module.main.results[0] = in.module.main.ops[2]->result(); },
      [](Inputs& in) { in.module.donations[0] = {true}; },
      [](Inputs& in) { in.module.donations[0] = {true, 0}; },
      [](Inputs& in) { in.module.parameter_memory_kinds = {"pinned_host"}; },
      [](Inputs& in) { in.module.result_memory_kinds = {"pinned_host"}; },
      [](Inputs& in) { in.module.replica_count = 2; },
      [](Inputs& in) { in.module.partition_count = 2; },
      [](Inputs& in) { in.module.parameter_shardings = {"{replicated}"}; },
      [](Inputs& in) { in.module.result_shardings = {"{replicated}"}; },
      [](Inputs& in) { in.options.set_fast_math(true); },
      [](Inputs& in) { in.options.set_engine(config::JIT); },
      [](Inputs& in) { in.options.mutable_sim()->set_partials(config::Sim::F16); },
      [](Inputs& in) { in.chip = *config::LoadChip("mk1"); },
  };
  std::set<Digest> keys = {KeyOf(Model(8), {}, cpu::CpuTarget())};
  for (const auto& change : changes) {
    EXPECT_TRUE(keys.insert(KeyAfter(change)).second) << "change " << &change - changes;
  }
}

TEST(Key, HasTheCpusVectorsAndCachesButNotItsCores) {
  const auto key = [](const CpuMachine& machine) {
    return KeyOf(Model(8), {}, cpu::CpuTarget(machine));
  };
  const std::set<Digest> keys = {key({}), key({.vectors = {.bytes = 32}}), key({.has_fma = true}),
                                 key({.l1_bytes = 48 << 10}), key({.l2_bytes = 1 << 20})};
  EXPECT_THAT(keys, SizeIs(5));
  EXPECT_EQ(key({.cores = 96}), key({}));
}

TEST(Key, IgnoresNamesLinesAndOtherOptions) {
  const Digest changed = KeyAfter([](Inputs& in) {
    in.module = Model(8, 0, /*line=*/2);
    in.module.name = "other";
    in.options.set_device_count(4);
    in.options.set_connection(config::PRE_COMPILE);
    in.options.mutable_report()->set_directory("reports");
    in.options.mutable_sim()->set_seed(3);
  });
  EXPECT_EQ(changed, KeyAfter([](Inputs&) {}));
}

class CompileTest : public testing::Test {
 protected:
  CompileTest() { options_.mutable_cache()->set_directory(folder_.path() / "cache"); }

  test::TemporaryFolder folder_;
  config::Options options_;
};

TEST_F(CompileTest, AHitIsTheSameProgramWithTheCallersLines) {
  const config::Chip chip = *config::LoadChip("mk2");
  ASSERT_OK_AND_ASSIGN(const CompiledProgram plain,
                       compiler::Compile(Model(), options_, sim::SimTarget(chip)));
  ASSERT_OK_AND_ASSIGN(const CompiledProgram miss,
                       cache::Compile(Model(), options_, sim::SimTarget(chip)));
  ASSERT_THAT(folder_.Files(), SizeIs(1));
  EXPECT_LT(std::filesystem::file_size(folder_.Files()[0]), 20'000u);  // No weights.

  std::filesystem::remove(folder_.Files()[0]);
  ir::Module moved = Model(100'000, 0, /*line=*/7);
  moved.name = "moved";
  ASSERT_OK_AND_ASSIGN(const CompiledProgram hit,
                       cache::Compile(std::move(moved), options_, sim::SimTarget(chip)));
  EXPECT_THAT(folder_.Files(), IsEmpty());
  EXPECT_TRUE(miss.program.SerializeAsString() == plain.program.SerializeAsString());
  EXPECT_TRUE(hit.program.SerializeAsString() == plain.program.SerializeAsString());
  EXPECT_EQ(hit.name, "moved");
  ASSERT_THAT(hit.locations, SizeIs(4));
  EXPECT_EQ(hit.locations[3]->line, 7);
  EXPECT_EQ(hit.locations[3]->origin, 3);
}

TEST_F(CompileTest, TinyProgramsAndADisabledCacheLeaveTheDiskAlone) {
  EXPECT_OK(cache::Compile(Model(8), options_, cpu::CpuTarget()));
  options_.mutable_cache()->set_disabled(true);
  EXPECT_OK(cache::Compile(Model(), options_, cpu::CpuTarget()));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

TEST_F(CompileTest, TakesOfferedCodeOnlyUnderItsOwnKey) {
  ASSERT_OK_AND_ASSIGN(CompiledProgram marked,
                       compiler::Compile(Model(8), options_, cpu::CpuTarget()));
  marked.program.mutable_cost()->set_flops(-1);
  const std::string code = ProgramCodec(Model(8)).Encode(marked.program);
  const auto takes = [&](const Digest& key, std::string_view bytes) {
    const auto compiled = cache::Compile(Model(8), options_, cpu::CpuTarget(), {key.view(), bytes});
    return compiled.value().program.cost().flops() < 0;
  };
  const Digest key = KeyOf(Model(8), options_, cpu::CpuTarget());
  EXPECT_TRUE(takes(key, code));
  EXPECT_FALSE(takes(Digest(), code));
  EXPECT_FALSE(takes(key, code.substr(0, code.size() / 2)));
}

TEST(ProgramCodec, ReadsTheDeepestProgram) {
  proto::Program program;
  proto::Block* block = program.mutable_ir();
  proto::Sequence* thunks = program.mutable_thunks();
  for (int depth = 0; depth < ir::kMaxRegionDepth; ++depth) {
    block = block->add_ops()->add_regions();
    thunks = thunks->add_thunks()->mutable_conditional()->add_branches();
  }
  const ProgramCodec codec(Model(8));
  const std::optional<proto::Program> decoded = codec.Decode(codec.Encode(program));
  ASSERT_TRUE(decoded.has_value());
  EXPECT_EQ(decoded->SerializeAsString(), program.SerializeAsString());
}

TEST_F(CompileTest, LoadingVerifiesTheIr) {
  ASSERT_OK_AND_ASSIGN(CompiledProgram compiled,
                       cache::Compile(Model(8), options_, cpu::CpuTarget()));
  compiled.program.mutable_ir()->mutable_ops()->rbegin()->clear_operands();
  EXPECT_THAT(cpu::Load(std::move(compiled)),
              test::FailsWith(absl::StatusCode::kInvalidArgument, "operands"));
}

}  // namespace
}  // namespace tilerun::cache
