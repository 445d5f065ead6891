#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"

namespace tilerun::codegen {

// Object files, linked into this process for as long as this lives. Any thread may call.
class LoadedCode {
 public:
  // With no objects, LLVM is not touched.
  static absl::StatusOr<std::unique_ptr<LoadedCode>> Load(
      std::span<const std::string_view> objects);
  ~LoadedCode();

  // The address of a function of abi.h. `describe` gives its name for perf, if that is wanted.
  absl::StatusOr<void*> Lookup(const std::string& symbol,
                               absl::FunctionRef<std::string()> describe) const;

 private:
  struct Library;
  LoadedCode();

  std::unique_ptr<Library> library_;
};

}  // namespace tilerun::codegen
