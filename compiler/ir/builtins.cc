#include "compiler/ir/builtins.h"

#include <utility>

namespace tilerun::ir {
namespace {

struct Row {
  Builtin builtin;
  std::string_view name;
  Family family;
};

#define TILERUN_ROW(id, name, family) {Builtin::id, name, Family::family},
constexpr Row kRows[] = {{Builtin::kNone, "", Family::kNone}, TILERUN_BUILTINS(TILERUN_ROW)};
#undef TILERUN_ROW

}  // namespace

std::string_view Name(Builtin builtin) { return kRows[static_cast<size_t>(builtin)].name; }

Family FamilyOf(Builtin builtin) { return kRows[static_cast<size_t>(builtin)].family; }

Builtin BuiltinNamed(std::string_view target) {
  for (const Row& row : kRows) {
    if (!target.starts_with(row.name)) continue;
    const std::string_view variant = target.substr(row.name.size());
    if (variant.empty() || (row.family == Family::kMatrixRoutine && variant[0] == '.')) {
      return row.builtin;
    }
  }
  return Builtin::kNone;
}

Builtin BuiltinOf(const Op& op) {
  if (op.opcode != Opcode::kCustomCall || op.attributes.Find(Attr::kFfiCall) != nullptr) {
    return Builtin::kNone;
  }
  return BuiltinNamed(op.String(Attr::kCallTargetName));
}

bool IsMatrixRoutine(const Op& op) {
  return KindOf(op.opcode) == OpKind::kMatrixRoutine || FamilyOf(op) == Family::kMatrixRoutine;
}

Attributes CallAttributes(Builtin builtin, std::string backend_config) {
  const Family family = FamilyOf(builtin);
  const bool is_pure = builtin == Builtin::kFeedHandle || family == Family::kMatrixRoutine ||
                       family == Family::kPlaceholder || family == Family::kDevice ||
                       family == Family::kProduct;
  return {{Attr::kCallTargetName, std::string(Name(builtin))},
          {Attr::kBackendConfig, std::move(backend_config)},
          {Attr::kHasSideEffect, int64_t{!is_pure}}};
}

}  // namespace tilerun::ir
