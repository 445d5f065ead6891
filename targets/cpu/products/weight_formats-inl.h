// How each type of weights is widened in registers.
// Compiled once for each instruction set, hence Highway's toggling guard.
#if defined(TILERUN_PRODUCTS_WEIGHT_FORMATS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef TILERUN_PRODUCTS_WEIGHT_FORMATS_INL_H_
#undef TILERUN_PRODUCTS_WEIGHT_FORMATS_INL_H_
#else
#define TILERUN_PRODUCTS_WEIGHT_FORMATS_INL_H_
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "targets/cpu/library/simd.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Whole = hn::ScalableTag<float>;
using Single = hn::CappedTag<float, 1>;
constexpr int64_t kLanes = hn::MaxLanes(Whole());

template <typename To, typename D, typename From>
HWY_INLINE auto LoadAs(D /*d*/, const From* from) {
  return hn::PromoteTo(hn::Rebind<To, D>(), hn::LoadU(hn::Rebind<From, D>(), from));
}

template <typename D, typename Bits>
HWY_INLINE auto FromHalves(D d, Bits bits) {
  return hn::PromoteTo(d, hn::BitCast(hn::Rebind<hwy::float16_t, D>(), bits));
}

// Each format loads one vector of its elements as f32. Some are quicker with LoadSeveral, which
// gives kSeveral whole vectors. Those of vector i count in Unit(i). If the format has
// PutInOrder, its lane l is element kSeveral * l + i.
struct F32 {
  using Stored = float;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::LoadU(d, from);
  }
};

struct Bf16 {
  using Stored = uint16_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::BitCast(d, hn::ShiftLeft<16>(LoadAs<uint32_t>(d, from)));
  }
};

// Highway's own conversion, without the instruction, loses infinities and NaNs.
constexpr bool kHasHalves =
    HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON;

struct F16 {
  using Stored = uint16_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    if constexpr (kHasHalves) {
      return FromHalves(d, hn::LoadU(hn::Rebind<Stored, D>(), from));
    } else {
      const hn::RebindToSigned<D> di;
      const auto bits = LoadAs<int32_t>(d, from);
      const auto size = hn::And(bits, hn::Set(di, 0x7fff));
      const auto bias = hn::IfThenElse(hn::Gt(size, hn::Set(di, 0x7bff)), hn::Set(di, 224 << 23),
                                       hn::Set(di, 112 << 23));
      const auto normal = hn::BitCast(d, hn::Add(hn::ShiftLeft<13>(size), bias));
      const auto tiny = hn::Mul(hn::ConvertTo(d, size), hn::Set(d, 0x1p-24F));
      const auto is_tiny = hn::RebindMask(d, hn::Lt(size, hn::Set(di, 0x400)));
      return hn::Or(hn::IfThenElse(is_tiny, tiny, normal),
                    hn::BitCast(d, hn::ShiftLeft<16>(hn::Xor(bits, size))));
    }
  }
};

template <typename T>
struct Integer {
  using Stored = T;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::ConvertTo(d, LoadAs<int32_t>(d, from));
  }
};

struct Pred {
  using Stored = uint8_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::Min(hn::ConvertTo(d, LoadAs<int32_t>(d, from)), hn::Set(d, 1));
  }
};

// Two integers to a byte.
template <bool kSigned>
struct Nibbles {
  using Stored = uint8_t;

#if HWY_TARGET == HWY_AVX3
  static constexpr int kSeveral = 2;
  static constexpr float Unit(int) { return 1; }

  static HWY_INLINE void LoadSeveral(const Stored* from, const float* table, hn::Vec<Whole>* two) {
    const auto codes = LoadAs<uint32_t>(Whole(), from);
    two[0] = hn::TableLookupLanes(hn::LoadU(Whole(), table), hn::Indices512<float>{codes.raw});
    two[1] = hn::TableLookupLanes(hn::LoadU(Whole(), table),
                                  hn::Indices512<float>{hn::ShiftRight<4>(codes).raw});
  }

  static HWY_INLINE void PutInOrder(hn::Vec<Whole>* two) {
    const hn::RebindToUnsigned<Whole> du;
    const auto lanes = hn::Iota(du, 0);
    const auto lower =
        hn::Or(hn::ShiftRight<1>(lanes), hn::ShiftLeft<4>(hn::And(lanes, hn::Set(du, 1))));
    const __m512 even = two[0].raw;
    two[0].raw = _mm512_permutex2var_ps(even, lower.raw, two[1].raw);
    two[1].raw = _mm512_permutex2var_ps(even, hn::Add(lower, hn::Set(du, 8)).raw, two[1].raw);
  }
#elif HWY_TARGET != HWY_SCALAR
  static constexpr int kSeveral = 4;
  static constexpr float Unit(int i) { return 1.0F / static_cast<float>(1 << 4 * i); }

