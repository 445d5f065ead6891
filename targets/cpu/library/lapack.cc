#include "targets/cpu/library/lapack.h"

#include <dlfcn.h>

#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "base/status.h"

namespace tilerun::library {
namespace {

struct Library {
  std::mutex mutex;  // Guards the fields below.
  std::string path = "libscipy_openblas.so";
  void* handle = nullptr;  // Never closed.
};

Library& TheLibrary() {
  static auto* const library = new Library;
  return *library;
}

absl::Status LoadError() {
  return absl::FailedPreconditionError(absl::StrCat(
      "cannot load LAPACK (", dlerror(), "); install it with `pip install scipy-openblas32`"));
}

}  // namespace

void SetLapackPath(std::string path) {
  Library& library = TheLibrary();
  const std::scoped_lock lock(library.mutex);
  library.path = std::move(path);
}

absl::Status LoadLapack() {
  Library& library = TheLibrary();
  const std::scoped_lock lock(library.mutex);
  if (library.handle != nullptr) return absl::OkStatus();
  void* handle = dlopen(library.path.c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) return LoadError();
  // Its own threads would fight the pool and make results depend on their number. Its test for
  // NaN would refuse inputs whose NaNs should spread.
  for (const auto& [name, value] :
       {std::pair("scipy_openblas_set_num_threads", 1), {"scipy_LAPACKE_set_nancheck", 0}}) {
    void* set = dlsym(handle, name);
    if (set == nullptr) return LoadError();
    reinterpret_cast<void (*)(int)>(set)(value);
  }
  library.handle = handle;
  return absl::OkStatus();
}

void* lapack::FindSymbol(std::string_view interface, char type, std::string_view name) {
  Library& library = TheLibrary();
  const std::scoped_lock lock(library.mutex);
  const std::string full_name =
      std::string("scipy_").append(interface).append(1, type).append(name);
  void* symbol = dlsym(library.handle, full_name.c_str());
  TILERUN_CHECK(symbol != nullptr);
  return symbol;
}

}  // namespace tilerun::library
