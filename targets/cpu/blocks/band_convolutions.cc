// A grouped convolution does so little with each element that memory sets its speed. So it takes
// turns with the layers before and after it, on bands of an image's lines that stay in the cache.
#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "compiler/ir/constants.h"
#include "compiler/ir/control_flow.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/threshold.h"
#include "compiler/ir/uses.h"
#include "targets/cpu/blocks/block_loop.h"
#include "targets/cpu/engines.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using enum ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;
using ir::Values;

// Each band packs the filters again, which fewer pixels would not pay for.
constexpr ir::Threshold<int64_t> kLeastPixels(96);

// Whether it slides over images of [batch, height, width, channels].
bool IsOverImages(const Op& op) {
  const Dims spatial = {1, 2};
  return op.opcode == Opcode::kConvolution && IsLibraryCall(op) &&
         op.shape().type == ElementType::kF32 && op.Int(kInputBatchDimension) == 0 &&
         op.Int(kOutputBatchDimension) == 0 && op.Ints(kInputSpatialDimensions) == spatial &&
         op.Ints(kOutputSpatialDimensions) == spatial && op.Int(kBatchGroupCount) == 1 &&
         op.Ints(kLhsDilation)[0] == 1;
}

bool IsArithmetic(const Op& op) { return ir::IsElementwise(op.opcode) && IsGenerated(op); }

// The lines of its input that a convolution reads for so many of its own.
int64_t LinesFor(const Op& convolution, int64_t lines) {
  const int64_t taps =
      convolution.operand_shape(1).dims[convolution.Ints(kKernelSpatialDimensions)[0]];
  return (lines - 1) * convolution.Ints(kWindowStrides)[0] +
         (taps - 1) * convolution.Ints(kRhsDilation)[0] + 1;
}

// Convolutions, and the elementwise ops after each. Only the last one's result is used elsewhere.
struct Chain {
  std::vector<const Op*> convolutions;
  absl::flat_hash_set<const Op*> ops;
  const Op* last = nullptr;
};

class ChainFinder {
 public:
  explicit ChainFinder(const ir::Block& block) : uses_(block) {
    for (const auto& op : block.ops) {
      for (const Value* operand : op->operands) users_[operand].push_back(op.get());
    }
  }

  // The convolution, and the elementwise ops after it as far as they leave one value in use.
  Chain Layer(const Op& convolution) const {
    Chain layer = {{&convolution}, {&convolution}, &convolution};
    absl::flat_hash_set<const Op*> reached = {&convolution};
    std::map<int, const Op*> next;  // By id.
    int open_uses = 0;
    for (const Op* op = &convolution;; op = next.extract(next.begin()).mapped()) {
      if (op != &convolution && !IsArithmetic(*op)) return layer;
      for (const Value* x : op->operands) open_uses -= reached.contains(x->producer) ? 1 : 0;
      reached.insert(op);
      if (open_uses == 0) layer = {{&convolution}, reached, op};
      open_uses += uses_.Count(op->result());
      if (const auto found = users_.find(op->result()); found != users_.end()) {
        for (const Op* user : found->second) next[user->id] = user;
      }
      if (next.empty()) return layer;
    }
  }

  // The convolution whose images are a layer's only use, or null.
  const Op* After(const Chain& layer) const {
    const Op* user = uses_.SoleUser(layer.last->result());
    return user != nullptr && IsOverImages(*user) && user->operands[0] == layer.last->result()
               ? user
               : nullptr;
  }

 private:
  ir::Uses uses_;
  absl::flat_hash_map<const Value*, std::vector<const Op*>> users_;
};

// Some lines of one image. They may reach past its edges.
struct Band {
  Value* image;
  Value* first;
  int64_t lines;
  int64_t margin;  // At most so far.
};

class BandWriter {
 public:
  // `inside` gives the loop's own value for one from outside.
  BandWriter(const Chain& chain, absl::FunctionRef<Value*(Value*)> inside, Builder& b)
      : chain_(chain), inside_(inside), b_(b) {}

  Value* BandOf(Value* value, const Band& band) {
    if (const auto known = bands_.find({value, band.first}); known != bands_.end())
      return known->second;
    Value* const made = Write(value, band);
    return bands_[{value, band.first}] = made;
  }

