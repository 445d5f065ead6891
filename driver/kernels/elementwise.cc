// Functions of single elements that ordinary ops cannot compute, or only by the thousand. See
// gamma.py in tilerun/_extensions.

#include <algorithm>
#include <boost/math/special_functions/digamma.hpp>
#include <cmath>
#include <limits>
#include <string_view>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "compiler/ir/elementwise_calls.h"
#include "driver/kernels/factories.h"

namespace tilerun::kernels {
namespace {

namespace policies = boost::math::policies;

constexpr int64_t kElementsPerTask = 1024;

double Lgamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

double Digamma(double x) {
  using Policy = policies::policy<policies::overflow_error<policies::ignore_error>,
                                  policies::promote_double<false>>;
  if (x == 0) return -1 / x;
  if (x > 0) return std::isinf(x) ? x : boost::math::digamma(x, Policy());
  if (std::isnan(x) || x == std::floor(x)) return std::numeric_limits<double>::quiet_NaN();
  // The terms of the reflection formula cancel near each of the roots.
  return static_cast<double>(boost::math::digamma(static_cast<long double>(x), Policy()));
}

// Computes the elements [first, end).
using Loop = void (*)(Operands operands, std::byte* result, int64_t first, int64_t end);

template <typename T, double (*kFunction)(double)>
void Unary(Operands operands, std::byte* result, int64_t first, int64_t end) {
  const auto* x = reinterpret_cast<const T*>(operands[0]);
  std::transform(x + first, x + end, reinterpret_cast<T*>(result) + first,
                 [](T element) { return static_cast<T>(kFunction(element)); });
}

struct Function {
  std::string_view name;
  ElementType type;
  size_t operand_count;
  Loop loop;
};

constexpr Function kFunctions[] = {
    {"digamma", ElementType::kF32, 1, Unary<float, Digamma>},
    {"digamma", ElementType::kF64, 1, Unary<double, Digamma>},
    {"lgamma", ElementType::kF32, 1, Unary<float, Lgamma>},
    {"lgamma", ElementType::kF64, 1, Unary<double, Lgamma>},
};

class Elementwise final : public LibraryKernel {
 public:
  Elementwise(Loop loop, int64_t count) : loop_(loop), count_(count) {}

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    ThreadPool::Shared().ParallelFor(CeilDiv(count_, kElementsPerTask), [&](int64_t task) {
      const int64_t first = task * kElementsPerTask;
      loop_(operands, results[0], first, std::min(first + kElementsPerTask, count_));
    });
    return absl::OkStatus();
  }

 private:
  const Loop loop_;
  const int64_t count_;
};

}  // namespace

KernelOr MakeElementwise(const ir::Op& op) {
  const std::string& target = op.String(ir::Attr::kCallTargetName);
  const auto is_like_result = [&op](const ir::Value* value) { return value->shape == op.shape(); };
  if (op.results.size() == 1 && std::ranges::all_of(op.operands, is_like_result)) {
    for (const auto& [name, type, operand_count, loop] : kFunctions) {
      if (name == target.substr(ir::kElementwiseTargets.size()) && type == op.shape().type &&
          operand_count == op.operands.size()) {
        return std::make_unique<Elementwise>(loop, op.shape().element_count());
      }
    }
  }
  return ir::OpError(absl::StatusCode::kInvalidArgument, op,
                     target + " is not defined on these operands and results");
}

}  // namespace tilerun::kernels
