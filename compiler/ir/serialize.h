// The IR as a proto, without source locations.
#pragma once

#include "absl/status/statusor.h"
#include "compiler/ir/ir.h"
#include "compiler/ir/ir.pb.h"

namespace tilerun::ir {

void WriteShape(const Shape& shape, proto::Shape& out);
absl::StatusOr<Shape> ReadShape(const proto::Shape& stored);

// Equal blocks give equal protos.
proto::Block ToProto(const Block& block);

// Checks names, value numbers, shapes and the sizes of literals, and no more: call Verify on a
// block that came from outside.
absl::StatusOr<Block> FromProto(const proto::Block& block);

}  // namespace tilerun::ir
