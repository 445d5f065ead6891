// The kernel for each op, as MakeLibraryKernel describes it.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "targets/cpu/library/library_kernel.h"

namespace tilerun::library {

using KernelOr = absl::StatusOr<std::unique_ptr<LibraryKernel>>;
using Operands = std::span<const std::byte* const>;
using Results = std::span<std::byte* const>;

KernelOr MakeCholesky(const ir::Op& op);
KernelOr MakeFft(const ir::Op& op);
KernelOr MakeRaggedDot(const ir::Op& op);
KernelOr MakeRaggedOuter(const ir::Op& op);
KernelOr MakeRaggedProduct(const ir::Op& op);  // Either of those two, also of a batch or a shard.
KernelOr MakeRandomKey(const ir::Op& op);
KernelOr MakeRoundingKey(const ir::Op& op);
KernelOr MakeSort(const ir::Op& op);
KernelOr MakeTopK(const ir::Op& op);
KernelOr MakeTrap(const ir::Op& op);
KernelOr MakeTriangularSolve(const ir::Op& op);

// UNIMPLEMENTED unless the operands and results all have one type among f32, f64, c64 and c128.
absl::Status RequireOneBlasType(const ir::Op& op);

}  // namespace tilerun::library
