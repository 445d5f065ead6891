#include <algorithm>
#include <iterator>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "base/packing.h"
#include "compiler/ir/bitcasts.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"
#include "compiler/ir/queries.h"
#include "compiler/ir/rewrite.h"
#include "targets/cpu/passes/passes.h"

namespace tilerun::cpu {
namespace {

using ir::Attr;
using ir::Builder;
using ir::Op;
using ir::Opcode;
using ir::Value;

bool HasPackedType(const Value* x) { return IsPacked(x->shape.type); }

// The ops cost nothing until they are fused into a user.
Value* Unpack(Builder& b, Value* bytes, const Shape& shape) {
  Value* pairs = b.Bitcast(bytes, shape.type);
  const int64_t count = shape.element_count();
  if (count % 2 == 1) pairs = b.SliceInDim(b.Reshape(pairs, {count + 1}), 0, 0, count);
  return b.Reshape(pairs, shape.dims);
}

bool UnpacksBytes(const Op& op) {
  return ir::SplitsElements(op) && HasPackedType(op.result()) &&
         op.operand_shape(0).type == ElementType::kU8;
}

// The dimensions of an array's bytes, if each of its rows fills whole ones.
Dims WithRowsHalved(Dims dims) {
  dims.back() /= 2;
  return dims;
}

// Whether the op overwrites rows of its first operand from end to end, and those are whole bytes.
bool OverwritesPackedRows(const Op& op) {
  const bool is_scatter = op.opcode == Opcode::kScatter && op.results.size() == 1;
  if (!is_scatter && op.opcode != Opcode::kDynamicUpdateSlice) return false;
  const Shape& array = op.shape();
  const Shape& update = op.operand_shape(is_scatter ? 2 : 1);
  if (!IsPacked(array.type) || array.rank() == 0 || update.rank() == 0 ||
      array.dims.back() % 2 != 0 || update.dims.back() != array.dims.back()) {
    return false;
  }
  if (!is_scatter) return true;
  const Dims unwindowed =
      ir::Join(op.Ints(Attr::kInsertedWindowDims), op.Ints(Attr::kInputBatchingDims));
  return op.regions[0].results[0] == op.regions[0].argument(1) &&
         ir::Contains(op.Ints(Attr::kUpdateWindowDims), update.rank() - 1) &&
         !ir::Contains(unwindowed, array.rank() - 1);
}

// Whether a loop changes a carry by such ops alone.
bool StaysPacked(const ir::Block& body, size_t carry) {
  const Value* x = ir::BaseOf(body.results[carry]);
  while (x->producer != nullptr && OverwritesPackedRows(*x->producer)) {
    x = ir::BaseOf(x->producer->operands[0]);
  }
  return x == body.argument(carry) && HasPackedType(x);
}

// Works on one block, and knows which of its values are there as bytes.
class Packer {
 public:
  explicit Packer(ir::Block& block) : block_(block) {}

  void TakeAsBytes(size_t position) {
    std::unique_ptr<Value>& argument = block_.arguments[position];
    auto bytes =
        std::make_unique<Value>(Value{StoredShape(argument->shape), nullptr, argument->index});
    ir::Block start;
    Builder b(start);
    // The old argument becomes the last op's result, so that its users need no change.
    Op* last = Unpack(b, bytes.get(), argument->shape)->producer;
    last->results[0] = std::exchange(argument, std::move(bytes));
    last->result()->producer = last;
    last->result()->index = 0;
    bytes_[last->result()] = argument.get();
    block_.ops.insert(block_.ops.begin(), std::make_move_iterator(start.ops.begin()),
                      std::make_move_iterator(start.ops.end()));
  }

  void RewriteOps() {
    ir::RewriteBlock(block_, [&](Op& op, Builder& b) -> ir::Replacement {
      if (op.opcode == Opcode::kWhile) return RewriteLoop(op, b);
      if (op.opcode == Opcode::kCase) RewriteBranches(op);
      if (ir::BuiltinOf(op) == ir::Builtin::kWeightsProduct) RewriteProduct(op, b);
      if (UnpacksBytes(op))
        bytes_[op.result()] = b.Reshape(op.operands[0], StoredShape(op.shape()).dims);
      Value* known = op.operands.empty() ? nullptr : KnownBytes(op.operands[0]);
      if (known == nullptr) return {};
      if (op.opcode == Opcode::kReshape) bytes_[op.result()] = known;
      return OverwritesPackedRows(op) ? ir::ReplaceWith(RewriteUpdate(op, b)) : ir::Replacement();
    });
  }

  void GiveAsBytes(size_t position) {
    Value*& result = block_.results[position];
    Builder b(block_, result->producer != nullptr ? result->producer->location : nullptr);
    result = BytesOf(b, result);
  }

 private:
  Value* KnownBytes(const Value* x) const {
    const auto found = bytes_.find(x);
    return found == bytes_.end() ? nullptr : found->second;
  }

