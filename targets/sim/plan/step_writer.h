// Appends steps and tensors to a Steps, and keeps each tensor's lifetime.
#pragma once

#include <set>
#include <string_view>
#include <utility>
#include <vector>

#include "targets/sim/plan/steps.h"

namespace tilerun::tiles {

// How to read a value.
struct View {
  int tensor = -1;      // None if the value is generated, or computed by the step that reads it.
  bool whole = true;    // It has the tensor's bytes, in their order.
  double distinct = 0;  // If not, how many of its elements are not repeats,
  double run = 1;       // and how often each is repeated in a row.
};

// What the ops of a step that is not written yet have asked for.
struct Draft {
  Work work;
  double flops = 0;
  int64_t tiles = 0;
  std::vector<int> read;         // Tensors.
  std::set<int> read_in_place;   // Those of which each tile reads its own part.
  std::set<int> read_elsewhere;  // Those of which it reads other tiles' parts.

  // The tensors that a result could be written over, element by element.
  std::vector<int> Overwritable() const;
};

class StepWriter {
 public:
  explicit StepWriter(const Machine& machine);

  Steps Finish() { return std::move(steps_); }

  proto::TilePlan& plan() { return steps_.plan; }
  Tensor& tensor(int id) { return steps_.tensors[id]; }
  int tensor_count() const { return static_cast<int>(steps_.tensors.size()); }
  Home HomeOf(const View& view) {
    return view.tensor < 0 ? Home::kTiles : tensor(view.tensor).home;
  }

  // The step written last.
  int position() const { return static_cast<int>(steps_.steps.size()) - 1; }
  Step& step() { return steps_.steps.back(); }
  proto::TileStep& record() { return *steps_.plan.mutable_steps(position()); }

  // Where the next steps go.
  int region() const { return region_; }
  void set_region(int region) { region_ = region; }

  // A tensor that is there before the first step.
  View AddInput(Tensor tensor);

  // Asks for all of a value that is on the tiles, each element where a dense array would have it.
  void Read(const View& view, const Shape& shape, Draft& draft);

  void AddStep(std::string_view name, const ir::Op* op, const Draft& draft);

  // A result of the last step.
  View AddOutput(const Shape& shape, Output output = {}, Home home = Home::kTiles);

  // A result of the last step that starts as a copy of `source`, or takes its place if it can.
  View AddUpdate(const View& source, const Shape& shape);

  // The last step, and all before it, must leave the tensor whole.
  void Keep(const View& view);

  void Assume(std::string_view text);  // Of the last step.

 private:
  const Machine& machine_;
  Steps steps_;
  int region_ = 0;
};

}  // namespace tilerun::tiles
