#include "targets/cpu/codegen/vector_math.h"

#include <algorithm>
#include <utility>

#include "base/status.h"
#include "targets/cpu/codegen/math/functions.h"

namespace tilerun::codegen {

llvm::Value* EmitMathFunction(llvm::IRBuilderBase& b, ir::Opcode opcode,
                              std::span<llvm::Value* const> operands) {
  using math::Real;
  const auto* function = std::ranges::find(math::kFunctions, opcode, &math::Function::opcode);
  if (function == std::end(math::kFunctions)) {
    TILERUN_UNREACHABLE("an op on floats has no generated form");
  }
  const auto operand = [&](size_t i) { return Real(b, operands[i]); };
  const auto apply = [&]<typename... Arguments>(Real (*emit)(Arguments...)) {
    return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return emit(operand(kIndex)...);
    }(std::index_sequence_for<Arguments...>());
  };
  return std::visit(apply, function->emit).value;
}

}  // namespace tilerun::codegen