  Value* BytesOf(Builder& b, Value* x) {
    if (Value* known = KnownBytes(x)) return known;
    const int64_t count = x->shape.element_count();
    if (const Op* constant = ir::ProducerIf(x, Opcode::kConstant)) {
      Literal bytes(StoredShape(x->shape));
      PackPairs(constant->literal().data(), bytes.mutable_data(), count);
      return b.Constant(std::move(bytes));
    }
    if (count % 2 == 1) x = b.Pad(b.Reshape(x, {count}), b.Splat({x->shape.type}, 0), {0}, {1});
    return b.Bitcast(b.Reshape(x, {StoredBytes(x->shape), 2}), ElementType::kU8);
  }

  Value* Unpacked(Builder& b, Value* bytes, const Shape& shape) {
    Value* elements = Unpack(b, bytes, shape);
    bytes_[elements] = bytes;
    return elements;
  }

  Value* RewriteUpdate(const Op& op, Builder& b) {
    const bool is_scatter = op.opcode == Opcode::kScatter;
    ir::Values operands = op.operands;
    for (const int i : {0, is_scatter ? 2 : 1}) {
      operands[i] = b.Reshape(BytesOf(b, operands[i]), WithRowsHalved(op.operand_shape(i).dims));
    }
    Value* updated = b.CreateOne(op.opcode, operands, operands[0]->shape, op.attributes);
    if (is_scatter) {
      ir::Block& overwrite = updated->producer->regions.emplace_back();
      overwrite.AddArgument({ElementType::kU8});
      overwrite.results = {overwrite.AddArgument({ElementType::kU8})};
    }
    return Unpacked(b, b.Reshape(updated, StoredShape(op.shape()).dims), op.shape());
  }

  void RewriteProduct(Op& op, Builder& b) {
    Value* bytes = op.operands.size() < 3 ? nullptr : KnownBytes(op.operands[1]);
    if (bytes == nullptr || op.operand_shape(1).rank() != 3) return;
    const Shape& stack = op.operand_shape(1);
    if (stack.dims.back() % 2 != 0) {  // The library needs it unpacked, but only the one layer.
      const Dims layer = {1, stack.dims[1], stack.dims[2]};
      Value* zero = b.IntegerSplat(op.operand_shape(2), 0);
      op.operands[1] =
          b.CreateOne(Opcode::kDynamicSlice, {op.operands[1], op.operands[2], zero, zero},
                      stack.WithDims(layer), {{Attr::kSliceSizes, layer}});
      op.operands[2] = zero;
      return;
    }
    const std::string& words = op.String(Attr::kBackendConfig);
    op.attributes.Set(Attr::kBackendConfig,
                      absl::StrCat(words, words.empty() ? "" : ",", std::string(Name(stack.type))));
    op.operands[1] = b.Reshape(bytes, WithRowsHalved(stack.dims));
  }

  void RewriteBranches(Op& op) {
    for (ir::Block& branch : op.regions) {
      Packer inside(branch);
      for (size_t i = 1; i < op.operands.size(); ++i) {
        if (KnownBytes(op.operands[i]) != nullptr) inside.TakeAsBytes(i - 1);
      }
      inside.RewriteOps();
    }
    for (Value*& operand : op.operands) {
      if (Value* known = KnownBytes(operand)) operand = known;
    }
  }

  ir::Values RewriteLoop(Op& op, Builder& b) {
    const size_t carries = op.results.size();
    // Threads share the carries of a loop over blocks, in the way that its writer planned.
    const bool may_pack_carries = op.attributes.Find(Attr::kBlockCount) == nullptr;
    Packer condition(op.regions[0]);
    Packer body(op.regions[1]);
    std::vector<size_t> packed;
    for (size_t i = 0; i < op.operands.size(); ++i) {
      if (i < carries ? may_pack_carries && StaysPacked(op.regions[1], i)
                      : KnownBytes(op.operands[i]) != nullptr) {
        packed.push_back(i);
      }
    }
    for (const size_t i : packed) {
      op.operands[i] = BytesOf(b, op.operands[i]);
      condition.TakeAsBytes(i);
      body.TakeAsBytes(i);
    }
    condition.RewriteOps();
    body.RewriteOps();
    std::erase_if(packed, [&](size_t i) { return i >= carries; });
    for (const size_t i : packed) body.GiveAsBytes(i);

    Op* loop = b.Create(op.opcode, op.operands, ir::ShapesOf(op.regions[1].results), op.attributes);
    loop->regions = std::move(op.regions);
    ir::Values results = ir::ResultsOf(*loop);
    for (const size_t i : packed) results[i] = Unpacked(b, results[i], op.result(i)->shape);
    return results;
  }

  ir::Block& block_;
  absl::flat_hash_map<const Value*, Value*> bytes_;  // In their StoredShape.
};

}  // namespace

bool HasPackedEdge(const ir::Block& main) {
  bool found = std::ranges::any_of(ir::Join(ir::ArgumentsOf(main), main.results), HasPackedType);
  ir::Walk(main, [&](const Op& op) { found = found || UnpacksBytes(op); });
  return found;
}

void PackEdges(ir::Block& main) {
  Packer packer(main);
  for (size_t i = 0; i < main.arguments.size(); ++i) {
    if (HasPackedType(main.argument(i))) packer.TakeAsBytes(i);
  }
  packer.RewriteOps();
  for (size_t i = 0; i < main.results.size(); ++i) {
    if (HasPackedType(main.results[i])) packer.GiveAsBytes(i);
  }
}

}  // namespace tilerun::cpu
