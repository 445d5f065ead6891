// Every file operation of the cache. Any thread may call.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"

namespace tilerun::cache {

using Deadline = std::chrono::steady_clock::time_point;

// The seam for tests. If set, it runs before each system call, and returns the errno with which
// that fails, or 0.
using FileFaults = std::function<int()>;

// Closes a file descriptor.
class OpenFile {
 public:
  explicit OpenFile(int descriptor) : descriptor_(descriptor) {}
  OpenFile(OpenFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~OpenFile();

  int descriptor() const { return descriptor_; }

 private:
  int descriptor_;
};

// Held until it is destroyed, or its process ends in any way.
class FileLock {
 public:
  explicit FileLock(OpenFile file) : file_(std::move(file)) {}
  FileLock(FileLock&&) = default;
  ~FileLock();

 private:
  OpenFile file_;
};

// A folder that only this user and root can write. It is held open, so the one that was checked is
// the one that is used, whatever happens to its path.
class CacheDirectory {
 public:
  struct File {
    std::string name;
    int64_t size = 0;
    std::chrono::nanoseconds last_use = {};
  };

  enum class IfMissing : uint8_t { kFail, kCreate };

  static absl::StatusOr<CacheDirectory> Open(const std::filesystem::path& path,
                                             IfMissing if_missing, FileFaults faults);

  // Refuses a file that others can write. Marks the file as used, if it may.
  absl::StatusOr<std::string> Read(const std::string& name, int64_t max_size) const;

  // Readers see the old file or the whole new one. A writer that is killed leaves a file whose
  // name starts with `name`.
  absl::Status Replace(const std::string& name,
                       std::initializer_list<std::string_view> parts) const;

  // Adds zeros to a file, whatever others add meanwhile, and returns its new size.
  absl::StatusOr<int64_t> Lengthen(const std::string& name, int64_t count) const;

  // A file that is not there counts as removed.
  absl::Status Remove(const std::string& name) const;

  // The regular files.
  absl::StatusOr<std::vector<File>> List() const;

  // Locks one byte of a file against all other threads and processes. Never remove that file: a
  // latecomer would lock a new one.
  absl::StatusOr<FileLock> Lock(const std::string& name, int64_t byte, Deadline deadline) const;

 private:
  CacheDirectory(OpenFile folder, FileFaults faults)
      : folder_(std::move(folder)), faults_(std::move(faults)) {}

  absl::StatusOr<OpenFile> OpenInside(const std::string& name, int flags) const;
  absl::Status WriteAll(const OpenFile& file, std::string_view bytes) const;

  OpenFile folder_;
  FileFaults faults_;
};

}  // namespace tilerun::cache
