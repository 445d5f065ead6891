// When kernels can take turns on blocks of rows, instead of each passing over whole arrays.
#pragma once

#include <cstdint>

#include "compiler/loops/kernel.h"

namespace tilerun::loops {

// The largest n for which the i-th of n equal parts of the root's outer loops touches only the i-th
// of n equal parts of a buffer. Every divisor of n does as well.
int64_t RowCount(const Kernel& kernel, int buffer);

// Makes the outer loops the kernel's steps, such that each of `block_count` equal parts is a whole
// number of steps. Call it before Vectorize.
void StepByBlocks(Kernel& kernel, int64_t block_count);

}  // namespace tilerun::loops
