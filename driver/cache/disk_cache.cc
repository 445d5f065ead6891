#include "driver/cache/disk_cache.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <system_error>
#include <vector>

#include "absl/strings/ascii.h"
#include "base/arithmetic.h"
#include "base/log.h"
#include "base/status.h"
#include "driver/cache/envelope.h"

namespace tilerun::cache {
namespace {

constexpr std::string_view kSuffix = ".entry";
constexpr const char* kLockFile = ".tilerun-lock";

// Has one byte for each block that has been written. Appending needs no lock, the contents cannot
// be damaged, and a writer lists the folder only when this is too long or has been lost.
constexpr const char* kTallyFile = ".tilerun-tally";
constexpr int64_t kBlockBytes = 4096;

int64_t BlocksOf(int64_t bytes) { return CeilDiv(bytes, kBlockBytes); }

std::string NameOf(const Digest& key) { return key.ToHex().append(kSuffix); }

// Also true of what a killed writer left.
bool IsEntry(std::string_view name) {
  constexpr size_t kDigits = 2 * sizeof(Digest);
  return name.size() > kDigits && name.substr(kDigits).starts_with(kSuffix) &&
         std::ranges::all_of(name.substr(0, kDigits), absl::ascii_isxdigit);
}

// Empty unless the variable holds an absolute path, as XDG's rules have it.
std::filesystem::path PathIn(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && value[0] == '/' ? value : "";
}

}  // namespace

std::filesystem::path DirectoryFor(const config::Cache& options) {
  const std::filesystem::path home = PathIn("HOME");
  if (const std::string& given = options.directory(); !given.empty()) {
    if (given.starts_with("~/") && !home.empty()) return home / given.substr(2);
    std::error_code ignored;
    return std::filesystem::absolute(given, ignored);
  }
  std::filesystem::path caches = PathIn("XDG_CACHE_HOME");
  if (caches.empty() && !home.empty()) caches = home / ".cache";
  return caches.empty() ? caches : caches / "tilerun" / "executables";
}

std::optional<std::string> DiskCache::Read(const Digest& key) const {
  const std::string name = NameOf(key);
  absl::StatusOr<std::string> file = folder_.Read(name, kHeaderBytes + kMaxContentBytes);
  const absl::Status status =
      file.ok() ? OpenEnvelope(kCacheEntry, *file, key.view()).status() : file.status();
  if (status.ok()) return std::move(file->erase(0, kHeaderBytes));
  if (!absl::IsNotFound(status)) {
    Log(LogLevel::kInfo, "ignored the cache entry %s: %s", name, status.message());
  }
  return std::nullopt;
}

absl::Status DiskCache::Write(const Digest& key, std::string_view contents) const {
  const int64_t blocks = BlocksOf(int64_t{kHeaderBytes} + std::ssize(contents));
  if (blocks * kBlockBytes > max_bytes_) return absl::OkStatus();
  const std::string name = NameOf(key);
  TILERUN_RETURN_IF_ERROR(
      folder_.Replace(name, {MakeHeader(kCacheEntry, contents, key.view()), contents}));
  TILERUN_ASSIGN_OR_RETURN(const int64_t tally, folder_.Lengthen(kTallyFile, blocks));
  const bool tally_is_new = tally <= blocks;
  return tally_is_new || tally * kBlockBytes > max_bytes_ ? Trim(name) : absl::OkStatus();
}

absl::Status DiskCache::Trim(const std::string& newest) const {
  // In this order, an entry that is written meanwhile is counted at least once.
  TILERUN_RETURN_IF_ERROR(folder_.Remove(kTallyFile));
  TILERUN_ASSIGN_OR_RETURN(std::vector<CacheDirectory::File> files, ListEntries());
  int64_t blocks = 0;
  for (const CacheDirectory::File& file : files) blocks += BlocksOf(file.size);

  // Some room is left, or every write to a full cache would list it.
  const int64_t goal = max_bytes_ - (blocks * kBlockBytes > max_bytes_ ? max_bytes_ / 10 : 0);
  std::ranges::sort(files, {}, &CacheDirectory::File::last_use);
  for (const CacheDirectory::File& file : files) {
    if (blocks * kBlockBytes <= goal) break;
    if (file.name == newest) continue;
    TILERUN_RETURN_IF_ERROR(folder_.Remove(file.name));
    blocks -= BlocksOf(file.size);
  }
  return folder_.Lengthen(kTallyFile, blocks).status();
}

absl::StatusOr<FileLock> DiskCache::Lock(const Digest& key, Deadline deadline) const {
  uint32_t bits = 0;  // Some network file systems lock no byte past 2^31.
  std::memcpy(&bits, key.bytes.data(), sizeof(bits));
  return folder_.Lock(kLockFile, bits >> 2, deadline);
}

absl::StatusOr<std::vector<CacheDirectory::File>> DiskCache::ListEntries() const {
  TILERUN_ASSIGN_OR_RETURN(std::vector<CacheDirectory::File> files, folder_.List());
  std::erase_if(files, [](const CacheDirectory::File& file) { return !IsEntry(file.name); });
  return files;
}

absl::StatusOr<DiskCache::Usage> DiskCache::Measure() const {
  TILERUN_ASSIGN_OR_RETURN(const std::vector<CacheDirectory::File> files, ListEntries());
  Usage usage;
  for (const CacheDirectory::File& file : files) {
    if (file.name.ends_with(kSuffix)) ++usage.entries;
    usage.bytes += BlocksOf(file.size) * kBlockBytes;
  }
  return usage;
}

absl::Status DiskCache::Clear() const {
  TILERUN_ASSIGN_OR_RETURN(const std::vector<CacheDirectory::File> files, ListEntries());
  for (const CacheDirectory::File& file : files) TILERUN_RETURN_IF_ERROR(folder_.Remove(file.name));
  return folder_.Remove(kTallyFile);
}

}  // namespace tilerun::cache
