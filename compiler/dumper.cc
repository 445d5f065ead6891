#include "compiler/dumper.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <fstream>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "compiler/ir/printer.h"

namespace tilerun::compiler {

Dumper::Dumper(const std::string& directory, std::string name) : name_(std::move(name)) {
  if (directory.empty()) return;
  constexpr size_t kMaxNameLength = 100;
  static std::atomic<int> serial = 0;
  std::string safe_name = name_.substr(0, kMaxNameLength);
  std::ranges::replace_if(safe_name, [](char c) { return !absl::ascii_isalnum(c); }, '_');
  folder_ = std::filesystem::path(directory) /
            absl::StrFormat("%d-%04d-%s", getpid(), serial++, safe_name);
}

absl::Status Dumper::Write(std::string_view stage, const ir::Block& main) {
  if (!is_on()) return absl::OkStatus();
  return WriteText(std::string(stage) + ".mlir", ir::Print(main, name_));
}

absl::Status Dumper::WriteText(std::string_view stage_and_suffix, std::string_view text) {
  if (!is_on()) return absl::OkStatus();
  const std::filesystem::path path =
      folder_ / absl::StrFormat("%02d-%s", stage_count_++, stage_and_suffix);
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (!error && !(std::ofstream(path) << text << std::flush)) {
    error = {errno, std::generic_category()};
  }
  if (!error) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrFormat("dump_directory: cannot write %s: %s", path.string(), error.message()));
}

}  // namespace tilerun::compiler
