#include "targets/cpu/library/lane_solvers.h"

#include <algorithm>
#include <limits>

#include "base/scratch.h"
#include "targets/cpu/library/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/library/lane_solvers.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "targets/cpu/library/lane_algorithms-inl.h"
#include "targets/cpu/library/transpose-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tilerun::library::HWY_NAMESPACE {
namespace {

// Lanes past the last problem repeat it.
template <typename T>
void Interleave(const T* from, int64_t count, int64_t elements, T* to) {
  int64_t starts[kLanes<T>];
  for (int64_t lane = 0; lane < kLanes<T>; ++lane)
    starts[lane] = std::min(lane, count - 1) * elements;
  int64_t i = 0;
  for (; i + kSide<T> <= elements; i += kSide<T>) {
    TransposeSquares(hn::ScalableTag<T>(), from + i, starts, to + i * kLanes<T>,
                     Multiples{kLanes<T>});
  }
  for (; i < elements; ++i) {
    for (int64_t lane = 0; lane < kLanes<T>; ++lane)
      to[i * kLanes<T> + lane] = from[starts[lane] + i];
  }
}

template <typename T, typename Out>
void Separate(const T* from, int64_t count, int64_t elements, Out* to) {
  int64_t i = 0;
  if constexpr (std::is_same_v<T, Out>) {
    for (; count % kSide<T> == 0 && i + kSide<T> <= elements; i += kSide<T>) {
      for (int64_t lane = 0; lane < count; lane += kSide<T>) {
        TransposeSquares(hn::CappedTag<T, kSide<T>>(), from + i * kLanes<T> + lane,
                         Multiples{kLanes<T>}, to + lane * elements + i, Multiples{elements});
      }
    }
  }
  for (; i < elements; ++i) {
    for (int64_t lane = 0; lane < count; ++lane)
      to[lane * elements + i] = static_cast<Out>(from[i * kLanes<T> + lane]);
  }
}

template <typename T, hn::Mask<hn::ScalableTag<T>> (*kAlgorithm)(const InLanes<T>&)>
uint32_t Solve(const ProblemsInLanes& problems) {
  const MatrixProblem& first = problems.first;
  int64_t total = int64_t{first.k()} * first.k() + first.size();
  for (int i = 0; i < 4; ++i) total += problems.operand_elements[i] + problems.result_elements[i];
  const Scratch<T> memory(total * kLanes<T>);
  T* next = memory.data();
  const auto take = [&](int64_t elements) {
    return std::exchange(next, next + elements * kLanes<T>);
  };
  InLanes<T> lanes = {first};
  for (int i = 0; i < 4; ++i) {
    lanes.operands[i] = take(problems.operand_elements[i]);
    lanes.results[i] = take(problems.result_elements[i]);
    Interleave(first.operand<T>(i), problems.count, problems.operand_elements[i],
               lanes.operands[i]);
  }
  lanes.work = next;
  uint8_t bits[8] = {};
  hn::StoreMaskBits(hn::ScalableTag<T>(), kAlgorithm(lanes), bits);
  for (int i = 0; i < 4; ++i) {
    if (problems.result_is_s32[i]) {
      Separate(lanes.results[i], problems.count, problems.result_elements[i],
               first.result<int32_t>(i));
    } else {
      Separate(lanes.results[i], problems.count, problems.result_elements[i], first.result<T>(i));
    }
  }
  return bits[0] | bits[1] << 8;
}

template <typename T>
LaneSolver SolverOf(LaneForm form) {
  using Math = LaneAlgorithms<T>;
  switch (form) {
    case LaneForm::kCholesky:
      return {kLanes<T>, Solve<T, Math::Cholesky>};
    case LaneForm::kTriangularSolve:
      return {kLanes<T>, Solve<T, Math::TriangularSolve>};
    case LaneForm::kLu:
      return {kLanes<T>, Solve<T, Math::Lu>};
    case LaneForm::kQr:
      return {kLanes<T>, Solve<T, Math::Qr>};
    case LaneForm::kHouseholderProduct:
      return {kLanes<T>, Solve<T, Math::HouseholderProduct>};
    case LaneForm::kEigh:
      return {kLanes<T>, Solve<T, Math::Eigh>};
    default:
      return {kLanes<T>, Solve<T, Math::Svd>};
  }
}

}  // namespace

LaneSolver LaneSolverFor(LaneForm form, ElementType type) {
  return type == ElementType::kF32 ? SolverOf<float>(form) : SolverOf<double>(form);
}

}  // namespace tilerun::library::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tilerun::library {

HWY_EXPORT(LaneSolverFor);

LaneSolver BestLaneSolver(LaneForm form, ElementType type) {
  return HWY_DYNAMIC_DISPATCH(LaneSolverFor)(form, type);
}

}  // namespace tilerun::library
#endif
