#include "compiler/ir/opcode.h"

#include <algorithm>
#include <span>

namespace tilerun::ir {
namespace {

constexpr std::string_view kOpcodeNames[] = {
#define TILERUN_ELEMENTWISE(id, name, ...) name,
#define TILERUN_STRUCTURED(id, name, ...) name,
#include "compiler/ir/ops.inc"
};

#define TILERUN_NAME(id, name) name,
constexpr std::string_view kAttrNames[] = {TILERUN_ATTRIBUTES(TILERUN_NAME)};
#undef TILERUN_NAME

template <typename Enum>
std::optional<Enum> Find(std::span<const std::string_view> names, std::string_view name) {
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) return std::nullopt;
  return static_cast<Enum>(found - names.begin());
}

}  // namespace

std::string_view Name(Opcode opcode) { return kOpcodeNames[static_cast<size_t>(opcode)]; }

std::string_view Name(Attr attr) { return kAttrNames[static_cast<size_t>(attr)]; }

std::optional<Opcode> OpcodeNamed(std::string_view name) {
  return Find<Opcode>(kOpcodeNames, name);
}

std::optional<Attr> AttrNamed(std::string_view name) { return Find<Attr>(kAttrNames, name); }

}  // namespace tilerun::ir
