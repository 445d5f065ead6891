// What each op means, in plain C++, for every element type. It needs no compiling, so it runs tiny
// programs and rare ops and folds constants, and it is the oracle for generated code.
//
// Any thread may call. Ops must have passed the verifier. Subnormals are flushed, as in kernels.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "base/export.h"
#include "base/literal.h"
#include "compiler/ir/ir.h"

namespace tilerun::eval {

// False for the ops that only targets/cpu/library runs (fft, cholesky, triangular_solve,
// custom_call), for collectives, and for ops with one of them in a region.
TILERUN_API bool CanEvaluate(const ir::Op& op);

// Computes `op` from dense row-major operands into `results`. These overlap no operand, except
// that a dynamic_update_slice or scatter may be given an array that it updates as the matching
// result, and then costs the update alone.
TILERUN_API absl::Status Evaluate(const ir::Op& op, std::span<const std::byte* const> operands,
                                  std::span<std::byte* const> results);

TILERUN_API absl::StatusOr<std::vector<Literal>> Evaluate(const ir::Op& op,
                                                          std::span<const Literal> operands);

TILERUN_API absl::StatusOr<std::vector<Literal>> Evaluate(const ir::Block& block,
                                                          std::span<const Literal> arguments);

}  // namespace tilerun::eval
