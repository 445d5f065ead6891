// Moving data between the lanes of vectors, and between lanes and memory. A value of one lane is a
// scalar, never a vector of one.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "compiler/loops/kernel.h"

namespace tilerun::codegen {

// The lanes of a value, as a row-major array with one axis for each variable in lanes that it
// depends on.
struct LaneAxis {
  loops::VariableId variable;
  int size;

  bool operator==(const LaneAxis&) const = default;
};
using Layout = absl::InlinedVector<LaneAxis, 3>;

int LaneCount(const Layout& layout);
int LaneCount(const llvm::Value* value);
llvm::Type* WithLanes(llvm::Type* element, int lanes);

// For each lane of `layout`, its position along the variable's axis, or 0 if there is none.
std::vector<int> Positions(const Layout& layout, loops::VariableId variable);

// For each lane of `to`, the lane of `from` at the same positions.
std::vector<int> LaneMap(const Layout& from, const Layout& to);

llvm::Value* Shuffle(llvm::IRBuilderBase& b, llvm::Value* value, std::span<const int> lanes);

// The lanes of all the pieces, one piece after another.
llvm::Value* Concatenate(llvm::IRBuilderBase& b, std::span<llvm::Value* const> pieces);

// The first `count` lanes. Those that `value` lacks are undefined.
llvm::Value* Resize(llvm::IRBuilderBase& b, llvm::Value* value, int count);

// Repeats `value` along the axes that it lacks.
llvm::Value* Spread(llvm::IRBuilderBase& b, llvm::Value* value, const Layout& from,
                    const Layout& to);

// Keeps the positions [first, first + count) of one axis.
llvm::Value* TakeLanes(llvm::IRBuilderBase& b, llvm::Value* value, const Layout& layout,
                       loops::VariableId variable, int first, int count);

// Lane i is the element at base[offsets[i]]. Nothing outside the span of `offsets` is touched.
llvm::Value* LoadLanes(llvm::IRBuilderBase& b, llvm::Type* element, llvm::Value* base,
                       std::span<const int64_t> offsets);

// The offsets must differ.
void StoreLanes(llvm::IRBuilderBase& b, llvm::Value* value, llvm::Value* base,
                std::span<const int64_t> offsets);

inline llvm::Align AlignmentOf(const llvm::Type* type) {
  return llvm::Align(type->getScalarSizeInBits() / 8);
}

}  // namespace tilerun::codegen
