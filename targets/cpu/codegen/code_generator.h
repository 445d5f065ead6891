#pragma once

#include <deque>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "targets/cpu/codegen/loop_plan.h"
#include "targets/cpu/vectorizer/routine.h"

namespace tilerun::codegen {

// Collects the functions of one program, and compiles them together. What it is given must outlive
// it.
class CodeGenerator {
 public:
  explicit CodeGenerator(bool fast_math) : fast_math_(fast_math) {}

  // These return the function's symbol. A routine that is added twice is compiled once.
  std::string Add(const vectorizer::Routine& routine);
  std::string Add(LoopPlan loop);

  // Object files, compiled side by side on the shared pool. With no functions there are none.
  absl::StatusOr<std::vector<std::string>> Compile() const;

  // The same code, to be read. This compiles it once more.
  struct Listings {
    std::string loop_nests;
    std::string llvm_ir;
    std::string assembly;
  };
  absl::StatusOr<Listings> List() const;

  struct Function {
    std::string symbol;
    const vectorizer::Routine* routine = nullptr;
    const LoopPlan* loop = nullptr;
    double size = 0;
  };

 private:
  bool fast_math_;
  std::deque<LoopPlan> loops_;
  std::vector<Function> functions_;
  absl::flat_hash_map<const vectorizer::Routine*, std::string> routine_symbols_;
};

}  // namespace tilerun::codegen
