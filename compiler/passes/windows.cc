#include "compiler/passes/windows.h"

#include "compiler/ir/dims.h"
#include "compiler/loops/index_maps.h"

namespace tilerun::passes {

using ir::Attr;
using ir::Opcode;
using ir::Value;

Value* UpdatesOf(const ir::Op& update) {
  return update.operands[update.opcode == Opcode::kScatter ? 2 : 1];
}

Value* ReadWindows(ir::Builder& b, const ir::Op& update, Value* array) {
  const Shape windows = array->shape.WithDims(UpdatesOf(update)->shape.dims);
  if (update.opcode == Opcode::kDynamicUpdateSlice) {
    const ir::Values starts(update.operands.begin() + 2, update.operands.end());
    return b.CreateOne(Opcode::kDynamicSlice, ir::Join({array}, starts), windows,
                       {{Attr::kSliceSizes, windows.dims}});
  }
  const loops::WindowMap map = loops::WindowMap::OfScatter(update);
  return b.CreateOne(Opcode::kGather, {array, update.operands[1]}, windows,
                     {{Attr::kOffsetDims, map.window_positions},
                      {Attr::kCollapsedSliceDims, update.Ints(Attr::kInsertedWindowDims)},
                      {Attr::kOperandBatchingDims, map.operand_batching},
                      {Attr::kStartIndicesBatchingDims, map.starts_batching},
                      {Attr::kStartIndexMap, map.started_dimensions},
                      {Attr::kIndexVectorDim, map.index_vector_dim},
                      {Attr::kSliceSizes, map.window_sizes}});
}

Value* WriteWindows(ir::Builder& b, const ir::Op& update, Value* array, Value* windows) {
  if (update.opcode == Opcode::kDynamicUpdateSlice) {
    return b.DynamicUpdateSlice(array, windows,
                                {update.operands.begin() + 2, update.operands.end()});
  }
  Value* result = b.CreateOne(Opcode::kScatter, {array, update.operands[1], windows}, array->shape,
                              update.attributes);
  ir::Block& overwrite = result->producer->regions.emplace_back();
  overwrite.AddArgument(array->shape.WithDims({}));
  overwrite.results = {overwrite.AddArgument(array->shape.WithDims({}))};
  return result;
}

bool Overwrites(const ir::Op& update) {
  return update.regions.empty() || update.regions[0].results[0] == update.regions[0].argument(1);
}

}  // namespace tilerun::passes
