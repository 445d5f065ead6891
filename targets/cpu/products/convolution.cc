// A convolution over an input that holds its padding is a contraction: a step of the window and a
// step within it are both strides in the input. No matrix of patches is ever made.
#include <algorithm>
#include <numeric>
#include <vector>

#include "base/status.h"
#include "targets/cpu/library/factories.h"
#include "targets/cpu/library/scratch.h"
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

std::vector<Phase> PhasesOf(const ir::Op& op, size_t spatial) {
  const int64_t outputs = op.shape().dims[op.Ints(Attr::kOutputSpatialDimensions)[spatial]];
  const int64_t taps = op.operand_shape(1).dims[op.Ints(Attr::kKernelSpatialDimensions)[spatial]];
  const int64_t stride = op.Ints(Attr::kWindowStrides)[spatial];
  const int64_t input_dilation = op.Ints(Attr::kLhsDilation)[spatial];
  const int64_t tap_dilation = op.Ints(Attr::kRhsDilation)[spatial];
  const int64_t low_padding = op.Ints(Attr::kPadding)[2 * spatial];
  const int64_t output_step = input_dilation / std::gcd(stride, input_dilation);
  const int64_t tap_step = input_dilation / std::gcd(tap_dilation, input_dilation);

  std::vector<Phase> phases;
  for (int64_t output = 0; output < std::min(outputs, output_step); ++output) {
    const auto position = [&](int64_t tap) {
      return output * stride + tap * tap_dilation - low_padding;
    };
    int64_t tap = 0;
    while (tap < taps && position(tap) % input_dilation != 0) ++tap;
    phases.push_back({.first_output = output,
                      .output_step = output_step,
                      .output_count = CeilDiv(outputs - output, output_step),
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
  // `spatial_reach` is empty if the kernel uses the whole array and no more.
  GroupedArray(const Shape& shape, int64_t grouped, int64_t groups, bool groups_innermost,
               const Dims& spatial_dims = {}, const std::vector<Range>& spatial_reach = {})
      : grouped_(grouped), dims_(Cut(shape.dims, groups)), staged_([&] {
          std::vector<Range> reach;
          for (const int64_t size : dims_) reach.push_back({0, size});
          for (size_t i = 0; i < spatial_dims.size(); ++i) {
            reach[InView(spatial_dims[i])] = spatial_reach[i];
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

struct Geometry {
  explicit Geometry(const ir::Op& op)
      : groups(op.Int(Attr::kFeatureGroupCount) * op.Int(Attr::kBatchGroupCount)),
        grouped_input_dim(op.Int(op.Int(Attr::kBatchGroupCount) > 1
                                     ? Attr::kInputBatchDimension
                                     : Attr::kInputFeatureDimension)) {
    for (size_t i = 0; i < op.Ints(Attr::kWindowStrides).size(); ++i) {
      phases.push_back(PhasesOf(op, i));
      reach.push_back(ReachOf(phases.back()));
    }
    const int64_t features = op.shape().dims[op.Int(Attr::kOutputFeatureDimension)];
    is_depthwise = groups >= 8 && features / groups < 4;
  }

  int64_t groups;
  int64_t grouped_input_dim;
  std::vector<std::vector<Phase>> phases;  // For each spatial dimension.
  std::vector<Range> reach;
  bool is_depthwise;  // The groups are too thin for matrix products, so vectors run across them.
};

class Convolution final : public LibraryKernel {
 public:
  Convolution(const ir::Op& op, const Geometry& geometry)
      : op_(op),
        input_(op.operand_shape(0), geometry.grouped_input_dim, geometry.groups,
               geometry.is_depthwise, op.Ints(Attr::kInputSpatialDimensions), geometry.reach),
        kernel_(op.operand_shape(1), op.Int(Attr::kKernelOutputFeatureDimension), geometry.groups,
                geometry.is_depthwise),
        output_(op.shape(), op.Int(Attr::kOutputFeatureDimension), geometry.groups,
                geometry.is_depthwise) {
    if (op.shape().element_count() == 0) return;
    const int64_t batch = op.Int(Attr::kInputBatchDimension);
    const int64_t feature = op.Int(Attr::kInputFeatureDimension);
    const int64_t out_feature = op.Int(Attr::kOutputFeatureDimension);
    const ContractionAxes axes = {
        .batch = {{geometry.groups, input_.group_stride(), kernel_.group_stride(),
                   output_.group_stride()}},
        .rows = {{.size = input_.size(batch),
                  .lhs = input_.stride(batch),
                  .out = output_.stride(op.Int(Attr::kOutputBatchDimension))}},
        .columns = {{.size = output_.size(out_feature),
                     .rhs = kernel_.stride(op.Int(Attr::kKernelOutputFeatureDimension)),
                     .out = output_.stride(out_feature)}},
        .depth = {{.size = input_.size(feature),
                   .lhs = input_.stride(feature),
                   .rhs = kernel_.stride(op.Int(Attr::kKernelInputFeatureDimension))}}};
    AddParts(geometry, /*spatial=*/0, axes, {});
  }

  absl::Status Run(const RunInfo&, Operands operands, Results results) const override {
    if (parts_.empty()) return absl::OkStatus();
    const ScratchBytes input_copy(input_.staged().copy_bytes());
    const ScratchBytes kernel_copy(kernel_.staged().copy_bytes());
    const ScratchBytes output_copy(output_.staged().copy_bytes());
    const std::byte* input = input_.staged().Read(operands[0], input_copy.data());
    const std::byte* kernel = kernel_.staged().Read(operands[1], kernel_copy.data());
    std::byte* output = output_.staged().copy_bytes() > 0 ? output_copy.data() : results[0];
    const int64_t bytes = ByteWidth(op_.shape().type);
    for (const auto& [start, contraction] : parts_) {
      contraction->Run(input + start.input * bytes, kernel + start.kernel * bytes,
                       output + start.output * bytes);
    }
    if (output != results[0]) output_.staged().WriteBack(output, results[0]);
    return absl::OkStatus();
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

  // Plans a contraction for each choice of phases along the dimensions from `spatial` on.
  void AddParts(const Geometry& geometry, size_t spatial, const ContractionAxes& axes,
                Start start) {
    if (spatial == geometry.phases.size()) {
      if (PointCount(axes.depth) == 0) start = {.output = start.output};
      parts_.push_back({start, Contraction::Plan(op_.shape().type, axes)});
      return;
    }
    const int64_t in = op_.Ints(Attr::kInputSpatialDimensions)[spatial];
    const int64_t tap = op_.Ints(Attr::kKernelSpatialDimensions)[spatial];
    const int64_t out = op_.Ints(Attr::kOutputSpatialDimensions)[spatial];
    for (const Phase& phase : geometry.phases[spatial]) {
      ContractionAxes extended = axes;
      extended.rows.push_back({.size = phase.output_count,
                               .lhs = phase.input_per_output * input_.stride(in),
                               .out = phase.output_step * output_.stride(out)});
      extended.depth.push_back({.size = phase.tap_count,
                                .lhs = phase.input_per_tap * input_.stride(in),
                                .rhs = phase.tap_step * kernel_.stride(tap)});
      AddParts(geometry, spatial + 1, extended,
               {start.input + input_.offset(in, phase.first_input),
                start.kernel + kernel_.offset(tap, phase.first_tap),
                start.output + output_.offset(out, phase.first_output)});
    }
  }

  const ir::Op& op_;
  const GroupedArray input_, kernel_, output_;
  std::vector<Part> parts_;
};

}  // namespace

KernelOr MakeConvolution(const ir::Op& op) {
  TILERUN_RETURN_IF_ERROR(RequireOneBlasType(op));
  return std::make_unique<Convolution>(op, Geometry(op));
}

}  // namespace tilerun::library
