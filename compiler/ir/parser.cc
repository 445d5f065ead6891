#include "compiler/ir/parser.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/text_reader.h"
#include "compiler/ir/text_syntax.h"
#include "compiler/ir/uses.h"
#include "compiler/ir/verifier.h"

namespace tilerun::ir {
namespace {

// The names of one block. A branch has an `owner`, and may use the values around that case.
struct Scope {
  Block& block;
  Scope* outer = nullptr;
  Op* owner = nullptr;
  absl::flat_hash_map<std::string_view, Values> names;
  int depth = 0;
};

// StableHLO's while returns all of its operands. The last ones, if they only pass through it and
// nobody wants them, are those that the IR's while only reads.
void DropReadOnlyResults(Block& block) {
  const Uses uses(block);
  for (const auto& op : block.ops) {
    if (op->opcode != Opcode::kWhile || op->regions.size() != 2) continue;
    Block& body = op->regions[1];
    if (body.results.size() != op->results.size() || body.arguments.size() < op->results.size()) {
      continue;
    }
    while (!op->results.empty() && uses.Count(op->results.back().get()) == 0 &&
           body.results.back() == body.argument(op->results.size() - 1)) {
      op->results.pop_back();
      body.results.pop_back();
    }
  }
}

// Gives a branch the arguments that it lacks for the case's operands.
void CompleteArguments(const Op& owner, Block& branch) {
  while (branch.arguments.size() + 1 < owner.operands.size()) {
    branch.AddArgument(owner.operand_shape(branch.arguments.size() + 1));
  }
}

void AddDefaults(Op& op) {
  const auto add = [&](Attr attr, Attribute value) {
    if (op.attributes.Find(attr) == nullptr) op.attributes.Set(attr, std::move(value));
  };
  for (const Attr attr : ListAttributesOf(op.opcode)) add(attr, Dims());
  if (op.opcode == Opcode::kSort) add(Attr::kKeyCount, int64_t{0});
}

class Parser {
 public:
  explicit Parser(std::string_view text) : in_(text) {}

  Block Module() {
    const bool is_wrapped = in_.Takes("module");
    if (is_wrapped) {
      if (in_.Takes("@")) in_.Quoted();
      in_.Expect("{");
    }
    while (in_.Takes("func.func")) Function();
    if (is_wrapped) in_.Expect("}");
    if (!in_.AtEnd()) in_.Fail("expected \"func.func\"");
    return TakeFunction("main", 0);
  }

 private:
  void Function() {
    if (!in_.Takes("public")) in_.Takes("private");
    in_.Expect("@");
    const auto [entry, is_new] = functions_.try_emplace(in_.Word());
    if (!is_new) in_.Fail("another function has this name");
    Scope scope = {entry->second};
    Arguments(scope);
    if (in_.Takes("->")) Types();
    in_.Expect("{");
    Body(scope);
  }

  // With the functions that it calls in place as regions. Each serves one op.
  Block TakeFunction(std::string_view name, int depth) {
    auto function = functions_.extract(name);
    if (function.empty()) in_.Fail(absl::StrFormat("@%s is missing, or is called twice", name));
    AddCallees(function.mapped(), depth);
    return std::move(function.mapped());
  }

  void AddCallees(const Block& block, int depth) {
    RequireDepth(depth);
    for (const auto& op : block.ops) {
      for (const Block& region : op->regions) AddCallees(region, depth + 1);
      if (const auto callee = callees_.find(op.get()); callee != callees_.end()) {
        op->regions.push_back(TakeFunction(callee->second, depth + 1));
      }
    }
  }

  void RequireDepth(int depth) const {
    if (depth > kMaxRegionDepth) {
      in_.Fail(absl::StrFormat("regions nest more than %d deep", kMaxRegionDepth));
    }
  }

  void Define(Scope& scope, std::string_view name, Values values) {
    const auto [entry, is_new] = scope.names.try_emplace(name);
    if (!is_new) in_.Fail(absl::StrFormat("%%%s is defined twice", name));
    entry->second = std::move(values);
  }

  void Arguments(Scope& scope) {
    in_.Expect("(");
    in_.ListUntil(")", [&] {
      in_.Expect("%");
      const std::string_view name = in_.Word();
      in_.Expect(":");
      Define(scope, name, {scope.block.AddArgument(in_.Type())});
    });
  }

  // One type, or any number in brackets.
  std::vector<Shape> Types() {
    if (!in_.Takes("(")) return {in_.Type()};
    std::vector<Shape> shapes;
    in_.ListUntil(")", [&] { shapes.push_back(in_.Type()); });
    return shapes;
  }

  Value* Find(Scope& scope, std::string_view name, int64_t index) {
    if (const auto found = scope.names.find(name); found != scope.names.end()) {
      if (index < 0 || index >= std::ssize(found->second)) in_.Fail("there is no such result");
      return found->second[index];
    }
    if (scope.outer == nullptr) in_.Fail(absl::StrFormat("%%%s is not defined here", name));
    Value* outside = Find(*scope.outer, name, index);
    Values& operands = scope.owner->operands;
    const int64_t position =
        std::find(operands.begin() + 1, operands.end(), outside) - operands.begin();
    if (position == std::ssize(operands)) operands.push_back(outside);
    CompleteArguments(*scope.owner, scope.block);
    return scope.block.argument(position - 1);
  }

