#include "compiler/spmd/windowed_einsum.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/dims.h"
#include "config/options.pb.h"

namespace tilerun::spmd {
namespace {

using ir::Opcode;
using ir::Value;
using ir::Values;

class RingProduct {
 public:
  RingProduct(ShardedOp& op, const Ring& ring)
      : op_(op),
        ring_(ring),
        count_(ring.gather.along.count()),
        piece_size_(op.local(ring.operand)->shape.dims[ring.gather.dim]),
        other_dim_(DimWithFactor(1 - ring.operand)),
        result_dim_(DimWithFactor(2)) {}

  Value* Run() {
    ShardBuilder& builder = op_.builder;
    Shape shape = op_.ShardShape();
    if (result_dim_ < 0 && IsFloat(shape.type) && BitWidth(shape.type) < 32)
      shape.type = ElementType::kF32;
    Value* own = op_.local(ring_.operand);
    Values state = {builder.Index(0), builder.Splat(shape, 0), own};
    if (op_.options.bidirectional_windowed_einsum()) state.push_back(Pass(builder, own, -1));
    const int64_t ways = std::ssize(state) - kFirstPiece;
    const Values fixed = {op_.local(1 - ring_.operand), builder.Offset(ring_.gather.along, 1)};

    const int64_t trips = (count_ - 1) / ways;
    if (op_.options.unroll_windowed_einsum() || trips <= 1) {
      for (int64_t i = 0; i < trips; ++i) state = Step(builder, state, fixed);
    } else {
      state = Loop(state, fixed, trips);
    }
    // The passes of this last step are dead.
    state.resize(kFirstPiece + count_ - trips * ways);
    return builder.Convert(Step(builder, state, fixed)[kTotal], op_.op.shape().type);
  }

 private:
  // The state is the step's number, the total so far, and a piece for each way around the ring.
  static constexpr int64_t kTotal = 1;
  static constexpr int64_t kFirstPiece = 2;

  int64_t DimWithFactor(size_t array) const {
    const std::vector<DimFactors>& dims = op_.rule.arrays[array];
    const auto found = std::ranges::find(dims, op_.rule.arrays[ring_.operand][ring_.gather.dim]);
    return found == dims.end() ? -1 : found - dims.begin();
  }

  // Each part gets the piece of the part `distance` after it.
  Value* Pass(ShardBuilder& builder, Value* piece, int64_t distance) const {
    Dims pairs;
    for (int64_t part = 0; part < count_; ++part) {
      pairs.insert(pairs.end(), {(part + distance + count_) % count_, part});
    }
    return builder.Permute(piece, pairs, {ring_.gather.along, ring_.gather.after.Used()});
  }

  Value* Accumulate(ShardBuilder& builder, Value* total, Value* piece, Value* other,
                    Value* owner) const {
    Value* start = builder.Binary(Opcode::kMultiply, owner, builder.Index(piece_size_));
    if (other_dim_ >= 0) other = builder.DynamicSliceInDim(other, other_dim_, start, piece_size_);
    Shape shape = total->shape;
    if (result_dim_ >= 0) shape.dims[result_dim_] = piece_size_;
    Value* product = builder.CreateOne(
        Opcode::kDotGeneral, ring_.operand == 0 ? Values{piece, other} : Values{other, piece},
        shape, op_.attributes);
    if (result_dim_ < 0) return builder.Binary(Opcode::kAdd, total, product);
    return builder.DynamicUpdateSlice(total, product,
                                      builder.StartsInDim(shape.rank(), result_dim_, start));
  }

  // `fixed` holds the other operand and this device's part.
  Values Step(ShardBuilder& builder, Values state, const Values& fixed) const {
    Value* step = state[0];
    for (int64_t i = kFirstPiece; i < std::ssize(state); ++i) {
      const bool is_forwards = i == kFirstPiece;
      Value* piece = std::exchange(state[i], Pass(builder, state[i], is_forwards ? 1 : -1));
      Value* distance =
          is_forwards ? step : builder.Binary(Opcode::kSubtract, builder.Index(count_ - 1), step);
      Value* ahead = builder.Binary(Opcode::kAdd, fixed[1], distance);
      state[kTotal] = Accumulate(builder, state[kTotal], piece, fixed[0],
                                 builder.Binary(Opcode::kRemainder, ahead, builder.Index(count_)));
    }
    state[0] = builder.Binary(Opcode::kAdd, step, builder.Index(1));
    return state;
  }

