// The passes, each in the file of its name or subject, in the order in which compiler/pipeline.cc
// first runs them. Each takes verified IR and leaves verified IR with the same meaning, perhaps
// with dead ops.
#pragma once

#include "compiler/ir/ir.h"

namespace tilerun::config {
class Options;
}

namespace tilerun::passes {

// Rewrites each sort whose comparator orders f(a) and f(b) lexicographically, for some elementwise
// f, as JAX's comparators do. Elementwise ops compute f once for each element, as unsigned integers
// of at least 8 bits, and a sort with no region ascends by these, its first `key_count` operands.
// Run it before the passes that rewrite comparisons or element types.
void ExtractSortKeys(ir::Block& main);

// Gives dot_general, convolution, cholesky and triangular_solve one element type for the operands
// and the result. Narrow floats are summed in f32, and narrow integers in floats if that is exact
// and faster.
void UnifyContractionTypes(ir::Block& main);

// Makes argmax and argmin two plain reductions: the extremum, and the least index that has it.
// JAX's own combiner is slower, and finds the first NaN only if elements are combined in order.
void ExpandArgExtrema(ir::Block& main);

// Local rewrites that save work: chains of reshapes or slices, arithmetic with 1, work on broadcast
// values.
void Simplify(ir::Block& main);

// Computes small values that depend on no argument.
void FoldConstants(ir::Block& main);

// Leaves a while only the carries that change, moves constants into the regions that use them, and
// inlines a case whose branch is known.
void SimplifyControlFlow(ir::Block& main);

// Turns cumulative windows into scans, which take linear time.
void FindScans(ir::Block& main);

// Turns select_and_scatter into ops that can be fused.
void ExpandSelectAndScatter(ir::Block& main);

// Makes reductions, windows, scans and scatters of floats narrower than f32 work in f32, and round
// once, in a convert. A scatter that adds many f32 updates to each element works in f64.
void WidenSums(ir::Block& main);

// For `fast_math`: rewrites that round differently, or that lose NaNs, infinities or signs of zero.
void RelaxArithmetic(ir::Block& main);

// Rewrites arithmetic and functions on complex numbers as arithmetic on their parts, which can be
// fused.
void ExpandComplex(ir::Block& main);

// Turns a scatter that adds one value to each row of a constant, as the gradient of picking labels
// does, into elementwise ops, which need no array of their own.
void ExpandRowScatters(ir::Block& main);

// Keeps one of the ops that compute the same thing.
void MergeDuplicates(ir::Block& main);

// Moves work that is the same on every trip out of loops. Run SimplifyControlFlow first.
void HoistInvariants(ir::Block& main);

// Sets trip_count on each while that counts from one constant to another.
void CountTrips(ir::Block& main);

// Removes collectives whose groups have one member, and merges those that are alike and independent
// up to `collectives.combine_bytes`. Run it before NarrowBarriers, so that a barrier keeps two
// apart.
void CombineCollectives(ir::Block& main, const config::Options& options);

// Lays out, before a loop, the weights that it multiplies a few rows by, as the library's product
// would on every trip. Run HoistInvariants and CountTrips first, and no Simplify after.
void PackLoopWeights(ir::Block& main);

// Makes an fma of a sum and a product that nothing else uses, unless the other term may be a
// product too: equal products must cancel. This alone decides what is fused, so later passes may
// copy an op without changing its value. Run MergeDuplicates and HoistInvariants first.
void FuseMultiplyAdds(ir::Block& main);

// Leaves a barrier, of its own, only to each value that Fuse could otherwise compute in its users.
// The passes above must have run.
void NarrowBarriers(ir::Block& main);

// Makes a generated dot with a long sum a multiply and a reduce, which SplitReductions can split.
void ExpandLongDots(ir::Block& main);

// Makes a large reduction two: partial results, which threads can share and which keep sums
// accurate, and their total.
void SplitReductions(ir::Block& main);

// Writes the parts of a long concatenate one by one, since a fused one selects among all of them.
void SplitConcatenations(ir::Block& main);

// Has a library's matrix product write its result transposed, if that is all anyone wants of it.
void FoldTransposes(ir::Block& main);

// Orders ops so that whatever reads an array runs before the op that could update it in place.
void Schedule(ir::Block& main);

// Puts every op that generated code will run into a fusion. Run Schedule first.
void Fuse(ir::Block& main);

// Where fusions outside loops differ only in float constants, as the steps of an unrolled loop may,
// makes those operands, so that one kernel is compiled for them all.
void ShareKernels(ir::Block& main);

// Runs two trips at a time of a loop that would copy a large carry on each, as a stencil's does, so
// that two arrays take turns instead. Run Fuse first.
void AlternateCarries(ir::Block& main);

// Joins fusions that work on the same rows of large arrays, as those of a softmax do, so that they
// take turns on blocks of rows while these are in the cache. Run Schedule again after it.
void FuseRows(ir::Block& main);

// Plans know no barriers, so run this last.
void RemoveBarriers(ir::Block& main);

}  // namespace tilerun::passes