  Values Operands(Scope& scope, bool has_brackets) {
    Values values;
    const auto add = [&] {
      in_.Expect("%");
      const std::string_view name = in_.Word();
      values.push_back(Find(scope, name, in_.Takes("#") ? in_.Integer() : 0));
    };
    if (has_brackets) {
      in_.Expect("(");
      in_.ListUntil(")", add);
    } else if (in_.Sees("%")) {
      add();
      while (in_.Takes(",") && in_.Sees("%")) add();
    }
    return values;
  }

  void Body(Scope& scope) {
    while (!in_.Takes("func.return") && !in_.Takes("stablehlo.return")) Statement(scope);
    scope.block.results = Operands(scope, false);
    if (in_.Takes(":")) {
      in_.ListUntil("}", [&] { in_.Type(); });
    } else {
      in_.Expect("}");
    }
    DropReadOnlyResults(scope.block);
  }

  void Regions(Scope& outer, Op& op) {
    if (!in_.Takes("(")) return;
    RequireDepth(outer.depth + 1);
    const bool captures = op.opcode == Opcode::kCase && op.operands.size() == 1;
    in_.ListUntil(")", [&] {
      Scope scope = {.block = op.regions.emplace_back(), .depth = outer.depth + 1};
      in_.Expect("{");
      if (captures) {
        scope.outer = &outer;
        scope.owner = &op;
      } else if (in_.Takes("^bb0")) {
        Arguments(scope);
        in_.Expect(":");
      }
      Body(scope);
    });
    if (!captures) return;
    for (Block& branch : op.regions) CompleteArguments(op, branch);
  }

  Opcode OpcodeIn(std::string_view name, std::string_view prefix) {
    if (name == "stablehlo.partition_id") return Opcode::kDeviceId;
    const std::optional<Opcode> opcode =
        name.starts_with(prefix) ? OpcodeNamed(name.substr(prefix.size())) : std::nullopt;
    if (!opcode) in_.Fail(absl::StrFormat("no op has the name %s", name));
    return *opcode;
  }

  // All that comes before the op's attributes.
  void Heading(Scope& scope, Op& op) {
    if (in_.Sees("\"")) {
      op.opcode = OpcodeIn(in_.Quoted(), "stablehlo.");
      op.operands = Operands(scope, true);
      return Regions(scope, op);
    }
    const std::string_view name = in_.Word();
    if (name == "func.call" || name == "stablehlo.custom_call") {
      in_.Expect("@");
      const std::string_view symbol = in_.Word();
      op.opcode = name == "func.call" ? Opcode::kFusion : OpcodeIn(symbol, text::kOwn);
      if (name == "func.call") callees_[&op] = symbol;
      op.operands = Operands(scope, true);
      return;
    }
    op.opcode = OpcodeIn(name, "stablehlo.");
    if (op.opcode == Opcode::kConstant) return op.attributes.Set(Attr::kValue, in_.Dense());
    if (op.opcode == Opcode::kCompare) {
      op.attributes.Set(Attr::kComparisonDirection, in_.OneOf(text::kDirections));
      in_.Expect(",");
    }
    op.operands = Operands(scope, false);
    if (op.opcode == Opcode::kCompare) {
      op.attributes.Set(Attr::kTotalOrder, int64_t{in_.Takes("TOTALORDER")});
    }
  }

  std::vector<Shape> ResultTypes(const Op& op) {
    if (const auto* literal = std::get_if<Literal>(op.attributes.Find(Attr::kValue))) {
      return {literal->shape()};
    }
    in_.Expect(":");
    std::vector<Shape> shapes = Types();
    if (!in_.Takes("->")) return shapes;
    const size_t count =
        op.opcode == Opcode::kCase ? std::min<size_t>(op.operands.size(), 1) : op.operands.size();
    if (shapes != ShapesOf(std::span(op.operands).first(count))) {
      in_.Fail("the operands have other types than these");
    }
    return Types();
  }

  void Statement(Scope& scope) {
    std::string_view name;
    if (in_.Takes("%")) {
      name = in_.Word();
      if (in_.Takes(":")) in_.Integer();
      in_.Expect("=");
    }
    Op& op = *scope.block.ops.emplace_back(std::make_unique<Op>());
    Heading(scope, op);
    if (const std::string_view callee = ReadAttributes(in_, op); !callee.empty()) {
      callees_[&op] = callee;
    }
    AddDefaults(op);
    for (Shape& shape : ResultTypes(op)) op.AddResult(std::move(shape));
    op.location = in_.OptionalLocation();
    if (!name.empty()) Define(scope, name, ResultsOf(op));
  }

  text::Reader in_;
  absl::flat_hash_map<std::string_view, Block> functions_;  // Those that no op has taken yet.
  absl::flat_hash_map<const Op*, std::string_view> callees_;
};

}  // namespace

absl::StatusOr<Block> Parse(std::string_view text) {
  return CatchAll([&]() -> absl::StatusOr<Block> {
    try {
      Block main = Parser(text).Module();
      TILERUN_RETURN_IF_ERROR(Verify(main));
      return main;
    } catch (const text::SyntaxError& error) {
      return absl::InvalidArgumentError(error.what());
    }
  });
}

}  // namespace tilerun::ir
