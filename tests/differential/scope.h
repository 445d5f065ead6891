// The block that a random program is growing, with the values that its next op may use.
//
// Floats stay comparable because each has a bound. A finite bound says that every element is a
// whole number no larger than that, so sums and products are exact, however they are ordered or
// fused, while their own bound fits the type. Floats without one meet only ops that round one way.
// The bound of a complex number holds for each of its parts.
#pragma once

#include <cstdint>
#include <limits>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/ir/builder.h"
#include "tests/differential/random.h"

namespace tilerun::test {

inline constexpr double kUnbounded = std::numeric_limits<double>::infinity();
inline constexpr double kSmallBound = 8;

inline bool IsInexact(ElementType type) { return IsFloat(type) || IsComplex(type); }

// Up to here the type holds every whole number. Zero for floats too narrow to do sums in.
double ExactLimit(ElementType type);

// The floats of at most a byte, and the integers of less.
std::vector<ElementType> NarrowTypes();

// The number of elements if no size were zero: an empty array may be padded into one that is not.
int64_t Volume(const Dims& dims);

class Scope {
 public:
  // The main block, which gains a parameter and an argument whenever it wants new data.
  Scope(Random& random, ir::Block& block, std::vector<Literal>& arguments, int64_t max_elements);
  // A region inside `outer`.
  Scope(const Scope& outer, ir::Block& block);

  int depth() const { return depth_; }
  int64_t max_elements() const { return max_elements_; }
  const ir::Values& values() const { return values_; }

  double Bound(const ir::Value* value) const;
  // Records a bound, and offers the value to later ops unless it is too large.
  ir::Value* Keep(ir::Value* value, double bound = kUnbounded);
  // Keeps the bound, and ends the offer.
  void Withdraw(ir::Value* value) { std::erase(values_, value); }

  ElementType AnyType();
  ElementType IntegerType();
  // An integer, a float or a complex type in which sums can be exact.
  ElementType NumberType();
  ElementType RealNumberType() { return RealType(NumberType()); }
  // Of at most `max_elements` elements.
  Dims AnyDims(int64_t rank, int64_t max_elements);

  // Mostly the newest value, which makes chains.
  ir::Value* Any();
  ir::Value* AnyArray();  // Of rank 1 or more.
  // A value of this shape: an old one, one made from an old one, or new data.
  ir::Value* Like(const Shape& shape);
  ir::Value* NewData(const Shape& shape);

  ir::Value* Convert(ir::Value* x, ElementType type);
  // `x` itself if it is an integer or within `bound`, and else a function of it that is.
  ir::Value* Within(double bound, ir::Value* x);
  // `x` with one zero and one NaN, for ops that would tell them from the others.
  ir::Value* Canonical(ir::Value* x);
  // Mostly below `limit`, and sometimes negative or too large.
  ir::Value* Indices(const Shape& shape, int64_t limit);

  Random& random;
  ir::Builder b;
  ir::Value* trip = nullptr;  // In the body of a loop, its counter.

 private:
  ir::Value* Resize(ir::Value* x, const Dims& dims);
  Literal RandomLiteral(const Shape& shape, bool is_small);

  ir::Block& block_;
  std::vector<Literal>* arguments_ = nullptr;
  int depth_ = 0;
  int64_t max_elements_;
  ElementType usual_type_;
  bool favours_narrow_types_;
  ir::Values values_;
  absl::flat_hash_map<const ir::Value*, double> bounds_;
};

}  // namespace tilerun::test
