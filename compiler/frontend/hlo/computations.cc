#include "compiler/frontend/hlo/computations.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/frontend/hlo/op_table.h"

namespace tilerun::hlo {
namespace {

// About what an op takes in memory, so that long attributes count as several ops.
constexpr size_t kBytesPerOp = 256;

// Newer ids carry their computation's id in the high half, but not wherever they are mentioned.
uint32_t LocalId(int64_t id) { return static_cast<uint32_t>(id); }

// Each instruction has its own copy of its file and scope.
std::string Bounded(std::string_view text) {
  constexpr size_t kMaxBytes = 1024;
  return std::string(text.substr(0, kMaxBytes));
}

void CheckDepth(int depth) {
  if (depth > frontend::kMaxCallDepth) {
    OverLimit(absl::StrFormat("computations nest more than %d deep", frontend::kMaxCallDepth));
  }
}

bool HasSideEffect(const Instruction& instruction) {
  // What we do not know may have one, so it is never skipped, but refused.
  return instruction.info == nullptr || instruction.info->has_side_effect ||
         instruction.fields.has_side_effect() ||
         std::ranges::any_of(instruction.callees, &Computation::has_side_effect);
}

// Roughly how many ops it takes to import it once.
int64_t InlinedSize(const Instruction& instruction) {
  const wire::Instruction& fields = instruction.fields;
  size_t arrays = instruction.type.leaves.size();
  if (fields.opcode() != "get-tuple-element") {
    for (const Instruction* operand : instruction.operands) {
      arrays += 1 + operand->type.leaves.size();
    }
  }
  const size_t bytes = fields.ByteSizeLong() - fields.literal().ByteSizeLong() -
                       fields.metadata().ByteSizeLong() + instruction.backend_config.size();
  auto size = static_cast<int64_t>(arrays / 4 + bytes / kBytesPerOp);
  for (const Computation* callee : instruction.callees) size += callee->size;
  return size + (instruction.info == nullptr ? 1 : instruction.info->size);
}

void FindParameters(Computation& computation) {
  for (const Instruction& instruction : computation.instructions) {
    if (instruction.fields.opcode() == "parameter") computation.parameters.push_back(&instruction);
  }
  const auto number = [](const Instruction* p) { return p->fields.parameter_number(); };
  std::ranges::sort(computation.parameters, {}, number);
  for (int64_t expected = 0; const Instruction* parameter : computation.parameters) {
    Require(number(parameter) == expected++, "parameters must be numbered from 0, without gaps");
  }
}

void MarkAndMeasure(Computation& computation) {
  for (Instruction& instruction : std::views::reverse(computation.instructions)) {
    const bool has_side_effect = HasSideEffect(instruction);
    computation.has_side_effect |= has_side_effect;
    instruction.is_needed |= has_side_effect;
    for (const Instruction* operand : instruction.operands) {
      computation.instructions[operand->position].is_needed |= instruction.is_needed;
    }
    for (const Computation* callee : instruction.callees) {
      computation.depth = std::max(computation.depth, callee->depth + 1);
    }
    computation.size += InlinedSize(instruction);
    if (computation.size > frontend::kMaxImportedOps) {
      OverLimit(absl::StrFormat("the program has more than %d ops once its calls are inlined",
                                frontend::kMaxImportedOps));
    }
  }
  CheckDepth(computation.depth);
}

// Null unless `id`, which counts from 1, is in the list.
template <typename List>
const List::value_type* Numbered(const List& list, int id) {
  return id >= 1 && id <= list.size() ? &list[id - 1] : nullptr;
}

}  // namespace

Computations::Computations(const wire::Module& module) : module_(module) {
  for (const wire::Computation& computation : module.computations()) {
    Require(entries_.try_emplace(computation.id(), Entry{&computation}).second,
            "two computations have one id");
  }
}

const Computation& Computations::Decode(int64_t id, int depth) {
  const auto found = entries_.find(id);
  if (found == entries_.end()) Invalid(absl::StrFormat("no computation has the id %d", id));
  auto& [given, decoded] = found->second;
  if (decoded != nullptr) {
    if (decoded->root != nullptr) return *decoded;
    Invalid("the computation " + Printable(given->name()) + " calls itself");
  }
  CheckDepth(depth);
  decoded = std::make_unique<Computation>();
  InstructionsById ids;
  for (const wire::Instruction& fields : given->instructions()) Add(fields, depth, ids, *decoded);
  Instruction* root = ids[LocalId(given->root_id())];
  Require(root != nullptr, "a computation has no root");
  root->is_needed = true;
  FindParameters(*decoded);
  MarkAndMeasure(*decoded);
  decoded->root = root;
  return *decoded;
}

void Computations::Add(const wire::Instruction& fields, int depth, InstructionsById& ids,
                       Computation& to) {
  const ir::Location location = LocationOf(fields.metadata());
  try {
    Instruction instruction = {.fields = fields,
                               .info = FindOpInfo(fields.opcode()),
                               .type = Type(fields.shape()),
                               .position = to.instructions.size(),
                               .location = location,
                               .backend_config = BackendConfigOf(fields)};
    for (const int64_t id : fields.operand_ids()) {
      const auto operand = ids.find(LocalId(id));
      Require(operand != ids.end(), "an operand is not defined before its use");
      instruction.operands.push_back(operand->second);
    }
    for (const int64_t id : fields.called_computation_ids()) {
      instruction.callees.push_back(&Decode(id, depth + 1));
    }
    if (fields.opcode() == "constant") instruction.literal = ReadLiteral(fields.literal());
    Instruction* added = &to.instructions.emplace_back(std::move(instruction));
    Require(ids.emplace(LocalId(fields.id()), added).second, "two instructions have one id");
  } catch (frontend::Refusal& refusal) {
    Blame(fields, location, refusal);
    throw;
  }
}

ir::Location Computations::LocationOf(const wire::Instruction::Metadata& metadata) const {
  ir::SourceLocation location = {Bounded(metadata.source_file()), metadata.source_line(),
                                 metadata.source_column(), Bounded(metadata.op_name())};
  const wire::Module::StackFrames& index = module_.stack_frames();
  const auto* frame = Numbered(index.frames(), metadata.stack_frame_id());
  const auto* line = frame ? Numbered(index.locations(), frame->location_id()) : nullptr;
  if (const std::string* file = line ? Numbered(index.files(), line->file_id()) : nullptr) {
    location = {Bounded(*file), line->line(), line->column(), std::move(location.scope)};
  }
  if (location.file.empty() && location.scope.empty()) return nullptr;
  return std::make_shared<const ir::SourceLocation>(std::move(location));
}

std::string_view Computations::BackendConfigOf(const wire::Instruction& fields) const {
  if (!fields.has_backend_config_payload()) return fields.backend_config();
  const wire::Instruction::Payload& payload = fields.backend_config_payload();
  if (!payload.has_id()) return payload.value();
  Require(payload.id() >= 0 && payload.id() < module_.payloads_size(), "it has no such payload");
  return module_.payloads(static_cast<int>(payload.id()));
}

void Blame(const wire::Instruction& fields, const ir::Location& location,
           frontend::Refusal& refusal) {
  if (std::exchange(refusal.names_op, true)) return;
  refusal.message = absl::StrFormat("HLO %s%s: %s", Printable(fields.opcode()),
                                    location ? " at " + location->ToString() : "", refusal.message);
}

}  // namespace tilerun::hlo
