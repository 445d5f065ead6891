// Splits a matrix product over tiles and over time. docs/model.md describes the mechanism.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "targets/sim/plan/machine.h"

namespace tilerun::tiles {

// `groups` products of [rows, inner] by [inner, columns]. No size is 0.
struct MatrixProduct {
  int64_t groups = 1;
  int64_t rows = 1;
  int64_t inner = 1;
  int64_t columns = 1;
  ElementType operand_type = ElementType::kF32;
  ElementType result_type = ElementType::kF32;

  // In a convolution, how many of the left matrix's elements are one element of the image.
  int64_t overlap = 1;

  auto operator<=>(const MatrixProduct&) const = default;
};

struct Split {
  int64_t groups = 1;
  int64_t rows = 1;
  int64_t inner = 1;
  int64_t columns = 1;

  int64_t count() const { return groups * rows * inner * columns; }
};

struct ProductPlan {
  Split over_tiles;
  Split over_time;
  Phases phases;
  int64_t buffer_bytes = 0;  // On each tile that takes part.

  std::string ToString() const;
};

class ProductPlanner {
 public:
  explicit ProductPlanner(const Machine& machine) : machine_(machine) {}

  // The quickest plan whose buffers stay within `budget` bytes a tile, or if there is none, the one
  // with the smallest. It lasts as long as the planner.
  const ProductPlan& Plan(const MatrixProduct& product, int64_t budget);

 private:
  const Machine& machine_;
  std::map<std::pair<MatrixProduct, int64_t>, ProductPlan> plans_;
};

}  // namespace tilerun::tiles
