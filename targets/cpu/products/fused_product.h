// A fusion whose core is a product that the library computes. Its region has:
//
// 1. Ops that only say where and how an argument holds each operand: see view.h.
// 2. The core.
// 3. Perhaps an epilogue: a fusion that reads the core's result once, and gives all the results.
//    Its other operands are the arguments at the same positions.
//
// Its block_count is the number of equal parts of the core's result that the epilogue can take one
// at a time, or 0 without an epilogue.
#pragma once

#include <memory>
#include <utility>
#include <vector>

#include "targets/cpu/codegen/abi.h"
#include "targets/cpu/products/product_kernel.h"
#include "targets/cpu/products/view.h"

namespace tilerun::library {

// Null for any other op. `fusion` is verified.
const ir::Op* CoreOf(const ir::Op& fusion);
const ir::Op* EpilogueOf(const ir::Op& fusion);

// The position of the core's result among the epilogue's operands.
int SumsOperand(const ir::Op& epilogue);

// How many neighbours of a core's result an epilogue can be given at once, or 0 if it gains
// nothing.
int64_t ResultRunOf(const ir::Op& core);

class FusedProduct {
 public:
  static absl::StatusOr<FusedProduct> Make(const ir::Op& fusion);

  // `buffers` has the fusion's operands and then its results. `epilogue` is that fusion's code,
  // with a whole number of its `step_count` steps for each part. Several threads may call at once.
  void Run(std::span<std::byte* const> buffers, codegen::KernelFunction epilogue,
           int64_t step_count) const;

 private:
  const ir::Op* fusion_ = nullptr;
  std::vector<View> views_;  // Of the core's operands.
  std::unique_ptr<ProductKernel> core_;
  int64_t grain_ = 0;
  int64_t sum_bytes_ = 0;
  int sums_operand_ = -1;
  bool overwrites_sums_ = false;
  size_t epilogue_operands_ = 0;
  std::vector<std::pair<size_t, int64_t>> streams_;  // As Epilogue has them, by buffer.
};

}  // namespace tilerun::library
