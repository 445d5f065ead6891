// Each of these adds to a scope one op of its kind, and whatever makes operands fit for it.
#pragma once

#include "tests/differential/scope.h"

namespace tilerun::test {

// random_program.cc
void AddAnyOp(Scope& s);

// random_elementwise.cc
void AddElementwise(Scope& s);
// A value that no other op may use, because its last bits are uncertain.
ir::Value* ApproximateValue(Scope& s);

// random_movement.cc
void AddMovement(Scope& s);
void AddDynamicSlice(Scope& s);
// x[..., i] + x[..., i], as JAX writes it.
void AddColumn(Scope& s);
ir::Value* UpdateSlice(Scope& s, ir::Value* x);
void AddGather(Scope& s);
ir::Value* ScatterInto(Scope& s, ir::Value* x);

// random_reductions.cc
void AddReduce(Scope& s);
void AddReduceWindow(Scope& s);
void AddSelectAndScatter(Scope& s);
void AddSort(Scope& s);

// random_layers.cc
void AddLayer(Scope& s);
// A product with a large result, which is folded again as attention's is.
void AddScores(Scope& s);

// random_contractions.cc
void AddConvolution(Scope& s);
void AddDot(Scope& s);

// An associative and commutative op for folding up to `count` elements of `input`.
struct Combiner {
  ir::Value* input;  // The value asked about, or a stand-in on which the fold is exact.
  ir::Value* identity;
  ir::Block region;
  double bound;  // Of the result.
};
Combiner AnyCombiner(Scope& s, ir::Value* input, int64_t count);

struct Window {
  Dims sizes;
  Dims strides;
  Dims padding;
  Dims base_dilations;
  Dims window_dilations;
  Dims result;
};
Window AnyWindow(Scope& s, const Dims& input, bool dilates);

}  // namespace tilerun::test