 private:
  Value* Write(Value* value, const Band& band) {
    if (value->shape.rank() == 0) return inside_(value);
    const Dims dims = {1, band.lines, value->shape.dims[2], value->shape.dims[3]};
    const Op* op = value->producer;
    if (op != nullptr && op->opcode == Opcode::kBroadcastInDim &&
        std::ranges::all_of(op->Ints(kBroadcastDimensions), [](int64_t d) { return d >= 2; })) {
      return b_.Broadcast(inside_(op->operands[0]), dims, op->Ints(kBroadcastDimensions));
    }
    if (op != nullptr && op->opcode == Opcode::kNegate &&
        ir::ProducerIf(op->operands[0], Opcode::kBroadcastInDim)) {
      return b_.Unary(op->opcode, BandOf(op->operands[0], band));
    }
    if (!chain_.ops.contains(op)) return Read(inside_(value), band, dims);
    Op* copy = op->opcode == Opcode::kConvolution ? Convolve(*op, band) : nullptr;
    if (copy == nullptr) {
      Values operands;
      for (Value* operand : op->operands) operands.push_back(BandOf(operand, band));
      copy = b_.Clone(*op, operands);
    }
    copy->result()->shape.dims = dims;
    return copy->result();
  }

  Value* Read(Value* whole, const Band& band, const Dims& dims) {
    const Dims margins = {0, band.margin, 0, 0};
    Value* padded = b_.Pad(whole, b_.Splat(whole->shape.WithDims({}), 0), margins, margins);
    return b_.CreateOne(Opcode::kDynamicSlice,
                        {padded, band.image, Apply(b_, Opcode::kAdd, band.first, band.margin),
                         Number(b_, 0), Number(b_, 0)},
                        whole->shape.WithDims(dims), {{kSliceSizes, dims}});
  }

  Op* Convolve(const Op& op, const Band& band) {
    const int64_t stride = op.Ints(kWindowStrides)[0];
    const int64_t height = op.operand_shape(0).dims[1];
    Dims padding = op.Ints(kPadding);
    const int64_t overhang =
        std::max({padding[0], LinesFor(op, op.shape().dims[1]) - padding[0] - height, int64_t{0}});
    const Band wider = {
        band.image,
        Apply(b_, Opcode::kSubtract, Apply(b_, Opcode::kMultiply, band.first, stride), padding[0]),
        LinesFor(op, band.lines), band.margin * stride + overhang};
    Value* input = BandOf(op.operands[0], wider);
    if (overhang > 0 && chain_.ops.contains(op.operands[0]->producer)) {
      // Lines past the edges are padding, whatever the layer before made of them.
      const Shape numbers = input->shape.WithType(ElementType::kU32);
      Value* line = b_.Binary(Opcode::kAdd, b_.Iota(numbers, 1),
                              b_.Broadcast(b_.Convert(wider.first, numbers.type), numbers.dims));
      input = b_.Select(b_.Compare(ir::Direction::kLt, line, b_.IntegerSplat(numbers, height)),
                        input, b_.Splat(input->shape, 0));
    }
    Op* copy = b_.Clone(op, {input, inside_(op.operands[1])});
    padding[0] = padding[1] = 0;
    copy->attributes.Set(kPadding, padding);
    return copy;
  }

  const Chain& chain_;
  const absl::FunctionRef<Value*(Value*)> inside_;
  Builder& b_;
  absl::flat_hash_map<std::pair<const Value*, const Value*>, Value*>
      bands_;  // By value and first line.
};

// The divisor of the result's height that gives the tallest bands that fit the second-level cache.
// If those are too thin to pay, it gives the thinnest that do and nearly fit, or else 0.
int64_t LinesOfBands(const Chain& chain, const CpuMachine& machine) {
  const ir::Threshold<int64_t> room(machine.l2_bytes * 5 / 8);
  const Dims& dims = chain.last->shape().dims;
  int64_t thinnest = 0;
  for (int64_t lines = dims[1]; lines * dims[2] >= kLeastPixels; --lines) {
    int64_t bytes = 0;
    double made = 0;
    double needed = 0;
    for (int64_t own = lines; const Op* op : std::views::reverse(chain.convolutions)) {
      const Shape& result = op->shape();
      const auto work = static_cast<double>(result.dims[2] * op->operand_shape(1).element_count());
      made += work * static_cast<double>(own * dims[1]) / static_cast<double>(lines);
      needed += work * static_cast<double>(result.dims[1]);
      bytes += op->operand_shape(1).byte_size() +
               (op == chain.convolutions.back() ? 0 : own * result.dims[2] * result.dims[3] * 4);
      own = LinesFor(*op, own);
    }
    // Neighbours both compute the lines that their windows share.
    if (dims[1] % lines != 0 || made > 1.3 * needed || bytes > 3 * room) continue;
    thinnest = dims[0] * dims[1] / lines >= 4 ? lines : 0;
    if (bytes <= room) break;
  }
  return thinnest;
}

