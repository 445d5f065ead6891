#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "compiler/ir/ir.h"

namespace tilerun::compiler {

// Writes the stages of one compile as DIRECTORY/PID-SERIAL-MODULE/NN-STAGE.SUFFIX.
class Dumper {
 public:
  // With an empty `directory`, it writes nothing.
  Dumper(const std::string& directory, std::string name);

  bool is_on() const { return !folder_.empty(); }

  absl::Status Write(std::string_view stage, const ir::Block& main);
  absl::Status WriteText(std::string_view stage_and_suffix, std::string_view text);

 private:
  std::string name_;
  std::filesystem::path folder_;
  int stage_count_ = 0;
};

}  // namespace tilerun::compiler
