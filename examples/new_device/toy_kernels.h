// What the toy can compute: products of f32 matrices, and short programs on each element of f32
// arrays.
#pragma once

#include <tilerun/targets/external/device_target.h>

#include <cstdint>
#include <memory>

namespace toy {

enum class Operation : int32_t {
  kConstant,
  kMove,
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kNegate,
  kSqrt,
  kTanh
};

// An elementwise kernel's code is a list of these. The first registers hold an element of each
// operand, and each instruction fills the next. The last holds the result.
struct Instruction {
  Operation operation = Operation::kConstant;
  int32_t x = 0;  // Registers.
  int32_t y = 0;
  float constant = 0;
};

std::shared_ptr<const tilerun::DeviceLoader> MakeLoader();

}  // namespace toy

// How many products the toys of this process have computed.
extern "C" TILERUN_API int64_t toy_product_count();
