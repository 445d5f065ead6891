#include "compiler/pipeline.h"

#include "absl/strings/str_format.h"
#include "compiler/ir/rewrite.h"
#include "compiler/ir/verifier.h"

namespace tilerun::compiler {

absl::Status RunPasses(std::span<const Pass> passes, ir::Block& main, Observer observe) {
  TILERUN_RETURN_IF_ERROR(observe("import", main));
  for (const Pass& pass : passes) {
    if (pass.applies != nullptr && !pass.applies(main)) continue;
    pass.run(main);
    ir::RemoveDeadOps(main);
    absl::Status status = ir::Verify(main);
    // A pass may widen an array that was just within the limit. Any other fault is ours.
    if (absl::IsResourceExhausted(status)) return status;
    if (!status.ok())
      TILERUN_UNREACHABLE(absl::StrFormat("after %s, %s", pass.name, status.message()));
    TILERUN_RETURN_IF_ERROR(observe(pass.name, main));
  }
  return absl::OkStatus();
}

}  // namespace tilerun::compiler
