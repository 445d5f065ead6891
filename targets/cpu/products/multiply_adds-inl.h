// One step of a sum of products for each Arithmetic of gemm_block.h, on vectors of words.
// Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(TILERUN_PRODUCTS_MULTIPLY_ADDS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TILERUN_PRODUCTS_MULTIPLY_ADDS_INL_H_
#undef TILERUN_PRODUCTS_MULTIPLY_ADDS_INL_H_
#else
#define TILERUN_PRODUCTS_MULTIPLY_ADDS_INL_H_
#endif

#include <hwy/highway.h>

#include "targets/cpu/machine.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <typename T>
struct Floats {
  using Sum = T;
  template <typename V>
  static HWY_INLINE V MulAdd(V left, V right, V sum) {
    return hn::MulAdd(left, right, sum);
  }
};

struct Integers {
  using Sum = uint32_t;
  template <typename V>
  static HWY_INLINE V MulAdd(V left, V right, V sum) {
    return hn::Add(hn::Mul(left, right), sum);
  }
};

struct S16Pairs {
  using Sum = uint32_t;
  template <typename V>
  static HWY_INLINE V MulAdd(V left, V right, V sum) {
    const hn::DFromV<V> du;
    const hn::RebindToSigned<decltype(du)> di;
#if HWY_TARGET == HWY_SSE4 || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    const hn::Repartition<int16_t, decltype(du)> halves;
    auto unused = hn::Zero(di);  // On x86, both products of a pair go to the first sum.
    return hn::BitCast(
        du, hn::ReorderWidenMulAccumulate(di, hn::BitCast(halves, left), hn::BitCast(halves, right),
                                          hn::BitCast(di, sum), unused));
#else
    const auto high = [&](V x) { return hn::BitCast(du, hn::ShiftRight<16>(hn::BitCast(di, x))); };
    const auto low = [&](V x) { return high(hn::ShiftLeft<16>(x)); };
    return hn::Add(hn::Add(hn::Mul(low(left), low(right)), hn::Mul(high(left), high(right))), sum);
#endif
  }
};

// Highway has no target for the instructions below, and intrinsics would need one.

#if HWY_TARGET == HWY_AVX3
struct Bf16Pairs {
  using Sum = float;
  static bool IsSupported() { return HostHasFeature("avx512bf16"); }
  template <typename V>
  static HWY_INLINE V MulAdd(V left, V right, V sum) {
    asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
    return sum;
  }
};
#endif

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || (HWY_TARGET == HWY_NEON && HWY_ARCH_ARM_A64)
struct ByteQuads {
  using Sum = uint32_t;
  static bool IsSupported() {
    return HostHasFeature(HWY_TARGET == HWY_AVX3   ? "avx512vnni"
                          : HWY_TARGET == HWY_AVX2 ? "avxvnni"
                                                   : "dotprod");
  }
  template <typename V>
  static HWY_INLINE V MulAdd(V left, V right, V sum) {
#if HWY_TARGET == HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(left.raw), "v"(right.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(left.raw), "x"(right.raw));
#else
    asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(left.raw), "w"(right.raw));
#endif
    return sum;
  }
};
#endif

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
