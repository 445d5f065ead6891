#include "toy_target.h"

#include <tilerun/compiler/ir/dot.h>

#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "toy_kernels.h"

namespace toy {
namespace {

namespace ir = tilerun::ir;
using ir::Opcode;

constexpr size_t kMaxInstructions = 32;

bool IsOnF32(const ir::Op& op) {
  const auto is_f32 = [](const auto& value) {
    return value->shape.type == tilerun::ElementType::kF32;
  };
  return std::ranges::all_of(op.operands, is_f32) && std::ranges::all_of(op.results, is_f32);
}

bool IsMatrixProduct(const ir::Op& op) {
  const auto is_matrix = [&](int operand) {
    return op.operand_shape(operand).rank() == 2 && ir::SideOf(op, operand).summed.size() == 1;
  };
  return op.opcode == Opcode::kDotGeneral && is_matrix(0) && is_matrix(1) && op.shape().rank() == 2;
}

// To move an elementwise op to the toy, add it here and to Execute.
std::optional<Operation> OperationFor(const ir::Op& op) {
  switch (op.opcode) {
    case Opcode::kConstant:
      return Operation::kConstant;
    case Opcode::kReshape:
      return Operation::kMove;
    case Opcode::kBroadcastInDim:
      return op.operand_shape(0).element_count() == 1 ? std::optional(Operation::kMove)
                                                      : std::nullopt;
    case Opcode::kAdd:
      return Operation::kAdd;
    case Opcode::kSubtract:
      return Operation::kSubtract;
    case Opcode::kMultiply:
      return Operation::kMultiply;
    case Opcode::kDivide:
      return Operation::kDivide;
    case Opcode::kNegate:
      return Operation::kNegate;
    case Opcode::kSqrt:
      return Operation::kSqrt;
    case Opcode::kTanh:
      return Operation::kTanh;
    default:
      return std::nullopt;
  }
}

class Target final : public tilerun::DeviceTarget {
 public:
  explicit Target(bool fuses) : fuses_(fuses) {}

  bool Takes(const ir::Op& op) const override {
    return IsOnF32(op) && (IsMatrixProduct(op) || OperationFor(op));
  }

  bool Fuses(const ir::Op& producer, std::span<const ir::Op* const> fusion) const override {
    return fuses_ && fusion.size() < kMaxInstructions && OperationFor(*fusion[0]) &&
           IsOnF32(producer) && OperationFor(producer);
  }

  absl::StatusOr<std::string> Lower(const ir::Block& ops) const override {
    std::string code;
    if (IsMatrixProduct(*ops.ops.back())) return code;
    std::map<const ir::Value*, int32_t> registers;
    for (const auto& argument : ops.arguments) registers.emplace(argument.get(), registers.size());
    for (const auto& op : ops.ops) {
      Instruction instruction = {*OperationFor(*op)};
      if (op->opcode == Opcode::kConstant) {
        instruction.constant = op->literal().values<float>()[0];
      } else {
        instruction.x = registers.at(op->operands.front());
        instruction.y = registers.at(op->operands.back());
      }
      code.append(reinterpret_cast<const char*>(&instruction), sizeof(instruction));
      registers.emplace(op->result(), registers.size());
    }
    return code;
  }

 private:
  bool fuses_;
};

}  // namespace

std::shared_ptr<const tilerun::DeviceTarget> MakeTarget(bool fuses) {
  return std::make_shared<Target>(fuses);
}

}  // namespace toy
