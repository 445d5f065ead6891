// The passes that suit any target, each in the file of its name. Each takes verified IR and leaves
// verified IR with the same meaning, perhaps with dead ops.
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

// Local rewrites that save work: chains of reshapes or slices, arithmetic with 1, work on broadcast
// values.
void Simplify(ir::Block& main);

// Computes small values that depend on no argument.
void FoldConstants(ir::Block& main);

// Stops the work for carries and results of cases that nothing needs in the end. Run
// SimplifyControlFlow after it, which drops the carries.
void RemoveDeadCarries(ir::Block& main);

// Leaves a while only the carries that change, moves constants into the regions that use them, and
// inlines a case whose branch is known.
void SimplifyControlFlow(ir::Block& main);

// Makes a select between two versions of an array, which differ by updates of small parts, touch
// only those parts. So does a select that changes one slice of a carry. Run Simplify and
// SimplifyControlFlow first.
void GuardUpdates(ir::Block& main);

// Where indices are known to step evenly, makes a gather a slice. A scatter then updates one
// window, or is elementwise if that is most of the array. Run SimplifyControlFlow first.
void SliceKnownIndices(ir::Block& main);

// Turns cumulative windows into scans, which take linear time.
void FindScans(ir::Block& main);

// Turns select_and_scatter into ops that can be fused.
void ExpandSelectAndScatter(ir::Block& main);

// Makes reductions, windows, scans and scatters of floats narrower than f32 work in f32, and round
// once, in a convert. A scatter that adds many f32 updates to each element works in f64.
void WidenSums(ir::Block& main);

// For `fast_math`: rewrites that round differently, or that lose NaNs, infinities or signs of zero.
void RelaxArithmetic(ir::Block& main);

// Keeps one of the ops that compute the same thing.
void MergeDuplicates(ir::Block& main);

// Moves work that is the same on every trip out of loops. Run SimplifyControlFlow first.
void HoistInvariants(ir::Block& main);

// The same. It also keeps so many bytes of values that outgrow their sources but are dear to make.
void HoistCostlyInvariants(ir::Block& main, int64_t bytes_per_loop);

// Where one scalar selects between large carries and their next values, has a case skip the work
// for those that stay. Run MergeDuplicates and HoistInvariants first.
void BranchOnSelects(ir::Block& main);

// Sets trip_count on each while that counts from one constant to another.
void CountTrips(ir::Block& main);

// Where a loop only adds up the results of an all-reduce, as it does accumulated gradients, has it
// add up the operands, and reduces their total. Run it before CombineCollectives.
void ReduceAfterLoops(ir::Block& main);

// Removes collectives whose groups have one member, and merges those that are alike and independent
// up to `collectives.combine_bytes`, as far as that leaves the peak of memory. A barrier keeps two
// apart.
void CombineCollectives(ir::Block& main, const config::Options& options);

// Plans know no barriers, so run this last.
void RemoveBarriers(ir::Block& main);

}  // namespace tilerun::passes
