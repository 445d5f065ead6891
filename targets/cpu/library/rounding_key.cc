// The custom call tilerun.rounding_key, which takes the device's next key for stochastic rounding.

#include <cstring>
#include <vector>

#include "driver/executor/rounding_keys.h"
#include "targets/cpu/library/factories.h"

namespace tilerun::library {
namespace {

class RoundingKey final : public LibraryKernel {
 public:
  absl::Status Run(const RunInfo& run, Operands /*operands*/, Results results) const override {
    const uint64_t key = run.rounding_keys->Next();
    std::memcpy(results[0], &key, sizeof(key));
    return absl::OkStatus();
  }
};

}  // namespace

KernelOr MakeRoundingKey(const ir::Op& op) {
  if (ir::ShapesOf(ir::ResultsOf(op)) != std::vector{Shape{ElementType::kU64, {}}}) {
    return ir::OpError(absl::StatusCode::kInvalidArgument, op,
                       "tilerun.rounding_key returns one u64");
  }
  return std::make_unique<RoundingKey>();
}

}  // namespace tilerun::library