  Values Loop(const Values& state, const Values& fixed, int64_t trips) const {
    ir::Op* loop = op_.builder.Create(Opcode::kWhile, ir::Join(state, fixed), ir::ShapesOf(state));
    loop->regions.resize(2);
    for (ir::Block& region : loop->regions) {
      for (const Value* operand : loop->operands) region.AddArgument(operand->shape);
    }
    ir::Block& condition = loop->regions[0];
    ShardBuilder test(condition, op_.builder.scope(), loop->location);
    condition.results = {
        test.Compare(ir::Direction::kLt, condition.argument(0), test.Index(trips))};
    ir::Block& body = loop->regions[1];
    ShardBuilder inside(body, op_.builder.scope(), loop->location);
    const Values arguments = ir::ArgumentsOf(body);
    const auto first_fixed = arguments.begin() + std::ssize(state);
    body.results = Step(inside, {arguments.begin(), first_fixed}, {first_fixed, arguments.end()});
    return ir::ResultsOf(*loop);
  }

  ShardedOp& op_;
  const Ring& ring_;
  int64_t count_;
  int64_t piece_size_;
  int64_t other_dim_;  // That has the gathered factor, or -1.
  int64_t result_dim_;
};

// Gathering a smaller operand is rarely what keeps a program from fitting.
constexpr int64_t kLargeBytes = 256 << 20;

bool Pays(const ir::Op& dot, const Strategy& strategy, const Ring& ring,
          const config::Spmd& options) {
  // A device with a slow memory does this many flops in the time that a byte takes.
  constexpr double kFlopsPerByte = 100;
  constexpr double kMostSlowing = 0.1;
  const Shape whole = strategy.operands[ring.operand].ShardShape(dot.operand_shape(ring.operand));
  const Shape result = strategy.results[0].ShardShape(dot.shape());
  const Dims& summed = dot.Ints(ring.operand == 0 ? ir::Attr::kLhsContractingDimensions
                                                  : ir::Attr::kRhsContractingDimensions);
  const auto steps = static_cast<double>(ring.gather.along.count());
  const auto gathered = static_cast<double>(whole.byte_size());
  const auto results = static_cast<double>(result.element_count());
  double flops = 2 * results;
  for (const int64_t d : summed) flops *= static_cast<double>(whole.dims[d]);

  // Along a sum, each step makes a whole result in f32 or wider, and adds it to the total.
  const bool adds = ir::Contains(summed, ring.gather.dim);
  const double result_bytes = results * ByteWidth(result.type);
  const double step_bytes = adds ? std::max(4 * results, result_bytes) : result_bytes / steps;
  const double pieces = options.bidirectional_windowed_einsum() ? 4 : 2;
  const double held =
      pieces * gathered / steps + (adds ? 2 * step_bytes - result_bytes : step_bytes);
  const double extra_traffic = steps * step_bytes * (adds ? 4 : 2);
  return held < gathered &&
         (options.windowed_einsum_goal() == config::Spmd::MEMORY ||
          extra_traffic <= kMostSlowing * (2 * gathered + flops / kFlopsPerByte));
}

}  // namespace

std::optional<Ring> FindRing(const ir::Op& dot, const std::vector<Placement>& operands,
                             const Strategy& strategy, const DeviceScope& scope,
                             const config::Spmd& options) {
  std::optional<Ring> ring;
  if (dot.shape().element_count() == 0) return ring;
  const bool is_asked_for = options.has_windowed_einsum_bytes();
  int64_t least =
      is_asked_for ? std::max<int64_t>(options.windowed_einsum_bytes(), 1) : kLargeBytes;
  for (const size_t i : {0, 1}) {
    const Shape& shape = dot.operand_shape(i);
    const int64_t bytes = strategy.operands[i].ShardShape(shape).byte_size();
    if (bytes < least) continue;
    const std::vector<ReshardStep> steps =
        PlanReshard(shape, operands[i], strategy.operands[i], scope).steps;
    if (steps.empty() || steps.back().kind != ReshardStep::Kind::kGather) continue;
    const Placement& before = steps.size() == 1 ? operands[i] : steps[steps.size() - 2].after;
    const int64_t dim = steps.back().dim;
    if (shape.dims[dim] % before.dims[dim].count() != 0) continue;
    const Ring candidate = {i, before, steps.back()};
    if (!is_asked_for && !Pays(dot, strategy, candidate, options)) continue;
    ring = candidate;
    least = bytes;
  }
  return ring;
}

Values MultiplyAroundRing(ShardedOp& op, const Ring& ring) {
  ZeroSummedPadding(op);
  return {RingProduct(op, ring).Run()};
}

}  // namespace tilerun::spmd
