#include "driver/runtime/op_tally.h"

#include "absl/strings/str_cat.h"

namespace tilerun::runtime {
namespace {

std::string LineOf(const proto::OfferedOp& op, const compiler::CompiledProgram& compiled) {
  if (op.origin() < 0 || op.origin() >= std::ssize(compiled.locations)) return "";
  const ir::Location& location = compiled.locations[op.origin()];
  if (location == nullptr || location->file.empty()) return "";
  return absl::StrCat(location->file, ":", location->line);
}

}  // namespace

OpTally& OpTally::Shared() {
  static auto* const tally = new OpTally;
  return *tally;
}

void OpTally::NoteRun(int64_t number, const compiler::CompiledProgram& compiled) {
  if (!is_on_) return;
  const std::scoped_lock lock(mutex_);
  Program& program = programs_[number];
  if (program.runs++ > 0) return;
  for (const proto::OfferedOp& op : compiled.program.offered_ops()) {
    program.rows.push_back({op, LineOf(op, compiled)});
  }
}

std::vector<OpTally::Row> OpTally::Rows() const {
  const std::scoped_lock lock(mutex_);
  std::vector<Row> rows;
  for (const auto& [number, program] : programs_) {
    for (const Row& row : program.rows) {
      rows.emplace_back(row).op.set_times(row.op.times() * static_cast<double>(program.runs));
    }
  }
  return rows;
}

}  // namespace tilerun::runtime
