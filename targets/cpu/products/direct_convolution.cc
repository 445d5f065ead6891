// A convolution over an input that holds its padding is a contraction: a step of the window and a
// step within it are both strides in the input. No matrix of patches is ever made.
#include "targets/cpu/products/direct_convolution.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/scratch.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/threshold.h"
#include "targets/cpu/products/contraction.h"
#include "targets/cpu/products/staged_array.h"

namespace tilerun::library {
namespace {

using ir::Attr;

// Along a dimension whose input is dilated, evenly spaced outputs meet real elements, not holes,
// with the same evenly spaced taps of the kernel. They form a phase, and the holes cost nothing.
// Without dilation there is one phase.
struct Phase {
  int64_t first_output, output_step, output_count;
  int64_t first_tap, tap_step, tap_count;
  int64_t first_input, input_per_output, input_per_tap;

  int64_t last_input() const {
    return first_input + (output_count - 1) * input_per_output + (tap_count - 1) * input_per_tap;
  }
};

std::vector<Phase> PhasesOf(const ir::Op& op, size_t spatial, Range outputs) {
  const int64_t taps = op.operand_shape(1).dims[op.Ints(Attr::kKernelSpatialDimensions)[spatial]];
  const int64_t stride = op.Ints(Attr::kWindowStrides)[spatial];
  const int64_t input_dilation = op.Ints(Attr::kLhsDilation)[spatial];
  const int64_t tap_dilation = op.Ints(Attr::kRhsDilation)[spatial];
  const int64_t low_padding = op.Ints(Attr::kPadding)[2 * spatial];
  const int64_t output_step = input_dilation / std::gcd(stride, input_dilation);
  const int64_t tap_step = input_dilation / std::gcd(tap_dilation, input_dilation);

  std::vector<Phase> phases;
  for (int64_t output = outputs.begin; output < std::min(outputs.end, outputs.begin + output_step);
       ++output) {
    const auto position = [&](int64_t tap) {
      return output * stride + tap * tap_dilation - low_padding;
    };
    int64_t tap = 0;
    while (tap < taps && position(tap) % input_dilation != 0) ++tap;
    phases.push_back({.first_output = output,
                      .output_step = output_step,
                      .output_count = CeilDiv(outputs.end - output, output_step),
                      .first_tap = tap,
                      .tap_step = tap_step,
                      .tap_count = CeilDiv(taps - tap, tap_step),
                      .first_input = position(tap) / input_dilation,
                      .input_per_output = output_step * stride / input_dilation,
                      .input_per_tap = tap_step * tap_dilation / input_dilation});
  }
  return phases;
}

// The indices of the input that some phase reads.
Range ReachOf(const std::vector<Phase>& phases) {
  Range reach;
  for (const Phase& phase : phases) {
    if (phase.tap_count == 0) continue;
    if (reach.size() == 0) reach = {phase.first_input, phase.first_input};
    reach = {std::min(reach.begin, phase.first_input), std::max(reach.end, phase.last_input() + 1)};
  }
  return reach;
}

// One of the three arrays, with the dimension that the groups share out cut in two: the group,
// and the place within it.
class GroupedArray {
 public:
  // Along `reached_dims` the kernel uses `reached`, and along the others the whole array.
  GroupedArray(const Shape& shape, int64_t grouped, int64_t groups, bool groups_innermost,
               const Dims& reached_dims = {}, const std::vector<Range>& reached = {})
      : grouped_(grouped), dims_(Cut(shape.dims, groups)), staged_([&] {
          std::vector<Range> reach;
          for (const int64_t size : dims_) reach.push_back({0, size});
          for (size_t i = 0; i < reached_dims.size(); ++i) {
            reach[InView(reached_dims[i])] = reached[i];
          }
          return StagedArray(dims_, ByteWidth(shape.type), reach,
                             groups_innermost ? grouped : StagedArray::kKeepOrder);
        }()) {}

  const StagedArray& staged() const { return staged_; }
  int64_t group_stride() const { return staged_.stride(grouped_); }

  // These take the op's dimension numbers, and describe one group.
  int64_t size(int64_t d) const { return dims_[InView(d)]; }
  int64_t stride(int64_t d) const { return staged_.stride(InView(d)); }
  int64_t offset(int64_t d, int64_t index) const { return staged_.offset(InView(d), index); }

 private:
  Dims Cut(Dims dims, int64_t groups) const {
    dims[grouped_] /= groups;
    dims.insert(dims.begin() + grouped_, groups);
    return dims;
  }
  int64_t InView(int64_t d) const { return d < grouped_ ? d : d + 1; }

