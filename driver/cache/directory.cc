#include "driver/cache/directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <thread>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace tilerun::cache {
namespace {

using FileStatus = struct stat;

// Makes a system call, and returns its result.
template <typename SystemCall>
auto Call(const FileFaults& faults, const char* what, SystemCall call)
    -> absl::StatusOr<decltype(call())> {
  int error = faults ? faults() : 0;
  while (error == 0 || error == EINTR) {
    if (const auto result = call(); result >= 0) return result;
    error = errno;
  }
  return absl::ErrnoToStatus(error, what);
}

absl::StatusOr<FileStatus> StatusOf(const FileFaults& faults, const OpenFile& file) {
  FileStatus status = {};
  TILERUN_RETURN_IF_ERROR(
      Call(faults, "stat", [&] { return fstat(file.descriptor(), &status); }).status());
  return status;
}

// Whoever can write an entry can run code in every process that reads it.
absl::Status CheckPrivate(const FileStatus& status) {
  if (status.st_uid != geteuid() && status.st_uid != 0) {
    return absl::PermissionDeniedError("another user owns it, and entries hold machine code");
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return absl::PermissionDeniedError(
        "others can write to it, and entries hold machine code; use chmod go-w");
  }
  return absl::OkStatus();
}

absl::Status CreateFolders(const FileFaults& faults, const std::filesystem::path& path) {
  const auto create = [&] {
    const absl::Status status =
        Call(faults, "mkdir", [&] { return mkdir(path.c_str(), S_IRWXU); }).status();
    return absl::IsAlreadyExists(status) ? absl::OkStatus() : status;
  };
  absl::Status status = create();
  if (!absl::IsNotFound(status) || !path.has_relative_path()) return status;
  TILERUN_RETURN_IF_ERROR(CreateFolders(faults, path.parent_path()));
  return create();
}

int SetLock(const OpenFile& file, int16_t type, int64_t start, int64_t length) {
  // Unlike a plain lock, this belongs to the open file and not to the whole process.
  struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = length};
  return fcntl(file.descriptor(), F_OFD_SETLK, &range);
}

}  // namespace

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

FileLock::~FileLock() {
  // Closing is not enough: a child that was forked meanwhile has the file open too.
  if (file_.descriptor() >= 0) SetLock(file_, F_UNLCK, 0, 0);
}

absl::StatusOr<CacheDirectory> CacheDirectory::Open(const std::filesystem::path& path,
                                                    IfMissing if_missing, FileFaults faults) {
  const auto open_folder = [&] { return open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); };
  absl::StatusOr<int> descriptor = Call(faults, "open", open_folder);
  if (absl::IsNotFound(descriptor.status()) && if_missing == IfMissing::kCreate) {
    TILERUN_RETURN_IF_ERROR(CreateFolders(faults, path));
    descriptor = Call(faults, "open", open_folder);
  }
  if (!descriptor.ok()) return descriptor.status();
  OpenFile folder(*descriptor);
  TILERUN_ASSIGN_OR_RETURN(const FileStatus status, StatusOf(faults, folder));
  TILERUN_RETURN_IF_ERROR(CheckPrivate(status));
  return CacheDirectory(std::move(folder), std::move(faults));
}

absl::StatusOr<OpenFile> CacheDirectory::OpenInside(const std::string& name, int flags) const {
  // Without O_NONBLOCK, a pipe in the place of a file would hang us.
  TILERUN_ASSIGN_OR_RETURN(const int descriptor, Call(faults_, "open", [&] {
                             return openat(folder_.descriptor(), name.c_str(),
                                           flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0644);
                           }));
  return OpenFile(descriptor);
}

