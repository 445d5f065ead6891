#include "targets/cpu/codegen/lane_index.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "targets/cpu/codegen/scalar_lanes.h"

namespace tilerun::codegen {
namespace {

using llvm::IRBuilderBase;
using llvm::Value;

Value* Like(const Value* like, int64_t value) {
  return llvm::ConstantInt::getSigned(like->getType(), value);
}

// Either of the first two may be null, for 0.
Value* AddProduct(IRBuilderBase& b, Value* sum, Value* term, int64_t scale) {
  if (term == nullptr) return sum;
  if (scale != 1) term = b.CreateMul(term, Like(term, scale));
  return sum == nullptr ? term : b.CreateAdd(sum, term);
}

// Tightens the range of an index that is known at compile time.
LaneIndex WithExactRange(LaneIndex index) {
  if (index.base == nullptr && index.varying == nullptr) {
    const auto [low, high] = std::ranges::minmax(index.offsets);
    index.range = {low, high};
  }
  return index;
}

}  // namespace

LaneIndex LaneIndex::Constant(Layout layout, int64_t value) {
  const int lanes = LaneCount(layout);
  return {
      .layout = std::move(layout), .offsets = std::vector(lanes, value), .range = {value, value}};
}

LaneIndex LaneIndex::Computed(Layout layout, Value* value, loops::Range range) {
  LaneIndex index = Constant(std::move(layout), 0);
  (LaneCount(value) == 1 ? index.base : index.varying) = value;
  index.base_multiple = index.base != nullptr ? 1 : 0;
  index.range = range;
  return index;
}

void LaneIndex::AddScaled(IRBuilderBase& b, const LaneIndex& other, int64_t scale) {
  base = AddProduct(b, base, other.base, scale);
  base_multiple = std::gcd(base_multiple, other.base_multiple * scale);
  const std::vector<int> lanes = LaneMap(other.layout, layout);
  for (size_t i = 0; i < lanes.size(); ++i) offsets[i] += scale * other.offsets[lanes[i]];
  if (other.varying != nullptr) {
    varying = AddProduct(b, varying, Shuffle(b, other.varying, lanes), scale);
  }
  range.AddScaled(other.range, scale);
}

Value* LaneIndex::ToValue(IRBuilderBase& b, int bits) const {
  llvm::SmallVector<llvm::Constant*, 16> constants;
  for (const int64_t offset : offsets) {
    constants.push_back(b.getInt(llvm::APInt(64, offset).trunc(bits)));
  }
  Value* sum = constants.size() == 1 ? constants[0] : llvm::ConstantVector::get(constants);
  if (base != nullptr) {
    sum = b.CreateAdd(Spread(b, b.CreateTrunc(base, b.getIntNTy(bits)), {}, layout), sum);
  }
  return varying == nullptr ? sum : b.CreateAdd(b.CreateTrunc(varying, sum->getType()), sum);
}

Value* LaneIndex::ToOffsets(IRBuilderBase& b) const {
  return ToValue(b, llvm::isInt<32>(range.high) ? 32 : 64);
}

LaneIndex LaneIndex::Quotient(IRBuilderBase& b, int64_t divisor) const {
  const loops::Range divided = {FloorDiv(range.low, divisor), FloorDiv(range.high, divisor)};
  if (varying != nullptr || base_multiple % divisor != 0) {
    Value* value = ToValue(b, 64);
    return Computed(layout, b.CreateUDiv(value, Like(value, divisor)), divided);
  }
  LaneIndex result = *this;
  if (base != nullptr) result.base = b.CreateExactSDiv(base, Like(base, divisor));
  result.base_multiple /= divisor;
  for (int64_t& offset : result.offsets) offset = FloorDiv(offset, divisor);
  result.range = divided;
  return result;
}

LaneIndex LaneIndex::Remainder(IRBuilderBase& b, int64_t divisor) const {
  if (varying != nullptr || base_multiple % divisor != 0) {
    Value* value = ToValue(b, 64);
    return Computed(layout, b.CreateURem(value, Like(value, divisor)), {0, divisor - 1});
  }
  LaneIndex result = {.layout = layout, .offsets = offsets};
  for (int64_t& offset : result.offsets) offset -= FloorDiv(offset, divisor) * divisor;
  return WithExactRange(std::move(result));
}

LaneIndex LaneIndex::Clamp(IRBuilderBase& b, int64_t limit) const {
  const auto clamp = [&](int64_t value) { return std::clamp<int64_t>(value, 0, limit); };
  if (range.Within(limit)) return *this;
  if (clamp(range.low) == clamp(range.high)) return Constant(layout, clamp(range.low));
  if (base == nullptr && varying == nullptr) {
    LaneIndex result = *this;
    std::ranges::transform(offsets, result.offsets.begin(), clamp);
    return WithExactRange(std::move(result));
  }
  Value* value = ToValue(b, 64);
  if (range.low < 0) value = b.CreateBinaryIntrinsic(llvm::Intrinsic::smax, value, Like(value, 0));
  if (range.high > limit) {
    value = b.CreateBinaryIntrinsic(llvm::Intrinsic::smin, value, Like(value, limit));
  }
  return Computed(layout, value, {clamp(range.low), clamp(range.high)});
}

Value* LaneIndex::InRange(IRBuilderBase& b, int64_t limit) const {
  if (range.Within(limit) || range.Outside(limit)) {
    return Spread(b, b.getInt1(range.Within(limit)), {}, layout);
  }
  const bool narrow = llvm::isInt<32>(range.low) && llvm::isInt<32>(std::max(range.high, limit));
  Value* value = ToValue(b, narrow && offsets.size() > 1 ? 32 : 64);
  return b.CreateICmpULE(value, Like(value, limit));
}

Value* LaneIndex::Load(IRBuilderBase& b, llvm::Type* element, Value* buffer) const {
  if (varying != nullptr) {
    const ScalarLanes each(b, ToOffsets(b));
    Value* lanes = llvm::PoisonValue::get(WithLanes(element, LaneCount(layout)));
    for (int lane = 0; lane < LaneCount(layout); ++lane) {
      Value* place = b.CreateGEP(element, buffer, b.CreateZExt(each.At(b, lane), b.getInt64Ty()));
      lanes = b.CreateInsertElement(
          lanes, b.CreateAlignedLoad(element, place, AlignmentOf(element)), lane);
    }
    return lanes;
  }
  return LoadLanes(b, element, base ? b.CreateGEP(element, buffer, base) : buffer, offsets);
}

// Loading the other part too makes whole vectors, which the two parts then share.
Value* LaneIndex::LoadPart(IRBuilderBase& b, llvm::Type* element, Value* buffer,
                           bool is_second) const {
  if (varying != nullptr || offsets.size() == 1) return Load(b, element, buffer);
  std::vector<int64_t> both;
  std::vector<int> lanes;
  for (const int64_t offset : offsets) {
    lanes.push_back(static_cast<int>(both.size()) + (is_second ? 1 : 0));
    both.push_back(is_second ? offset - 1 : offset);
    both.push_back(both.back() + 1);
  }
  return Shuffle(b, LoadLanes(b, element, base ? b.CreateGEP(element, buffer, base) : buffer, both),
                 lanes);
}

void LaneIndex::Store(IRBuilderBase& b, std::span<Value* const> parts, Value* buffer,
                      Value* condition) const {
  llvm::Type* element = parts[0]->getType()->getScalarType();
  if (const auto* known = llvm::dyn_cast_or_null<llvm::Constant>(condition)) {
    if (known->isAllOnesValue()) condition = nullptr;
  }
  if (varying != nullptr) {
    for (size_t i = 0; i < parts.size(); ++i) {
      Value* first = i == 0 ? buffer : b.CreateConstGEP1_64(element, buffer, i);
      b.CreateMaskedScatter(parts[i], b.CreateGEP(element, first, ToValue(b, 64)),
                            AlignmentOf(element), condition);
    }
    return;
  }
  Value* values = Concatenate(b, parts);
  Value* first = base ? b.CreateGEP(element, buffer, base) : buffer;
  std::vector<int64_t> all;
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    for (const int64_t offset : offsets) all.push_back(offset + i);
  }
  if (condition != nullptr) {
    values = b.CreateSelect(Concatenate(b, std::vector(parts.size(), condition)), values,
                            LoadLanes(b, element, first, all));
  }
  StoreLanes(b, values, first, all);
}

}  // namespace tilerun::codegen