  int64_t grouped_;
  Dims dims_;
  StagedArray staged_;
};

// A part of the result: some of the batch, and some lines along the first spatial dimension.
struct Slab {
  Range batch, lines;
};

Slab WholeOf(const ir::Op& op) {
  const Dims& spatial = op.Ints(Attr::kOutputSpatialDimensions);
  return {{0, op.shape().dims[op.Int(Attr::kOutputBatchDimension)]},
          {0, spatial.empty() ? 1 : op.shape().dims[spatial[0]]}};
}

int64_t GroupsOf(const ir::Op& op) {
  return op.Int(Attr::kFeatureGroupCount) * op.Int(Attr::kBatchGroupCount);
}

// Whether the groups are too thin for matrix products, so that vectors run across them.
bool IsDepthwise(const ir::Op& op) {
  const int64_t features = op.shape().dims[op.Int(Attr::kOutputFeatureDimension)];
  return GroupsOf(op) >= 8 && features / GroupsOf(op) < 4;
}

// What a slab reads.
struct SlabInput {
  SlabInput(const ir::Op& op, ElementType type, const Slab& slab)
      : array([&] {
          const Dims& outputs = op.Ints(Attr::kOutputSpatialDimensions);
          std::vector<Range> reach = {slab.batch};
          for (size_t i = 0; i < outputs.size(); ++i) {
            const Range all = {0, op.shape().dims[outputs[i]]};
            reach.push_back(
                ReachOf(phases.emplace_back(PhasesOf(op, i, i == 0 ? slab.lines : all))));
          }
          const Attr grouped = op.Int(Attr::kBatchGroupCount) > 1 ? Attr::kInputBatchDimension
                                                                  : Attr::kInputFeatureDimension;
          return GroupedArray(op.operand_shape(0).WithType(type), op.Int(grouped), GroupsOf(op),
                              IsDepthwise(op),
                              ir::Join({op.Int(Attr::kInputBatchDimension)},
                                       op.Ints(Attr::kInputSpatialDimensions)),
                              reach);
        }()) {}

  std::vector<std::vector<Phase>> phases;  // For each spatial dimension.
  GroupedArray array;
};

// Such that the padded copy of each one's input stays in the cache. Each reads all the filters, so
// there is only one if those are large.
std::vector<Slab> SlabsOf(const ir::Op& op) {
  constexpr ir::Threshold<int64_t> kSlabBytes(2 << 20, /*least=*/64);
  const Slab whole = WholeOf(op);
  const int64_t bytes = SlabInput(op, op.shape().type, whole).array.staged().copy_bytes();
  const int64_t wanted =
      CeilDiv(bytes, std::max<int64_t>(kSlabBytes, 4 * op.operand_shape(1).byte_size()));
  if (wanted <= 2) return {whole};
  const int64_t batch_parts = std::min(wanted, whole.batch.size());
  // Neighbours both copy the lines that their windows share.
  const Dims& taps = op.Ints(Attr::kKernelSpatialDimensions);
  const int64_t span =
      taps.empty() ? 1 : op.operand_shape(1).dims[taps[0]] * op.Ints(Attr::kRhsDilation)[0];
  const int64_t line_parts =
      std::max<int64_t>(std::min(wanted / batch_parts, whole.lines.size() / (4 * span)), 1);
  std::vector<Slab> slabs;
  slabs.reserve(batch_parts * line_parts);
  for (int64_t i = 0; i < batch_parts * line_parts; ++i) {
    slabs.push_back({PartOf(whole.batch.size(), batch_parts, i / line_parts),
                     PartOf(whole.lines.size(), line_parts, i % line_parts)});
  }
  return slabs;
}

class Convolution final : public ProductKernel {
 public:
  Convolution(const ir::Op& op, const Edges& edges)
      : op_(op),
        edges_(edges),
        kernel_(op.operand_shape(1).WithType(edges.types[1]),
                op.Int(Attr::kKernelOutputFeatureDimension), GroupsOf(op), IsDepthwise(op)),
        output_(op.shape(), op.Int(Attr::kOutputFeatureDimension), GroupsOf(op), IsDepthwise(op)) {
    if (op.shape().element_count() == 0) return;
    const int64_t batch = op.Int(Attr::kInputBatchDimension);
    const int64_t feature = op.Int(Attr::kInputFeatureDimension);
    const int64_t out_batch = op.Int(Attr::kOutputBatchDimension);
    const int64_t out_feature = op.Int(Attr::kOutputFeatureDimension);
    for (const Slab& slab : SlabsOf(op)) {
      const GroupedArray& input =
          slabs_.emplace_back(Planned{{op, edges.types[0], slab}}).input.array;
      const ContractionAxes axes = {
          .batch = {{GroupsOf(op), input.group_stride(), kernel_.group_stride(),
                     output_.group_stride()}},
          .rows = {{.size = slab.batch.size(),
                    .lhs = input.stride(batch),
                    .out = output_.stride(out_batch)}},
          .columns = {{.size = output_.size(out_feature),
                       .rhs = kernel_.stride(op.Int(Attr::kKernelOutputFeatureDimension)),
                       .out = output_.stride(out_feature)}},
          .depth = {{.size = input.size(feature),
                     .lhs = input.stride(feature),
                     .rhs = kernel_.stride(op.Int(Attr::kKernelInputFeatureDimension))}}};
      AddParts(slabs_.back(), /*spatial=*/0, axes,
               {.input = input.offset(batch, slab.batch.begin),
                .output = output_.offset(out_batch, slab.batch.begin)});
    }
  }

