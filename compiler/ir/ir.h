// The compiler's IR: blocks of ops in SSA form, on arrays of static shape.
//
// It is StableHLO with less variety. Calls are inlined, tuples are flattened, and a region sees
// only its own arguments: it never uses a value of the block around it.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "base/export.h"
#include "base/literal.h"
#include "base/shape.h"
#include "compiler/ir/op_facts.h"
#include "compiler/ir/opcode.h"

namespace tilerun::ir {

struct Op;

// The innermost line of the user's code that made an op.
struct TILERUN_API SourceLocation {
  std::string file;  // Empty if unknown.
  int line = 0;
  int column = 0;
  std::string scope;  // The framework's name for the op, such as "jit(step)/dot_general".

  // The id that the op had when the module reached the compiler. Ops made from it keep it, and a
  // Program names source lines by it.
  int origin = -1;

  // "train.py:12:5 (jit(step)/dot_general)"
  std::string ToString() const;
};
using Location = std::shared_ptr<const SourceLocation>;  // Null if unknown.

// A result of an op or an argument of a block, which owns it.
struct Value {
  Shape shape;
  Op* producer = nullptr;  // Null for an argument.
  int index = 0;           // Among the producer's results, or the block's arguments.
};
using Values = std::vector<Value*>;

using Attribute = std::variant<int64_t, Dims, std::string, Literal>;

class TILERUN_API Attributes {
 public:
  using Entry = std::pair<Attr, Attribute>;

  Attributes() = default;
  Attributes(std::initializer_list<Entry> entries);

  void Set(Attr attr, Attribute value);
  const Attribute* Find(Attr attr) const;  // Null if absent.

  // In the order of Attr.
  const std::vector<Entry>& entries() const { return entries_; }

  bool operator==(const Attributes&) const = default;

 private:
  std::vector<Entry> entries_;
};

// Ops in the order in which they run, each after the producers of its operands.
struct TILERUN_API Block {
  std::vector<std::unique_ptr<Value>> arguments;
  std::vector<std::unique_ptr<Op>> ops;
  Values results;

  Value* AddArgument(Shape shape);
  Value* argument(size_t index) const { return arguments[index].get(); }
};

struct TILERUN_API Op {
  Opcode opcode = Opcode::kUndefined;
  Values operands;
  std::vector<std::unique_ptr<Value>> results;
  Attributes attributes;
  std::vector<Block> regions;
  Location location;
  int id = -1;  // Set by NumberOps.

  Value* AddResult(Shape shape);
  Value* result(size_t index = 0) const { return results[index].get(); }
  const Shape& shape() const { return results[0]->shape; }
  const Shape& operand_shape(size_t index) const { return operands[index]->shape; }

  // The attribute must be present and of that kind, as it is in verified IR.
  int64_t Int(Attr attr) const;
  const Dims& Ints(Attr attr) const;
  const std::string& String(Attr attr) const;
  const Literal& literal() const;  // Of a constant.
};

// What the caller allows a program to do with one parameter's memory.
struct Donation {
  bool donated = false;
  std::optional<int> result;  // The result that should take it over; any may, if unset.
};

struct Module {
  std::string name;
  Block main;
  std::vector<Donation> donations;  // One for each argument of `main`.

  // Where each argument and result of `main` lives, such as "pinned_host". An empty string stands
  // for the device's default memory.
  std::vector<std::string> parameter_memory_kinds;
  std::vector<std::string> result_memory_kinds;

  int replica_count = 1;
  int partition_count = 1;
  // How each argument and result of `main` is split over the partitions, in a text form that
  // compiler/spmd reads. An empty string leaves the choice to it. With one partition the lists are
  // empty.
  std::vector<std::string> parameter_shardings;
  std::vector<std::string> result_shardings;

  // By position, the arguments and results of `main` that the caller does not keep row-major: their
  // dimensions from the slowest in memory to the fastest. The compiled program has them transposed.
  std::map<int, Dims> parameter_orders;
  std::map<int, Dims> result_orders;
};

TILERUN_API Values ResultsOf(const Op& op);
TILERUN_API Values ArgumentsOf(const Block& block);
TILERUN_API std::vector<Shape> ShapesOf(std::span<Value* const> values);

// The op that produces `value` if it has this opcode, else null.
TILERUN_API Op* ProducerIf(const Value* value, Opcode opcode);

// Visits each op before the ops of its regions.
TILERUN_API void Walk(const Block& block, absl::FunctionRef<void(Op&)> visit);

// Gives ops their canonical ids, which count in the order of Walk, and returns them by id.
TILERUN_API std::vector<Op*> NumberOps(const Block& block);

// Whether the op, or one in its regions, does more than compute results. Such ops are never
// removed, merged or reordered among themselves.
TILERUN_API bool HasSideEffect(const Op& op);

// An error that names the op and the user's source line.
TILERUN_API absl::Status OpError(absl::StatusCode code, const Op& op, std::string_view message);

}  // namespace tilerun::ir
