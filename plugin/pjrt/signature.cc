#include "plugin/pjrt/signature.h"

#include "base/status.h"
#include "compiler/spmd/sharding.h"
#include "plugin/pjrt/device.h"
#include "plugin/pjrt/shapes.h"

namespace tilerun::pjrt {

absl::StatusOr<Signature> Signature::Make(std::span<const Shape> shapes,
                                          std::span<const std::string> memory_kinds,
                                          const std::map<int, Dims>& orders) {
  TILERUN_CHECK(shapes.size() == memory_kinds.size());
  Signature signature;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const auto order = orders.find(static_cast<int>(i));
    Layout* const layout = order == orders.end()
                               ? RowMajorLayout(shapes[i].type, shapes[i].dims.size())
                               : LayoutOf(shapes[i].type, order->second);
    const Dims dims = layout->FromStored(shapes[i].dims);
    signature.types.push_back(ToPjrt(shapes[i].type));
    signature.ranks.push_back(dims.size());
    signature.all_dims.insert(signature.all_dims.end(), dims.begin(), dims.end());
    signature.layouts.push_back(layout);

    TILERUN_ASSIGN_OR_RETURN(const int kind, FindMemoryKind(memory_kinds[i]));
    signature.memory_kinds.push_back(kind);
    signature.memory_kind_names.push_back(kMemoryKinds[kind].name.data());
    signature.memory_kind_sizes.push_back(kMemoryKinds[kind].name.size());
    signature.residencies.push_back(kMemoryKinds[kind].residency);
  }
  return signature;
}

absl::Status Signature::SetShardings(const google::protobuf::RepeatedPtrField<std::string>& texts) {
  for (const std::string& text : texts) {
    TILERUN_ASSIGN_OR_RETURN(const Sharding sharding, Sharding::Parse(text));
    shardings.push_back(sharding.ToProto());
  }
  for (const std::string& sharding : shardings) {
    sharding_bytes.push_back(sharding.data());
    sharding_sizes.push_back(sharding.size());
  }
  return absl::OkStatus();
}

}  // namespace tilerun::pjrt
