// The custom call tilerun.trap, which fails the run unless its operand is 0. Line n of its
// backend_config says what bit n means, and the lowest bit that is set is reported.

#include <bit>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "targets/cpu/library/call_sites.h"
#include "targets/cpu/library/factories.h"

namespace tilerun::library {
namespace {

class Trap final : public LibraryKernel {
 public:
  Trap(std::vector<std::string> messages, ir::Location location)
      : messages_(std::move(messages)), location_(std::move(location)) {}

  absl::Status Run(const RunInfo& run, Operands operands, Results /*results*/) const override {
    uint32_t flags = 0;
    std::memcpy(&flags, operands[0], sizeof(flags));
    if (flags == 0) return absl::OkStatus();
    const auto bit = static_cast<size_t>(std::countr_zero(flags));
    return absl::OutOfRangeError(absl::StrFormat(
        "%s, at %s", bit < messages_.size() ? messages_[bit] : "an unknown trap", Place(run)));
  }

 private:
  // An op outside `jit` has the line of its program's first call, and serves many other lines.
  std::string Place(const RunInfo& run) const {
    const ir::SourceLocation own = location_ ? *location_ : ir::SourceLocation();
    const CallSites* sites = CallSitesOf(run);
    if (sites == nullptr || sites->current == sites->first ||
        sites->first != absl::StrFormat("%s:%d", own.file, own.line)) {
      return own.ToString();
    }
    return absl::StrFormat("%s (%s)", sites->current, own.scope);
  }

  const std::vector<std::string> messages_;
  const ir::Location location_;
};

}  // namespace

KernelOr MakeTrap(const ir::Op& op) {
  if (ir::ShapesOf(op.operands) != std::vector{Shape{ElementType::kS32, {}}} ||
      !op.results.empty()) {
    return ir::OpError(absl::StatusCode::kInvalidArgument, op,
                       "tilerun.trap takes one s32 and returns nothing");
  }
  return std::make_unique<Trap>(absl::StrSplit(op.String(ir::Attr::kBackendConfig), '\n'),
                                op.location);
}

}  // namespace tilerun::library
