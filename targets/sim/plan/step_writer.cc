#include "targets/sim/plan/step_writer.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string>

#include "targets/sim/plan/saturating.h"

namespace tilerun::tiles {

std::vector<int> Draft::Overwritable() const {
  std::vector<int> ids;
  std::ranges::set_difference(read_in_place, read_elsewhere, std::back_inserter(ids));
  return ids;
}

StepWriter::StepWriter(const Machine& machine) : machine_(machine) {
  proto::TileRegion& main = *steps_.plan.add_regions();
  main.set_op_id(-1);
  main.set_runs(1);
}

View StepWriter::AddInput(Tensor tensor) {
  steps_.tensors.push_back(std::move(tensor));
  return {.tensor = static_cast<int>(steps_.tensors.size()) - 1};
}

void StepWriter::Read(const View& view, const Shape& shape, Draft& draft) {
  const int64_t tiles = machine_.SpreadOf(shape.byte_size()).tiles;
  draft.tiles = std::max(draft.tiles, tiles);
  if (view.tensor < 0 || (view.whole && draft.read_in_place.contains(view.tensor))) return;
  draft.read.push_back(view.tensor);
  double elements = machine_.TileElements(shape);
  if (view.whole) {
    draft.read_in_place.insert(view.tensor);
  } else {
    draft.read_elsewhere.insert(view.tensor);
    elements = std::min(view.distinct, std::ceil(elements / view.run));
    if (tiles > 1 || machine_.SpreadOf(tensor(view.tensor).shape.byte_size()).tiles > 1) {
      draft.work.received += elements * ByteWidth(shape.type);
    }
  }
  draft.work.accesses += machine_.Vectors(elements, shape.type);
}

void StepWriter::AddStep(std::string_view name, const ir::Op* op, const Draft& draft) {
  steps_.steps.push_back({.work = draft.work, .tiles = draft.tiles});
  proto::TileStep& added = *steps_.plan.add_steps();
  added.set_name(std::string(name));
  added.set_origin(OriginOf(op));
  added.set_region(region_);
  added.set_flops(draft.flops);
  for (const int id : draft.read) {
    if (id < 0) continue;
    Tensor& read = tensor(id);
    read.last_step = position();
    read.outlasts = false;
    if (read.named_step < 0) read.named_step = position();
  }
}

View StepWriter::AddOutput(const Shape& shape, Output output, Home home) {
  output.tensor = static_cast<int>(steps_.tensors.size());
  steps_.tensors.push_back({.shape = shape,
                            .home = home,
                            .named_step = position(),
                            .first_step = position(),
                            .last_step = position()});
  if (record().shape().empty()) record().set_shape(shape.ToString());
  step().tiles = std::max(step().tiles, machine_.SpreadOf(shape.byte_size()).tiles);
  step().outputs.push_back(std::move(output));
  return {.tensor = step().outputs.back().tensor};
}

View StepWriter::AddUpdate(const View& source, const Shape& shape) {
  Output output = {.else_copies = true};
  if (source.whole && source.tensor >= 0) output.may_overwrite = {source.tensor};
  return AddOutput(shape, std::move(output), HomeOf(source));
}

void StepWriter::Keep(const View& view) {
  if (view.tensor < 0) return;
  tensor(view.tensor).last_step = position();
  tensor(view.tensor).outlasts = true;
}

void StepWriter::Assume(std::string_view text) {
  proto::TilePlan::Assumption& assumption = *steps_.plan.add_assumptions();
  assumption.set_step(position());
  assumption.set_text(std::string(text));
}

}  // namespace tilerun::tiles