  void Multiply(Operands operands, Destination out) const override {
    if (slabs_.empty()) return;
    const ScratchBytes kernel_copy(kernel_.staged().copy_bytes());
    const ScratchBytes output_copy(output_.staged().copy_bytes());
    const std::byte* kernel = kernel_.staged().Read(operands[1], kernel_copy.data());
    std::byte* output = output_.staged().copy_bytes() > 0 ? output_copy.data() : out.data;
    for (const auto& [slab, parts] : slabs_) {
      const ScratchBytes input_copy(slab.array.staged().copy_bytes());
      const std::byte* input = slab.array.staged().Read(operands[0], input_copy.data());
      for (const auto& [start, contraction] : parts) {
        contraction->Run({input + start.input * ByteWidth(edges_.types[0])},
                         {kernel + start.kernel * ByteWidth(edges_.types[1])},
                         {output, out.epilogue, start.output});
      }
    }
    if (output != out.data) output_.staged().WriteBack(output, out.data);
  }

 private:
  struct Start {
    int64_t input = 0;
    int64_t kernel = 0;
    int64_t output = 0;
  };
  struct Part {
    Start start;
    std::unique_ptr<Contraction> contraction;
  };

  struct Planned {
    SlabInput input;
    std::vector<Part> parts;
  };

  // Plans a contraction for each choice of phases along the dimensions from `spatial` on.
  void AddParts(Planned& slab, size_t spatial, const ContractionAxes& axes, Start start) {
    if (spatial == slab.input.phases.size()) {
      if (PointCount(axes.depth) == 0) start = {.output = start.output};
      slab.parts.push_back(
          {start,
           Contraction::Plan(
               {op_.shape().type, axes, {edges_.types[0]}, {edges_.types[1]}, edges_.grain})});
      return;
    }
    const int64_t in = op_.Ints(Attr::kInputSpatialDimensions)[spatial];
    const int64_t tap = op_.Ints(Attr::kKernelSpatialDimensions)[spatial];
    const int64_t out = op_.Ints(Attr::kOutputSpatialDimensions)[spatial];
    const GroupedArray& input = slab.input.array;
    for (const Phase& phase : slab.input.phases[spatial]) {
      ContractionAxes extended = axes;
      extended.rows.push_back({.size = phase.output_count,
                               .lhs = phase.input_per_output * input.stride(in),
                               .out = phase.output_step * output_.stride(out)});
      extended.depth.push_back({.size = phase.tap_count,
                                .lhs = phase.input_per_tap * input.stride(in),
                                .rhs = phase.tap_step * kernel_.stride(tap)});
      AddParts(slab, spatial + 1, extended,
               {start.input + input.offset(in, phase.first_input),
                start.kernel + kernel_.offset(tap, phase.first_tap),
                start.output + output_.offset(out, phase.first_output)});
    }
  }

  const ir::Op& op_;
  const Edges edges_;
  const GroupedArray kernel_, output_;
  std::vector<Planned> slabs_;
};

}  // namespace

std::unique_ptr<ProductKernel> MakeDirectConvolution(const ir::Op& op, const Edges& edges) {
  return std::make_unique<Convolution>(op, edges);
}

int64_t ResultRunOfDirectConvolution(const ir::Op& op) {
  const Dims& dims = op.shape().dims;
  if (IsDepthwise(op)) return 0;
  if (op.Int(Attr::kOutputFeatureDimension) == std::ssize(dims) - 1)
    return dims.back() / GroupsOf(op);
  // Slabs and phases leave whole only the spatial dimensions after the first, without holes.
  const Dims& spatial = op.Ints(Attr::kOutputSpatialDimensions);
  const bool is_one_slab = SlabsOf(op).back().lines.begin == 0;
  int64_t run = 1;
  for (int64_t d = std::ssize(dims) - 1;
       ir::Contains(spatial, d) && (d != spatial[0] || is_one_slab); --d) {
    run *= dims[d];
  }
  return Product(op.Ints(Attr::kLhsDilation)) == 1 ? run : 0;
}

}  // namespace tilerun::library