Value* WriteBands(const Chain& chain, int64_t lines, Builder& outer) {
  // A first writing, which is thrown away, finds what the bands read.
  Values reads;
  const auto note = [&](Value* value) {
    if (std::ranges::count(reads, value) == 0) reads.push_back(value);
    return value;
  };
  ir::Block draft;
  Builder drafter(draft);
  BandWriter(chain, note, drafter)
      .BandOf(chain.last->result(), {Number(drafter, 0), Number(drafter, 0), lines, 0});

  const Shape& shape = chain.last->shape();
  const int64_t bands = shape.dims[1] / lines;
  const auto write_trip = [&](Value* trip, const Values& carries, const Values& own, Builder& b) {
    const auto inside = [&](Value* value) {
      const Literal* splat = ir::SplatOf(value);
      return splat != nullptr ? b.Broadcast(b.Constant(*splat), value->shape.dims)
                              : own[std::ranges::find(reads, value) - reads.begin()];
    };
    const Band band = {
        Apply(b, Opcode::kDivide, trip, bands),
        Apply(b, Opcode::kMultiply, Apply(b, Opcode::kRemainder, trip, bands), lines), lines, 0};
    Value* made = BandWriter(chain, inside, b).BandOf(chain.last->result(), band);
    return Values{b.DynamicUpdateSlice(carries[0], made,
                                       {band.image, band.first, Number(b, 0), Number(b, 0)})};
  };
  const int64_t trips = shape.dims[0] * bands;
  return WriteBlockLoop(trips, trips, {outer.CreateOne(Opcode::kUndefined, {}, shape)}, reads,
                        write_trip, outer)[0];
}

void BandIn(ir::Block& block, const CpuMachine& machine) {
  const auto is_grouped = [&](const Op& op) {
    return IsOverImages(op) && op.Int(kFeatureGroupCount) > 1 &&
           op.operand_shape(0).element_count() <= std::numeric_limits<int32_t>::max() &&
           op.operand_shape(0).byte_size() > ir::Threshold<int64_t>(machine.l2_bytes * 3);
  };
  if (std::ranges::none_of(block.ops, [&](const auto& op) { return is_grouped(*op); })) return;
  ir::NumberOps(block);
  const ChainFinder finder(block);
  absl::flat_hash_map<const Op*, std::pair<Chain, int64_t>> chains;  // By their last op.
  absl::flat_hash_set<const Op*> taken;
  for (const auto& op : block.ops) {
    if (!IsOverImages(*op) || taken.contains(op.get())) continue;
    Chain chain = finder.Layer(*op);
    for (const Op* next = finder.After(chain); next != nullptr && chain.convolutions.size() < 3;
         next = finder.After(chain)) {
      if (!is_grouped(*next) && !is_grouped(*chain.convolutions.back())) break;
      const Chain layer = finder.Layer(*next);
      chain.convolutions.push_back(next);
      chain.ops.insert(layer.ops.begin(), layer.ops.end());
      chain.last = layer.last;
    }
    const bool is_free =
        std::ranges::none_of(chain.ops, [&](const Op* each) { return taken.contains(each); });
    const int64_t lines =
        is_free && chain.convolutions.size() > 1 ? LinesOfBands(chain, machine) : 0;
    if (lines == 0) continue;
    taken.insert(chain.ops.begin(), chain.ops.end());
    chains[chain.last] = {chain, lines};
  }
  ir::RewriteBlock(block, [&](Op& op, Builder& b) -> ir::Replacement {
    const auto found = chains.find(&op);
    if (found == chains.end()) return {};
    return ir::ReplaceWith(WriteBands(found->second.first, found->second.second, b));
  });
}

}  // namespace

void BandConvolutions(ir::Block& main, const CpuMachine& machine) {
  ir::ForEachArrayBlock(main, [&](ir::Block& block) { BandIn(block, machine); });
}

}  // namespace tilerun::cpu
