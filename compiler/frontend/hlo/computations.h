// The computations of a module, with their ids resolved. Each is decoded and measured once, however
// often it is then inlined.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/frontend/expand/devices.h"
#include "compiler/frontend/hlo/shapes.h"
#include "compiler/ir/ir.h"

namespace tilerun::hlo {

struct Computation;
struct OpInfo;

struct Instruction {
  const wire::Instruction& fields;
  const OpInfo* info = nullptr;  // Null if the opcode is not supported.
  Type type;
  size_t position = 0;  // In its computation.
  std::vector<const Instruction*> operands;
  std::vector<const Computation*> callees;
  ir::Location location;
  std::string_view backend_config;
  std::vector<StoredArray> literal;

  // XLA's builder leaves behind what it only needed to work out shapes, some of it unsupported.
  bool is_needed = false;
};

struct Computation {
  std::deque<Instruction> instructions;
  std::vector<const Instruction*> parameters;  // By number.
  const Instruction* root = nullptr;
  bool has_side_effect = false;

  // Once its calls are inlined.
  int64_t size = 0;
  int depth = 0;
};

class Computations {
 public:
  // `module` must outlive this and all that it returns.
  explicit Computations(const wire::Module& module);

  // Refuses recursion, and a computation that would be too large once its calls are inlined.
  const Computation& Decode(int64_t id) { return Decode(id, 0); }

 private:
  struct Entry {
    const wire::Computation* given = nullptr;
    std::unique_ptr<Computation> decoded;  // Has no root while it is being decoded.
  };
  using InstructionsById = absl::flat_hash_map<uint32_t, Instruction*>;

  const Computation& Decode(int64_t id, int depth);
  void Add(const wire::Instruction& fields, int depth, InstructionsById& ids, Computation& to);
  ir::Location LocationOf(const wire::Instruction::Metadata& metadata) const;
  std::string_view BackendConfigOf(const wire::Instruction& fields) const;

  const wire::Module& module_;
  absl::flat_hash_map<int64_t, Entry> entries_;
};

// Makes `refusal` name the instruction, unless it names an inner one.
void Blame(const wire::Instruction& fields, const ir::Location& location,
           frontend::Refusal& refusal);

}  // namespace tilerun::hlo
