#include "targets/cpu/codegen/lanes.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace tilerun::codegen {
namespace {

using llvm::IRBuilderBase;
using llvm::Value;

constexpr int kAnyLane = -1;

std::vector<int> FirstLanes(int count) {
  std::vector<int> lanes(count);
  std::iota(lanes.begin(), lanes.end(), 0);
  return lanes;
}

// What LLVM cannot do to whole vectors it does to each element, which for these is too dear.
bool IsNarrow(const llvm::Type* type) {
  return type->getScalarSizeInBits() == 8 || type->getScalarSizeInBits() == 16;
}

// How many of `count` neighbours to load at a time. LLVM would put an odd number of narrow elements
// together one by one, so those are read in vectors of which the last two overlap.
int LoadedAtOnce(const llvm::Type* element, int count) {
  const int bytes = static_cast<int>(element->getScalarSizeInBits() / 8);
  if (!IsNarrow(element) || count * bytes < 8 || count * bytes % 8 == 0) return count;
  return std::min(static_cast<int>(std::bit_floor<unsigned>(count)), 32 / bytes);
}

}  // namespace

Value* Resize(IRBuilderBase& b, Value* value, int count) {
  std::vector<int> lanes = FirstLanes(LaneCount(value));
  lanes.resize(count, kAnyLane);
  return Shuffle(b, value, lanes);
}

Value* Concatenate(IRBuilderBase& b, std::span<Value* const> pieces) {
  if (pieces.size() == 1) return pieces[0];
  if (std::ranges::all_of(pieces, [](const Value* piece) { return LaneCount(piece) == 1; })) {
    Value* all =
        llvm::PoisonValue::get(WithLanes(pieces[0]->getType(), static_cast<int>(pieces.size())));
    for (size_t i = 0; i < pieces.size(); ++i) all = b.CreateInsertElement(all, pieces[i], i);
    return all;
  }
  const size_t half = std::bit_ceil(pieces.size()) / 2;
  Value* first = Concatenate(b, pieces.first(half));
  Value* second = Concatenate(b, pieces.subspan(half));
  const int width = std::max(LaneCount(first), LaneCount(second));
  std::vector<int> lanes = FirstLanes(LaneCount(first));
  for (int lane = 0; lane < LaneCount(second); ++lane) lanes.push_back(width + lane);
  Value* low = Resize(b, first, width);
  return b.CreateShuffleVector(low, Resize(b, second, width), lanes);
}

int LaneCount(const Layout& layout) {
  int lanes = 1;
  for (const LaneAxis& axis : layout) lanes *= axis.size;
  return lanes;
}

int LaneCount(const Value* value) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(value->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Type* WithLanes(llvm::Type* element, int lanes) {
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

std::vector<int> Positions(const Layout& layout, loops::VariableId variable) {
  std::vector<int> positions(LaneCount(layout));
  int stride = LaneCount(layout);
  for (const LaneAxis& axis : layout) {
    stride /= axis.size;
    if (axis.variable != variable) continue;
    for (int lane = 0; lane < std::ssize(positions); ++lane) {
      positions[lane] = lane / stride % axis.size;
    }
  }
  return positions;
}

std::vector<int> LaneMap(const Layout& from, const Layout& to) {
  std::vector<int> lanes(LaneCount(to));
  for (const LaneAxis& axis : from) {
    const std::vector<int> positions = Positions(to, axis.variable);
    for (size_t i = 0; i < lanes.size(); ++i) lanes[i] = lanes[i] * axis.size + positions[i];
  }
  return lanes;
}

Value* Shuffle(IRBuilderBase& b, Value* value, std::span<const int> lanes) {
  if (std::ranges::equal(lanes, FirstLanes(LaneCount(value)))) return value;
  if (LaneCount(value) == 1) return b.CreateVectorSplat(lanes.size(), value);
  if (lanes.size() == 1) return b.CreateExtractElement(value, lanes[0]);
  // LLVM takes a vector apart for a shuffle that both moves lanes and drops some.
  if (const auto count = static_cast<int>(lanes.size());
      IsNarrow(value->getType()) && count < LaneCount(value) &&
      !std::ranges::equal(lanes, FirstLanes(count))) {
    std::vector<int> all(lanes.begin(), lanes.end());
    all.resize(LaneCount(value), kAnyLane);
    return Resize(b, b.CreateShuffleVector(value, all), count);
  }
  return b.CreateShuffleVector(value, llvm::ArrayRef(lanes.data(), lanes.size()));
}

Value* Spread(IRBuilderBase& b, Value* value, const Layout& from, const Layout& to) {
  return from == to ? value : Shuffle(b, value, LaneMap(from, to));
}

Value* TakeLanes(IRBuilderBase& b, Value* value, const Layout& layout, loops::VariableId variable,
                 int first, int count) {
  const std::vector<int> positions = Positions(layout, variable);
  std::vector<int> lanes;
  for (int lane = 0; lane < std::ssize(positions); ++lane) {
    if (positions[lane] >= first && positions[lane] < first + count) lanes.push_back(lane);
  }
  return Shuffle(b, value, lanes);
}

Value* LoadLanes(IRBuilderBase& b, llvm::Type* element, Value* base,
                 std::span<const int64_t> offsets) {
  std::vector<int> by_offset = FirstLanes(static_cast<int>(offsets.size()));
  std::ranges::stable_sort(by_offset, {}, [&](int lane) { return offsets[lane]; });

  std::vector<Value*> pieces;
  std::vector<int> lanes(offsets.size());
  int loaded = 0;
  for (size_t i = 0; i < offsets.size();) {
    const int64_t first = offsets[by_offset[i]];
    size_t end = i + 1;
    while (end < offsets.size() &&
           offsets[by_offset[end]] - offsets[by_offset[end - 1]] <= loops::kMaxLoadGap) {
      ++end;
    }
    const int count = static_cast<int>(offsets[by_offset[end - 1]] - first + 1);
    const int at_once = LoadedAtOnce(element, count);
    for (int done = 0; done < count; done += at_once, loaded += at_once) {
      const int64_t start = first + std::min(done, count - at_once);
      for (; i < end && offsets[by_offset[i]] < start + at_once; ++i)
        lanes[by_offset[i]] = loaded + static_cast<int>(offsets[by_offset[i]] - start);
      pieces.push_back(b.CreateAlignedLoad(WithLanes(element, at_once),
                                           b.CreateConstGEP1_64(element, base, start),
                                           AlignmentOf(element)));
    }
  }
  return Shuffle(b, Concatenate(b, pieces), lanes);
}

void StoreLanes(IRBuilderBase& b, Value* value, Value* base, std::span<const int64_t> offsets) {
  llvm::Type* element = value->getType()->getScalarType();
  std::vector<int> by_offset = FirstLanes(static_cast<int>(offsets.size()));
  std::ranges::sort(by_offset, {}, [&](int lane) { return offsets[lane]; });
  for (std::span<const int> rest = by_offset; !rest.empty();) {
    size_t count = 1;
    while (count < rest.size() && offsets[rest[count]] == offsets[rest[count - 1]] + 1) ++count;
    Value* run = Shuffle(b, value, rest.first(count));
    b.CreateAlignedStore(run, b.CreateConstGEP1_64(element, base, offsets[rest[0]]),
                         AlignmentOf(element));
    rest = rest.subspan(count);
  }
}

}  // namespace tilerun::codegen
