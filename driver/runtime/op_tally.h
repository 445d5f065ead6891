// Counts which ops a third platform ran itself, and which it left to the host. Any thread may call.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "compiler/compiler.h"

namespace tilerun::runtime {

class OpTally {
 public:
  struct Row {
    proto::OfferedOp op;  // Its `times` are those of all runs.
    std::string line;     // "train.py:12", or empty.
  };

  // That of the process, which counts nothing until it is started.
  static OpTally& Shared();

  void Start() { is_on_ = true; }

  // `number` tells the programs apart.
  void NoteRun(int64_t number, const compiler::CompiledProgram& compiled);

  // One for each op of each program that has run.
  std::vector<Row> Rows() const;

 private:
  struct Program {
    int64_t runs = 0;
    std::vector<Row> rows;  // Of one run.
  };

  std::atomic<bool> is_on_ = false;
  mutable std::mutex mutex_;  // Guards `programs_`.
  std::map<int64_t, Program> programs_;
};

}  // namespace tilerun::runtime
