#include "driver/cache/store.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "base/log.h"
#include "base/status.h"

namespace tilerun::cache {
namespace {

constexpr int64_t kMaxMemoryBytes = int64_t{64} << 20;

}  // namespace

// Keeps this process's other threads from working on a key, until their deadlines.
class Store::Turn {
 public:
  Turn(Store& store, const Digest& key, Deadline deadline) : store_(store), key_(key) {
    std::unique_lock lock(store_.mutex_);
    store_.turn_ended_.wait_until(lock, deadline,
                                  [this] { return !store_.busy_keys_.contains(key_); });
    store_.busy_keys_.insert(key_);
  }

  Turn(const Turn&) = delete;

  // One that jumped the queue ends the stalled turn too, so that nobody else waits for it.
  ~Turn() {
    const std::scoped_lock lock(store_.mutex_);
    store_.busy_keys_.erase(key_);
    store_.turn_ended_.notify_all();
  }

 private:
  Store& store_;
  const Digest key_;
};

Store::Store(std::filesystem::path directory, int64_t max_bytes, FileFaults faults)
    : directory_(std::move(directory)),
      max_bytes_(max_bytes),
      faults_(std::move(faults)),
      memory_(std::min(max_bytes, kMaxMemoryBytes)) {}

absl::StatusOr<SharedBytes> Store::FindOrMake(const Digest& key, std::chrono::milliseconds patience,
                                              Maker make) {
  const Deadline deadline = std::chrono::steady_clock::now() + patience;
  const Turn turn(*this, key, deadline);
  if (SharedBytes found = memory_.Find(key)) return found;
  TILERUN_ASSIGN_OR_RETURN(std::string contents, ReadOrMake(key, deadline, make));
  auto shared = std::make_shared<const std::string>(std::move(contents));
  if (!shared->empty()) memory_.Insert(key, shared);
  return shared;
}

absl::StatusOr<std::string> Store::ReadOrMake(const Digest& key, Deadline deadline, Maker make) {
  if (directory_.empty()) return make();
  // Opened each time, as users may remove the folder while we run.
  absl::StatusOr<CacheDirectory> folder =
      CacheDirectory::Open(directory_, CacheDirectory::IfMissing::kCreate, faults_);
  if (!folder.ok()) {
    WarnOnce("is not used", folder.status());
    return make();
  }
  const DiskCache disk(*std::move(folder), max_bytes_);
  if (std::optional<std::string> found = disk.Read(key)) return *std::move(found);

  const absl::StatusOr<FileLock> lock = disk.Lock(key, deadline);  // We carry on without it.
  if (std::optional<std::string> found = disk.Read(key)) return *std::move(found);
  TILERUN_ASSIGN_OR_RETURN(std::string contents, make());
  if (contents.empty()) return contents;
  // NOT_FOUND means that somebody cleared the cache meanwhile.
  if (const absl::Status status = disk.Write(key, contents);
      !status.ok() && !absl::IsNotFound(status)) {
    WarnOnce("cannot be written", status);
  }
  return contents;
}

void Store::WarnOnce(const char* consequence, const absl::Status& status) {
  if (warned_.exchange(true)) return;
  Log(LogLevel::kWarning, "the cache folder %s %s (%s); the next process will compile again",
      directory_.string(), consequence, status.message());
}

}  // namespace tilerun::cache
