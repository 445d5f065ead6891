#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/statusor.h"
#include "config/options.pb.h"
#include "driver/cache/digest.h"
#include "driver/cache/directory.h"

namespace tilerun::cache {

// The absolute path of the cache's folder. Empty if the options name none and the user has no home.
std::filesystem::path DirectoryFor(const config::Cache& options);

// The entries in a folder, which any number of threads and processes share. Files with other names
// are left alone.
class DiskCache {
 public:
  struct Usage {
    int64_t entries = 0;
    int64_t bytes = 0;
  };

  DiskCache(CacheDirectory folder, int64_t max_bytes)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // Nothing if the entry is missing, unreadable or damaged.
  std::optional<std::string> Read(const Digest& key) const;

  // Makes room by removing the entries used longest ago. Skips one that could never fit.
  absl::Status Write(const Digest& key, std::string_view contents) const;

  // Only spares work: reading and writing are safe without it.
  absl::StatusOr<FileLock> Lock(const Digest& key, Deadline deadline) const;

  absl::StatusOr<Usage> Measure() const;
  absl::Status Clear() const;

 private:
  absl::StatusOr<std::vector<CacheDirectory::File>> ListEntries() const;
  absl::Status Trim(const std::string& newest) const;

  CacheDirectory folder_;
  int64_t max_bytes_;
};

}  // namespace tilerun::cache
