#include "compiler/memory/plan.h"

#include <algorithm>

namespace tilerun::memory {

bool CanOverwrite(const Step& step, BufferId input, BufferId output) {
  if (step.dispatch == nullptr || std::ranges::count(step.outputs, input) > 0 ||
      std::ranges::count(step.inputs, output) > 0) {
    return false;
  }
  const auto result =
      static_cast<int>(std::ranges::find(step.outputs, output) - step.outputs.begin());
  for (int operand = 0; operand < std::ssize(step.inputs); ++operand) {
    if (step.inputs[operand] == input && !step.dispatch->CanOverwrite(operand, result))
      return false;
  }
  return true;
}

}  // namespace tilerun::memory
