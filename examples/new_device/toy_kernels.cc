#include "toy_kernels.h"

#include <tilerun/compiler/ir/dot.h>

#include <atomic>
#include <cmath>
#include <cstring>
#include <span>
#include <string_view>
#include <vector>

#include "toy_device.h"

namespace toy {
namespace {

namespace ir = tilerun::ir;
using Operands = std::span<const std::byte* const>;
using Results = std::span<std::byte* const>;

std::atomic<int64_t> product_count = 0;

// Like a call into a vendor's library, it needs the op's sizes and no code.
class Product final : public tilerun::DeviceKernel {
 public:
  explicit Product(const ir::Op& dot)
      : sizes_(ir::SizesOf(dot)),
        left_is_transposed_(ir::SideOf(dot, 0).summed[0] == 0),
        right_is_transposed_(ir::SideOf(dot, 1).summed[0] == 1) {}

  absl::Status Launch(tilerun::DeviceStream& stream, Operands operands,
                      Results results) const override {
    return static_cast<Stream&>(stream).Enqueue(
        [this, left = operands[0], right = operands[1], out = results[0]] {
          Run(Translate<float>(left), Translate<float>(right), Translate<float>(out));
        });
  }

 private:
  void Run(const float* left, const float* right, float* out) const {
    const auto [batches, rows, inner, columns] = sizes_;
    for (int64_t i = 0; i < rows; ++i) {
      for (int64_t j = 0; j < columns; ++j) {
        double sum = 0;
        for (int64_t k = 0; k < inner; ++k) {
          sum += double{left[left_is_transposed_ ? k * rows + i : i * inner + k]} *
                 right[right_is_transposed_ ? j * inner + k : k * columns + j];
        }
        out[i * columns + j] = static_cast<float>(sum);
      }
    }
    ++product_count;
  }

  ir::DotSizes sizes_;
  bool left_is_transposed_;
  bool right_is_transposed_;
};

float Execute(const Instruction& instruction, std::span<const float> registers) {
  const float x = registers[instruction.x];
  const float y = registers[instruction.y];
  switch (instruction.operation) {
    case Operation::kConstant:
      return instruction.constant;
    case Operation::kMove:
      return x;
    case Operation::kAdd:
      return x + y;
    case Operation::kSubtract:
      return x - y;
    case Operation::kMultiply:
      return x * y;
    case Operation::kDivide:
      return x / y;
    case Operation::kNegate:
      return -x;
    case Operation::kSqrt:
      return std::sqrt(x);
    case Operation::kTanh:
      return std::tanh(x);
  }
  return NAN;
}

class Elementwise final : public tilerun::DeviceKernel {
 public:
  Elementwise(const ir::Block& ops, std::string_view code)
      : ops_(ops), code_(code.size() / sizeof(Instruction)) {
    std::memcpy(code_.data(), code.data(), code.size());
  }

  absl::Status Launch(tilerun::DeviceStream& stream, Operands operands,
                      Results results) const override {
    return static_cast<Stream&>(stream).Enqueue(
        [this, inputs = std::vector(operands.begin(), operands.end()), out = results[0]] {
          Run(inputs, Translate<float>(out));
        });
  }

 private:
  void Run(Operands inputs, float* out) const {
    std::vector<float> registers(inputs.size() + code_.size());
    std::vector<int64_t> strides;  // A single element serves for all.
    for (const auto& input : ops_.arguments)
      strides.push_back(input->shape.element_count() > 1 ? 1 : 0);
    const int64_t count = ops_.results[0]->shape.element_count();
    for (int64_t i = 0; i < count; ++i) {
      size_t next = 0;
      for (; next < inputs.size(); ++next)
        registers[next] = Translate<float>(inputs[next])[i * strides[next]];
      for (const Instruction& instruction : code_)
        registers[next++] = Execute(instruction, registers);
      out[i] = registers.back();
    }
  }

  const ir::Block& ops_;
  std::vector<Instruction> code_;
};

class Loader final : public tilerun::DeviceLoader {
 public:
  absl::StatusOr<std::unique_ptr<tilerun::DeviceKernel>> Load(
      const ir::Block& ops, std::string_view code) const override {
    const ir::Op& taken = *ops.ops.back();
    if (taken.opcode == ir::Opcode::kDotGeneral) return std::make_unique<Product>(taken);
    return std::make_unique<Elementwise>(ops, code);
  }
};

}  // namespace

std::shared_ptr<const tilerun::DeviceLoader> MakeLoader() { return std::make_shared<Loader>(); }

}  // namespace toy

int64_t toy_product_count() { return toy::product_count; }
