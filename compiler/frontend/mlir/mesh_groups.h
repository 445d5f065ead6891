// Replica groups that name axes of a mesh, where older programs list devices.
#pragma once

#include <cstdint>

#include "compiler/frontend/mlir/attributes.h"
#include "compiler/frontend/mlir/sdy_reader.h"

namespace tilerun::frontend {

struct GroupTable {
  Dims numbers;  // One group after the other.
  int64_t row_size = 0;
};

// The members of a group differ along the named axes alone. The mesh must have `device_count`
// devices; `sdy` finds it if it is given by name. Throws a Refusal.
GroupTable MeshGroups(const Attribute& groups, const SdyReader& sdy, int64_t device_count);

}  // namespace tilerun::frontend
