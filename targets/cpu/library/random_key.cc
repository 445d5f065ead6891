// The custom call NextRandomKey, which gives StableHLO's stateless `rng` a new key on each use.

#include <atomic>
#include <cstring>

#include "targets/cpu/library/factories.h"

namespace tilerun::library {
namespace {

class RandomKey final : public LibraryKernel {
 public:
  absl::Status Run(const RunInfo&, Operands /*operands*/, Results results) const override {
    // Philox gives unrelated streams even for consecutive keys.
    static std::atomic<uint64_t> next = 0;
    const uint64_t key = next.fetch_add(1, std::memory_order_relaxed);
    std::memcpy(results[0], &key, sizeof(key));
    return absl::OkStatus();
  }
};

}  // namespace

KernelOr MakeRandomKey(const ir::Op& op) {
  if (op.results.size() != 1 || op.shape() != Shape{ElementType::kU64, {}}) {
    return ir::OpError(absl::StatusCode::kInvalidArgument, op, "NextRandomKey returns one u64");
  }
  return std::make_unique<RandomKey>();
}

}  // namespace tilerun::library
