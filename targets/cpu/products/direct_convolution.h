#pragma once

#include <memory>

#include "targets/cpu/products/product_kernel.h"

namespace tilerun::library {

// Takes any convolution. Its types are ones that ContractionSpec allows.
std::unique_ptr<ProductKernel> MakeDirectConvolution(const ir::Op& op, const Edges& edges);

// As ResultRunOfConvolution.
int64_t ResultRunOfDirectConvolution(const ir::Op& op);

}  // namespace tilerun::library