absl::Status CacheDirectory::WriteAll(const OpenFile& file, std::string_view bytes) const {
  while (!bytes.empty()) {
    const auto write_some = [&] { return write(file.descriptor(), bytes.data(), bytes.size()); };
    TILERUN_ASSIGN_OR_RETURN(const ssize_t count, Call(faults_, "write", write_some));
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> CacheDirectory::Read(const std::string& name, int64_t max_size) const {
  TILERUN_ASSIGN_OR_RETURN(const OpenFile file, OpenInside(name, O_RDONLY));
  TILERUN_ASSIGN_OR_RETURN(const FileStatus status, StatusOf(faults_, file));
  TILERUN_RETURN_IF_ERROR(CheckPrivate(status));
  if (!S_ISREG(status.st_mode)) return absl::DataLossError("it is not a regular file");
  if (status.st_size > max_size) return absl::DataLossError("it is too large");

  std::string bytes(status.st_size, '\0');
  for (size_t done = 0; done < bytes.size();) {
    const auto read_some = [&] {
      return read(file.descriptor(), &bytes[done], bytes.size() - done);
    };
    TILERUN_ASSIGN_OR_RETURN(const ssize_t count, Call(faults_, "read", read_some));
    if (count == 0) return absl::DataLossError("it shrank while it was read");
    done += count;
  }
  Call(faults_, "touch", [&] { return futimens(file.descriptor(), nullptr); }).IgnoreError();
  return bytes;
}

absl::Status CacheDirectory::Replace(const std::string& name,
                                     std::initializer_list<std::string_view> parts) const {
  const std::string temporary =
      absl::StrFormat("%s.%d.%d.%d", name, getpid(), gettid(),
                      std::chrono::system_clock::now().time_since_epoch().count());
  // There is no fsync, which would cost more than most compiles. Checksums find what a loss of
  // power leaves.
  const auto write_temporary = [&]() -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const OpenFile file,
                             OpenInside(temporary, O_WRONLY | O_CREAT | O_EXCL));
    for (const std::string_view part : parts) TILERUN_RETURN_IF_ERROR(WriteAll(file, part));
    return absl::OkStatus();
  };
  const auto publish = [&] {
    return renameat(folder_.descriptor(), temporary.c_str(), folder_.descriptor(), name.c_str());
  };
  absl::Status status = write_temporary();
  if (status.ok()) status = Call(faults_, "rename", publish).status();
  if (!status.ok()) Remove(temporary).IgnoreError();
  return status;
}

absl::StatusOr<int64_t> CacheDirectory::Lengthen(const std::string& name, int64_t count) const {
  TILERUN_ASSIGN_OR_RETURN(const OpenFile file, OpenInside(name, O_WRONLY | O_CREAT | O_APPEND));
  TILERUN_RETURN_IF_ERROR(WriteAll(file, std::string(count, '\0')));
  TILERUN_ASSIGN_OR_RETURN(const FileStatus status, StatusOf(faults_, file));
  return status.st_size;
}

absl::Status CacheDirectory::Remove(const std::string& name) const {
  const auto remove = [&] { return unlinkat(folder_.descriptor(), name.c_str(), 0); };
  const absl::Status status = Call(faults_, "remove", remove).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<std::vector<CacheDirectory::File>> CacheDirectory::List() const {
  dirent** entries = nullptr;
  const auto scan = [&] {
    return scandirat(folder_.descriptor(), ".", &entries, nullptr, nullptr);
  };
  TILERUN_ASSIGN_OR_RETURN(const int count, Call(faults_, "list", scan));
  const auto free_all = [count](dirent** all) {
    std::for_each_n(all, count, std::free);
    std::free(static_cast<void*>(all));
  };
  const std::unique_ptr<dirent*[], decltype(free_all)> owned(entries, free_all);

  std::vector<File> files;
  for (int i = 0; i < count; ++i) {
    FileStatus status = {};
    const auto examine = [&] {
      return fstatat(folder_.descriptor(), owned[i]->d_name, &status, AT_SYMLINK_NOFOLLOW);
    };
    if (!Call(faults_, "stat", examine).ok() || !S_ISREG(status.st_mode)) continue;
    files.push_back({owned[i]->d_name, status.st_size,
                     std::chrono::seconds(status.st_mtim.tv_sec) +
                         std::chrono::nanoseconds(status.st_mtim.tv_nsec)});
  }
  return files;
}

absl::StatusOr<FileLock> CacheDirectory::Lock(const std::string& name, int64_t byte,
                                              Deadline deadline) const {
  constexpr std::chrono::microseconds kLongestPause(10'000);
  TILERUN_ASSIGN_OR_RETURN(OpenFile file, OpenInside(name, O_WRONLY | O_CREAT));
  const auto try_lock = [&] {
    if (SetLock(file, F_WRLCK, byte, 1) == 0) return 1;
    return errno == EAGAIN || errno == EACCES ? 0 : -1;
  };
  // The system has no lock with a time limit.
  for (std::chrono::microseconds pause(250);; pause = std::min(2 * pause, kLongestPause)) {
    TILERUN_ASSIGN_OR_RETURN(const int is_taken, Call(faults_, "lock", try_lock));
    if (is_taken == 1) return FileLock(std::move(file));
    if (std::chrono::steady_clock::now() >= deadline) {
      return absl::DeadlineExceededError("its holder keeps the lock for too long");
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace tilerun::cache
