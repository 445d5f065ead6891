// The CPU's own passes, each in the file of its name, in the order in which targets/cpu/pipeline.cc
// runs them. They keep the promises of compiler/passes/passes.h.
#pragma once

#include "compiler/ir/ir.h"
#include "targets/cpu/machine.h"

namespace tilerun::cpu {

// Gives dot_general, convolution, cholesky and triangular_solve one element type for the operands
// and the result. Narrow floats are summed in f32. Integers are summed in a type that the
// library has, if that is exact and the product is large.
void UnifyContractionTypes(ir::Block& main);

// Makes argmax and argmin two plain reductions: the extremum, and the least index that has it.
// JAX's own combiner is slower, and finds the first NaN only if elements are combined in order.
void ExpandArgExtrema(ir::Block& main);

// Where the members of a loop's batch never meet, as under `vmap`, has threads run the whole loop
// on blocks of them: see batches/batch.h. A run does not count the trips of such a loop. Run
// SimplifyControlFlow and CountTrips first, and GuardUpdates after.
void SplitBatches(ir::Block& main, const CpuMachine& machine);

// Where updates far outnumber the elements that they add to, as in a histogram, has runs of them go
// to copies of their own, which threads can share, and then reduces those.
void SplitScatters(ir::Block& main);

// Cuts a long scan into blocks, which threads can share. Each starts from a scan of their totals,
// so this alone makes scans that have an init for each line.
void SplitScans(ir::Block& main);

// Rewrites arithmetic and functions on complex numbers as arithmetic on their parts. Kernels
// themselves move complex numbers, and sum them and their products.
void ExpandComplex(ir::Block& main);

// Turns a scatter that adds one value to each row of a constant, as the gradient of picking labels
// does, into elementwise ops, which need no array of their own.
void ExpandRowScatters(ir::Block& main);

// In a loop, makes an update at a computed place of a tiny array a select over all of it, so that
// the array stays in registers.
void SelectTinyUpdates(ir::Block& main, const CpuMachine& machine);

// Where a loop works on a batch of tiny arrays, transposes them so that the batch is their last
// dimension. Each member then has a lane, and no op shuffles. Run CountTrips first.
void PutBatchesLast(ir::Block& main, const CpuMachine& machine);

// Where a loop gathers or scatters single elements at places that never change, turns the several
// indices of each place into one offset before the loop. Run HoistInvariants first.
void FlattenLoopIndices(ir::Block& main);

// Lays out, before a loop, the weights that it multiplies a few rows by, as the library's product
// would on every trip. A small matrix is transposed if that spares generated code its shuffles. Run
// HoistInvariants and CountTrips first, and no Simplify after.
void PackLoopWeights(ir::Block& main, const CpuMachine& machine);

// Makes an fma of a sum and a product that nothing else uses, unless the other term may be a
// product too: equal products must cancel. A product with zero is exact, and always fused. This
// alone decides what is fused, so later passes may copy an op without changing its value. Run
// MergeDuplicates and HoistInvariants first.
void FuseMultiplyAdds(ir::Block& main);

// Leaves a barrier, of its own, only to each value that Fuse could otherwise compute in its users.
// The passes above must have run.
void NarrowBarriers(ir::Block& main);

// Never holds the scores of attention, or another product's result that is much larger than its
// operands and is folded again: see blocks/sweep.h. No pass after it may merge or hoist ops.
void BlockScores(ir::Block& main, const CpuMachine& machine);

// Has a grouped convolution take turns with its neighbours, on bands of an image that stay in the
// cache. Likewise.
void BandConvolutions(ir::Block& main, const CpuMachine& machine);

// Has the library read a large matrix as it is stored, if a product would otherwise widen, scale or
// slice it whole, or pack it for a few rows.
void StreamWeights(ir::Block& main, const CpuMachine& machine);

// Has a product make a large operand a block at a time, if pointwise ops make it from much less, as
// from quantised weights in any form that StreamWeights does not know.
void BlockOperands(ir::Block& main, const CpuMachine& machine);

// Gives the program its arguments and results as base/packing.h stores them, which makes this the
// one pass that changes a signature. An array stays packed on its way into loops and branches and
// through updates of whole rows, so that only what is read is unpacked. The products of
// StreamWeights get the bytes themselves.
void PackEdges(ir::Block& main);
bool HasPackedEdge(const ir::Block& main);

// Makes a generated dot with a long sum a multiply and a reduce, which SplitReductions can split.
void ExpandLongDots(ir::Block& main);

// Makes a large reduction two: partial results, which threads can share and which keep sums
// accurate, and their total.
void SplitReductions(ir::Block& main);

// Writes the parts of a long concatenate one by one, since a fused one selects among all of them.
void SplitConcatenations(ir::Block& main);

// Has a library's matrix product write its result transposed, if that is all anyone wants of it.
void FoldTransposes(ir::Block& main);

// Has a library's product read its operands where they lie and as narrow as they are, in place of a
// slice, a transpose or a convert that would copy them: see products/fused_product.h.
void FuseOperands(ir::Block& main);

// Fusing moves an op to its user, which keeps its operands alive until then. This puts a barrier
// after each op where that would undo the passes of compiler/memory/order.h.
void PinValues(ir::Block& main);

// Puts every op that generated code will run into a fusion. Run OrderReadsBeforeUpdates first.
void Fuse(ir::Block& main, const CpuMachine& machine);

// Where fusions outside loops differ only in float constants, as the steps of an unrolled loop may,
// makes those operands, so that one kernel is compiled for them all.
void ShareKernels(ir::Block& main);

// Runs two trips at a time of a loop that would copy a large carry on each, as a stencil's does, so
// that two arrays take turns instead. Run Fuse first.
void AlternateCarries(ir::Block& main);

// Joins fusions that work on the same rows of large arrays, as those of a softmax do, so that they
// take turns on blocks of rows while these are in the cache. Run OrderReadsBeforeUpdates again
// after it.
void FuseRows(ir::Block& main, const CpuMachine& machine);

// Has a product hand large sums, a block at a time, to the only fusion that reads them.
void FuseEpilogues(ir::Block& main, const CpuMachine& machine);

}  // namespace tilerun::cpu
