#include "base/element_type.h"

#include <array>

namespace tilerun {
namespace {

struct Traits {
  std::string_view name;
  int bits;
};

constexpr std::array<Traits, kElementTypeCount> kTraits = {{
    {"pred", 1},          {"s2", 2},        {"s4", 4},         {"s8", 8},        {"s16", 16},
    {"s32", 32},          {"s64", 64},      {"u2", 2},         {"u4", 4},        {"u8", 8},
    {"u16", 16},          {"u32", 32},      {"u64", 64},       {"f4E2M1FN", 4},  {"f6E2M3FN", 6},
    {"f6E3M2FN", 6},      {"f8E3M4", 8},    {"f8E4M3", 8},     {"f8E4M3FN", 8},  {"f8E4M3FNUZ", 8},
    {"f8E4M3B11FNUZ", 8}, {"f8E5M2", 8},    {"f8E5M2FNUZ", 8}, {"f8E8M0FNU", 8}, {"bf16", 16},
    {"f16", 16},          {"f32", 32},      {"f64", 64},       {"c64", 64},      {"c128", 128},
    {"token", 0},         {"f8E5M3FNU", 8},
}};

}  // namespace

std::string_view Name(ElementType type) { return kTraits[static_cast<size_t>(type)].name; }

int BitWidth(ElementType type) { return kTraits[static_cast<size_t>(type)].bits; }

}  // namespace tilerun
