#include "targets/cpu/codegen/code_generator.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "base/tasks/parallel.h"
#include "targets/cpu/codegen/backend.h"
#include "targets/cpu/codegen/loop_emitter.h"
#include "targets/cpu/codegen/routine_emitter.h"
#include "targets/cpu/machine.h"
#include "targets/cpu/vectorizer/printer.h"

namespace tilerun::codegen {
namespace {

using Function = CodeGenerator::Function;

// Sizes count kernel nodes. A function costs LLVM about as much as this many before its first.
constexpr double kFunctionOverhead = 15;
// Smaller modules spend their time setting LLVM up.
constexpr double kLeastModuleSize = 40;

void EmitFunction(const Function& function, bool fast_math, llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  llvm::FastMathFlags flags;
  // Contraction would round two copies of one value differently. Reassociation would break the
  // range reductions in vector_math.h, and LLVM's flags for NaNs and infinities would make an index
  // computed from one undefined.
  flags.setNoSignedZeros(fast_math);
  b.setFastMathFlags(flags);

  llvm::Type* pointer = b.getPtrTy();
  llvm::FunctionType* type =
      function.loop != nullptr
          ? llvm::FunctionType::get(b.getInt32Ty(), {pointer}, false)
          : llvm::FunctionType::get(b.getVoidTy(), {pointer, b.getInt64Ty(), b.getInt64Ty()},
                                    false);
  // A loop that calls it may have declared it.
  auto* code =
      llvm::cast<llvm::Function>(module.getOrInsertFunction(function.symbol, type).getCallee());
  code->setDoesNotThrow();
  code->addFnAttr("denormal-fp-math", "preserve-sign,preserve-sign");
  code->addFnAttr("prefer-vector-width", std::to_string(8 * HostMachine().vectors.bytes));
  b.SetInsertPoint(llvm::BasicBlock::Create(b.getContext(), "", code));

  if (function.loop != nullptr) {
    EmitLoop(b, *function.loop, code->getArg(0));
    return;
  }
  llvm::SmallVector<llvm::Value*, 8> buffers;
  for (int i = 0; i < function.routine->passed_count; ++i) {
    buffers.push_back(b.CreateLoad(pointer, b.CreateConstGEP1_64(pointer, code->getArg(0), i)));
  }
  EmitRoutine(b, *function.routine, buffers, {code->getArg(1), code->getArg(2)});
  b.CreateRetVoid();
}

// With `llvm_ir`, the result is assembly.
absl::StatusOr<std::string> CompileFunctions(const std::vector<const Function*>& functions,
                                             bool fast_math, std::string* llvm_ir = nullptr) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  llvm::Module module("tilerun", context);
  for (const Function* function : functions) EmitFunction(*function, fast_math, module);

  // The back end would crash on invalid IR.
  std::string problems;
  llvm::raw_string_ostream stream(problems);
  if (llvm::verifyModule(module, &stream)) TILERUN_UNREACHABLE(problems);
  if (llvm_ir == nullptr) return CompileModule(module, Output::kObjectFile);
  llvm::raw_string_ostream(*llvm_ir) << module;
  return CompileModule(module, Output::kAssembly);
}

// A loop's kernels, in their order. Those that it calls back for have symbols of their own too.
std::string LoopNestsOf(const Function& function) {
  if (function.routine != nullptr) return vectorizer::Print(*function.routine);
  std::string text;
  memory::Walk(function.loop->loop, [&](const memory::Step& step) {
    if (step.dispatch == nullptr) return;
    absl::StrAppend(&text, " op ", step.op->id, ":\n",
                    vectorizer::Print(*vectorizer::RoutineOf(step)));
  });
  return text;
}

}  // namespace

std::string CodeGenerator::Add(const vectorizer::Routine& routine) {
  const auto [entry, added] =
      routine_symbols_.try_emplace(&routine, absl::StrCat("kernel_", functions_.size()));
  if (added) {
    functions_.push_back({.symbol = entry->second,
                          .routine = &routine,
                          .size = kFunctionOverhead + routine.node_count});
  }
  return entry->second;
}

std::string CodeGenerator::Add(LoopPlan loop) {
  for (const memory::Step* step : loop.outlined)
    loop.symbols[step] = Add(*vectorizer::RoutineOf(*step));
  const LoopPlan& kept = loops_.emplace_back(std::move(loop));
  functions_.push_back({.symbol = absl::StrCat("loop_", functions_.size()),
                        .loop = &kept,
                        .size = kFunctionOverhead + kept.inline_nodes});
  return functions_.back().symbol;
}

absl::StatusOr<std::vector<std::string>> CodeGenerator::Compile() const {
  std::vector<const Function*> largest_first;
  double total = 0;
  for (const Function& function : functions_) {
    largest_first.push_back(&function);
    total += function.size;
  }
  std::ranges::stable_sort(largest_first, std::greater(), &Function::size);

  const auto count = std::min<int64_t>({std::ssize(functions_), HostMachine().cores,
                                        std::llround(std::ceil(total / kLeastModuleSize))});
  std::vector<std::vector<const Function*>> modules(count);
  std::vector<double> sizes(count);
  for (const Function* function : largest_first) {
    const auto smallest = std::ranges::min_element(sizes);
    *smallest += function->size;
    modules[smallest - sizes.begin()].push_back(function);
  }

  std::vector<absl::StatusOr<std::string>> compiled(count);
  ParallelFor(count, [&](int64_t i) { compiled[i] = CompileFunctions(modules[i], fast_math_); });
  std::vector<std::string> objects;
  for (absl::StatusOr<std::string>& object : compiled) {
    TILERUN_ASSIGN_OR_RETURN(objects.emplace_back(), std::move(object));
  }
  return objects;
}

absl::StatusOr<CodeGenerator::Listings> CodeGenerator::List() const {
  Listings listings;
  std::vector<const Function*> all;
  for (const Function& function : functions_) {
    all.push_back(&function);
    absl::StrAppend(&listings.loop_nests, function.symbol, ":\n", LoopNestsOf(function), "\n");
  }
  TILERUN_ASSIGN_OR_RETURN(listings.assembly, CompileFunctions(all, fast_math_, &listings.llvm_ir));
  return listings;
}

}  // namespace tilerun::codegen
