// The ops that can be the core of a fusion: dots, convolutions and products with weights.
#pragma once

#include <array>
#include <memory>

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "targets/cpu/library/factories.h"
#include "targets/cpu/products/operands.h"

namespace tilerun::library {

class ProductKernel : public LibraryKernel {
 public:
  // `out` has an epilogue if, and only if, the kernel was made with a grain. Several threads may
  // call at once.
  virtual void Multiply(Operands operands, Destination out) const = 0;

  absl::Status Run(const RunInfo& /*run*/, Operands operands, Results results) const final {
    Multiply(operands, {results[0]});
    return absl::OkStatus();
  }
};

using ProductOr = absl::StatusOr<std::unique_ptr<ProductKernel>>;

// Where the first two operands differ from what the op says, and how it is finished.
struct Edges {
  std::array<ElementType, 2> types;  // As ContractionSpec allows.
  std::array<Dims, 2> strides;       // Only a dot's need not be dense.
  int64_t grain = 0;                 // As ContractionSpec's.
};

// Those of an op that stands alone.
Edges PlainEdges(const ir::Op& op);

ProductOr MakeConvolution(const ir::Op& op, const Edges& edges);
ProductOr MakeDot(const ir::Op& op, const Edges& edges);
ProductOr MakeWeightsProduct(const ir::Op& op, const Edges& edges);

// As ResultRun of contraction.h. 0 if the op's kernel has no use for an epilogue.
int64_t ResultRunOfConvolution(const ir::Op& op);
int64_t ResultRunOfDot(const ir::Op& op);
int64_t ResultRunOfWeightsProduct(const ir::Op& op);

// UNIMPLEMENTED unless the operands and the result all have one type that sums may have.
absl::Status RequireOneSummedType(const ir::Op& op);

}  // namespace tilerun::library
