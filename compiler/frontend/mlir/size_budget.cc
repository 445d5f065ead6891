#include "compiler/frontend/mlir/size_budget.h"

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "absl/strings/str_format.h"
#include "compiler/frontend/expand/refusal.h"

namespace tilerun::frontend {
namespace {

size_t BytesOf(const std::vector<std::unique_ptr<ir::Value>>& values) {
  size_t bytes = 0;
  for (const auto& value : values)
    bytes += sizeof(ir::Value) + value->shape.rank() * sizeof(int64_t);
  return bytes;
}

size_t BytesOf(const ir::Op& op) {
  size_t bytes = sizeof(op) + op.operands.size() * sizeof(void*) + BytesOf(op.results);
  for (const auto& [attr, value] : op.attributes.entries()) {
    if (const auto* list = std::get_if<Dims>(&value)) bytes += list->size() * sizeof(int64_t);
    if (const auto* text = std::get_if<std::string>(&value)) bytes += text->size();
  }
  for (const ir::Block& region : op.regions) bytes += BytesOf(region.arguments);
  return bytes;
}

}  // namespace

void SizeBudget::ChargeNewOps(const ir::Block& block) {
  auto op = block.ops.rbegin();
  while (op != block.ops.rend() && Charge(**op)) ++op;
}

bool SizeBudget::Charge(const ir::Op& op) {
  if (!seen_.insert(&op).second) return false;
  bytes_ += static_cast<int64_t>(BytesOf(op));
  if (bytes_ > max_bytes_) {
    OverLimit(absl::StrFormat("the program's ops need more than %d bytes", max_bytes_));
  }
  // Copies of outside values come first in a region, before ops that were counted.
  for (const ir::Block& region : op.regions) {
    for (const auto& inner : region.ops) Charge(*inner);
  }
  return true;
}

}  // namespace tilerun::frontend