  // Under the exponent of 2^23, the low bits of a float count in ones. That needs no shift, for
  // which CPUs have fewer units.
  static HWY_INLINE void LoadSeveral(const Stored* from, const float*, hn::Vec<Whole>* four) {
    const Whole d;
    const hn::RebindToUnsigned<Whole> du;
    constexpr uint32_t kExponent = 0x4b000000;
    constexpr uint32_t kZeros = kExponent | (kSigned ? 0x8888 : 0);
    const auto codes =
        hn::Xor(LoadAs<uint32_t>(d, reinterpret_cast<const uint16_t*>(from)), hn::Set(du, kZeros));
    TILERUN_UNROLL for (int i = 0; i < kSeveral; ++i) {
      const uint32_t mask = kExponent | 15U << 4 * i;
      four[i] = hn::Sub(hn::BitCast(d, hn::And(codes, hn::Set(du, mask))),
                        hn::BitCast(d, hn::Set(du, kZeros & mask)));
    }
  }

  static HWY_INLINE void PutInOrder(hn::Vec<Whole>* four) {
    HWY_ALIGN float elements[kSeveral * kLanes];
    hn::StoreInterleaved4(four[0], four[1], four[2], four[3], Whole(), elements);
    TILERUN_UNROLL for (int i = 0; i < kSeveral; ++i) four[i] =
        hn::Load(Whole(), elements + i * kLanes);
  }
#endif

  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, [[maybe_unused]] const float* table) {
    const hn::RebindToUnsigned<D> du;
    const auto spread = [&](auto tag, int64_t first) HWY_ATTR {
      uint32_t word = 0;
      std::memcpy(&word, from + first, (hn::MaxLanes(tag) + 1) / 2);
      return hn::Set(tag, word);
    };
    const auto places = hn::ShiftLeft<2>(hn::And(hn::Iota(du, 0), hn::Set(du, 7)));
#if HWY_TARGET == HWY_AVX3
    if constexpr (hn::MaxLanes(D()) == 16) {
      // The lookup ignores all but the four low bits of an index.
      const hn::Half<decltype(du)> half;
      const auto codes = hn::Combine(du, spread(half, 4), spread(half, 0)) >> places;
      return hn::TableLookupLanes(hn::LoadU(d, table), hn::Indices512<float>{codes.raw});
    } else
#endif
    {
      const hn::RebindToSigned<D> di;
      const auto high = spread(du, 0) << hn::Sub(hn::Set(du, 28), places);
      return hn::ConvertTo(d, kSigned ? hn::ShiftRight<28>(hn::BitCast(di, high))
                                      : hn::BitCast(di, hn::ShiftRight<28>(high)));
    }
  }
};

struct ByTable {
  using Stored = uint8_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float* table) {
    return hn::GatherIndex(d, table, LoadAs<int32_t>(d, from));
  }
};

// With its bits in the place of an f16's, a number is 256 times too small. Adding one to the bits
// of a NaN carries into the exponent's top bit, which then makes it a NaN there too.
struct F8E4M3FN {
  using Stored = int8_t;
  template <typename D>
  static HWY_INLINE auto Load(D d, const Stored* from, const float*) {
    return hn::Mul(FromHalves(d, AsHalves(hn::Rebind<int16_t, D>(), from)), hn::Set(d, 256));
  }

#if HWY_TARGET != HWY_SCALAR
  static constexpr int kSeveral = 2;
  static constexpr float Unit(int) { return 256; }

  template <typename V>
  static HWY_INLINE void LoadSeveral(const Stored* from, const float*, V* two) {
    const hn::DFromV<V> d;
    const hn::Rebind<int16_t, decltype(d)> half;
    const auto halves = AsHalves(hn::Twice<decltype(half)>(), from);
    two[0] = FromHalves(d, hn::LowerHalf(half, halves));
    two[1] = FromHalves(d, hn::UpperHalf(half, halves));
  }
#endif

  template <typename D>
  static HWY_INLINE auto AsHalves(D d, const Stored* from) {
    const auto bits = hn::And(hn::ShiftLeft<7>(LoadAs<int16_t>(d, from)),
                              hn::Set(d, static_cast<int16_t>(0xbf80)));
    return hn::Or(bits, hn::And(hn::Add(bits, hn::Set(d, 0x80)), hn::Set(d, 0x4000)));
  }
};

template <typename Format>
constexpr int64_t kBits = 8 * sizeof(typename Format::Stored);
template <bool kSigned>
constexpr int64_t kBits<Nibbles<kSigned>> = 4;

// Up to the byte that holds an element, whose index is not negative.
template <typename Format>
constexpr int64_t BytesOf(int64_t index) {
  return kBits<Format> == 4 ? index >> 1 : index * (kBits<Format> / 8);
}

// `at` holds the element `index`, which for more than one lane starts a byte.
template <typename Format, typename D>
HWY_INLINE auto Load(D d, const std::byte* at, int64_t index, const float* table) {
  const auto* const stored = reinterpret_cast<const typename Format::Stored*>(at);
  if constexpr (kBits<Format> == 4 && hn::MaxLanes(D()) == 1) {
    return hn::Set(d, table[*stored >> (index % 2 * 4) & 15]);
  } else {
    return Format::Load(d, stored, table);
  }
}

template <typename Format>
concept LoadsSeveral = requires { Format::kSeveral; };
template <typename Format>
concept Interleaves = requires(hn::Vec<Whole>* several) { Format::PutInOrder(several); };

// How many of a register tile's vectors are loaded together.
template <typename Format>
constexpr int VectorsAtOnce(int vectors) {
  if constexpr (LoadsSeveral<Format>) {
    if (vectors % Format::kSeveral == 0) return Format::kSeveral;
  }
  return 1;
}

}  // namespace
}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
