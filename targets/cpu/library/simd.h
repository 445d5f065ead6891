// Chooses the instruction sets for which Highway compiles each vector kernel. Include it before
// any header of Highway's.
#pragma once

// Register tiles are arrays of vectors, which vectors of unknown length cannot form: CPUs with SVE
// use NEON. Every x86 CPU that matters has SSE4.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSSE3)

// Before a loop over a register tile, whose elements stay in registers only if it is unrolled.
#define TILERUN_UNROLL _Pragma("GCC unroll 16")
