// The store's files, locks and faults. A new Store stands for a new process.

#include "driver/cache/store.h"

#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <deque>
#include <fstream>
#include <latch>
#include <thread>

#include "absl/strings/str_cat.h"
#include "tests/cache/temporary_folder.h"
#include "tests/status_matchers.h"

namespace tilerun::cache {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

constexpr int64_t kRoomy = 1 << 20;
constexpr int64_t kFourEntries = 4 * 8192;

Digest Key(int number) {
  Hasher hasher;
  hasher.AddNumber(number);
  return hasher.Finish();
}

std::string Contents(int number) { return absl::StrCat(std::string(5000, 'x'), number); }

// Returns whether the entry had to be made.
bool Makes(Store& store, int number, std::chrono::milliseconds patience = 1min) {
  bool made = false;
  const absl::StatusOr<SharedBytes> entry = store.FindOrMake(Key(number), patience, [&] {
    made = true;
    return Contents(number);
  });
  EXPECT_TRUE(entry.ok() && **entry == Contents(number));
  return made;
}

std::string StderrOf(absl::FunctionRef<void()> body) {
  testing::internal::CaptureStderr();
  body();
  return testing::internal::GetCapturedStderr();
}

int64_t OpenFileCount() { return std::distance(fs::directory_iterator("/proc/self/fd"), {}); }

class StoreTest : public testing::Test {
 protected:
  bool NewProcessMakes(int number, int64_t max_bytes = kRoomy) {
    Store store(path_, max_bytes);
    return Makes(store, number);
  }

  fs::path FileOf(int number) const { return path_ / (Key(number).ToHex() + ".entry"); }

  void ExpectHeals() {
    EXPECT_TRUE(NewProcessMakes(0));
    EXPECT_FALSE(NewProcessMakes(0));
  }

  test::TemporaryFolder top_;
  const fs::path path_ = top_.path() / "new" / "cache";
};

TEST_F(StoreTest, KeepsEntriesInMemoryAndOnDisk) {
  Store store(path_, kRoomy);
  EXPECT_TRUE(Makes(store, 0));
  EXPECT_FALSE(NewProcessMakes(0));
  EXPECT_EQ(fs::status(path_).permissions(), fs::perms::owner_all);
  fs::remove_all(path_);
  EXPECT_FALSE(Makes(store, 0));
  EXPECT_TRUE(Makes(store, 1));
  EXPECT_FALSE(NewProcessMakes(1));
}

TEST_F(StoreTest, KeepsNoErrorAndNothingEmpty) {
  Store store(path_, kRoomy);
  EXPECT_THAT(store.FindOrMake(Key(0), 1min, [] { return absl::AbortedError("no"); }),
              test::FailsWith(absl::StatusCode::kAborted, "no"));
  EXPECT_OK(store.FindOrMake(Key(0), 1min, [] { return std::string(); }));
  EXPECT_THAT(top_.Files(), IsEmpty());
  EXPECT_TRUE(Makes(store, 0));
}

TEST_F(StoreTest, MemoryDropsTheEntryUsedLongestAgo) {
  Store store("", 11'000);
  for (const int number : {0, 1, 0, 2}) Makes(store, number);
  EXPECT_FALSE(Makes(store, 0));
  EXPECT_TRUE(Makes(store, 1));
}

TEST_F(StoreTest, DiskDropsTheEntriesUsedLongestAgoAndNoOtherFile) {
  for (int number = 0; number < 4; ++number) {
    NewProcessMakes(number, kFourEntries);
    fs::last_write_time(FileOf(number), fs::file_time_type::clock::now() - (10 - number) * 1h);
  }
  std::ofstream(path_ / "notes.entry") << "mine";
  fs::last_write_time(path_ / "notes.entry", fs::file_time_type::clock::now() - 99h);
  EXPECT_FALSE(NewProcessMakes(0, kFourEntries));
  NewProcessMakes(4, kFourEntries);
  EXPECT_THAT(top_.Files(), testing::UnorderedElementsAre(FileOf(0), FileOf(3), FileOf(4),
                                                          path_ / "notes.entry"));
}

TEST_F(StoreTest, StaysWithinItsSizeEvenIfItsTallyIsLost) {
  for (int number = 0; number < 30; ++number) {
    if (number % 7 == 0) fs::remove(path_ / ".tilerun-tally");
    NewProcessMakes(number, kFourEntries);
    EXPECT_LE(top_.Files().size(), 4u);
    EXPECT_TRUE(fs::exists(FileOf(number)));
  }
}

TEST_F(StoreTest, SkipsAnEntryThatCanNeverFit) {
  EXPECT_TRUE(NewProcessMakes(0, 4096));
  EXPECT_THAT(top_.Files(), IsEmpty());
}

TEST_F(StoreTest, EveryKindOfDamageIsAQuietMissThatHeals) {
  NewProcessMakes(0);
  NewProcessMakes(1);
  const auto size = static_cast<int64_t>(fs::file_size(FileOf(0)));
  EXPECT_THAT(StderrOf([&] {
                for (int64_t at = 0; at < size; at += at < 60 ? 1 : 997) {
                  std::fstream file(FileOf(0));
                  const int byte = file.seekg(at).get();
                  file.seekp(at).put(static_cast<char>(byte ^ 0x10)).flush();
                  ExpectHeals();
                  fs::resize_file(FileOf(0), at);
                  ExpectHeals();
                }
                fs::resize_file(FileOf(0), size + 1);
                ExpectHeals();
                fs::resize_file(FileOf(0), int64_t{1} << 36);
                ExpectHeals();
                fs::rename(FileOf(1), FileOf(0));
                ExpectHeals();
                fs::remove(FileOf(0));
                ASSERT_EQ(mkfifo(FileOf(0).c_str(), 0600), 0);
                ExpectHeals();
                fs::permissions(FileOf(0), fs::perms::others_write, fs::perm_options::add);
                ExpectHeals();
              }),
              IsEmpty());
}

TEST_F(StoreTest, RefusesAFolderThatOthersCanWrite) {
  NewProcessMakes(0);
  for (const fs::perms open : {fs::perms::group_write, fs::perms::others_write}) {
    fs::permissions(path_, fs::perms::owner_all | open);
    Store store(path_, kRoomy);
    const std::string log = StderrOf([&] {
      EXPECT_TRUE(Makes(store, 0));
      EXPECT_TRUE(Makes(store, 1));
      EXPECT_FALSE(Makes(store, 1));
    });
    EXPECT_THAT(log, HasSubstr("others can write"));
    EXPECT_EQ(std::ranges::count(log, '\n'), 1);
    EXPECT_THAT(top_.Files(), SizeIs(1));
  }
}

// Creates the folder, writes, trims and reads.
void UseEveryOperation(const fs::path& path, const FileFaults& faults) {
  Store store(path, 8192, faults);
  for (const int number : {0, 1, 0}) Makes(store, number);
  Store(path, 8192, faults).FindOrMake(Key(0), 1min, [] { return std::string(); }).IgnoreError();
}

TEST_F(StoreTest, AnyFileOperationMayFail) {
  const int64_t open_files = OpenFileCount();
  for (const int error : {EIO, ENOSPC, EROFS, EACCES, ENOENT, EINTR, EMFILE, ENOLCK}) {
    for (const bool lasts : {false, true}) {
      for (int nth = 1, calls = nth; calls >= nth; ++nth) {
        SCOPED_TRACE(absl::StrCat("errno ", error, " at call ", nth, lasts ? " and after" : ""));
        fs::remove_all(top_.path() / "new");
        calls = 0;
        const auto faults = [&] {
          ++calls;
          return calls == nth || (lasts && calls > nth) ? error : 0;
        };
        const std::string log = StderrOf([&] { UseEveryOperation(path_, faults); });
        EXPECT_LE(std::ranges::count(log, '\n'), 2) << log;  // One for each store.
        for (const fs::path& file : top_.Files())
          EXPECT_TRUE(lasts || file.extension() == ".entry");
        NewProcessMakes(0);
        ASSERT_FALSE(NewProcessMakes(0));
        ASSERT_EQ(OpenFileCount(), open_files);
      }
    }
  }
}

TEST_F(StoreTest, AFullDiskCostsOneWarningAndItsEntriesStillServe) {
  NewProcessMakes(0);
  bool is_writing = false;
  Store store(path_, kRoomy, [&] { return std::exchange(is_writing, false) ? ENOSPC : 0; });
  const std::string log = StderrOf([&] {
    for (const int number : {1, 2}) {
      EXPECT_OK(store.FindOrMake(Key(number), 1min, [&] {
        is_writing = true;
        return Contents(number);
      }));
    }
  });
  EXPECT_THAT(log, ContainsRegex("^[^\n]*cannot be written [^\n]*No space left[^\n]*\n$"));
  EXPECT_FALSE(Makes(store, 0));
}

TEST_F(StoreTest, AProcessMayBeKilledAtAnyFileOperation) {
  for (int nth = 1;; ++nth) {
    fs::remove_all(top_.path() / "new");
    const pid_t child = fork();
    if (child == 0) {
      int calls = 0;
      UseEveryOperation(path_, [&] { return ++calls == nth ? raise(SIGKILL) : 0; });
      _exit(0);
    }
    int outcome = 0;
    ASSERT_EQ(waitpid(child, &outcome, 0), child);
    for (const int number : {0, 1}) {
      Store store(path_, kRoomy);
      Makes(store, number, 24h);  // A lock that outlived its holder would time the test out.
      ASSERT_FALSE(NewProcessMakes(number)) << "killed at call " << nth;
    }
    ASSERT_OK_AND_ASSIGN(CacheDirectory folder,
                         CacheDirectory::Open(path_, CacheDirectory::IfMissing::kFail, {}));
    ASSERT_OK(DiskCache(std::move(folder), kRoomy).Clear());
    ASSERT_THAT(top_.Files(), IsEmpty());
    if (WIFEXITED(outcome)) {
      EXPECT_GT(nth, 30);
      break;
    }
  }
}

// Each of `store_count` stores has its share of eight threads.
int CountMakesInARace(const fs::path& path, int store_count) {
  std::deque<Store> stores;
  for (int i = 0; i < store_count; ++i) stores.emplace_back(path, kRoomy);
  std::atomic<int> makes = 0;
  std::latch start(8);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back([&, i] {
      start.arrive_and_wait();
      for (int number = 0; number < 10; ++number) {
        EXPECT_OK(stores[i % store_count].FindOrMake(Key(number), 1h, [&] {
          ++makes;
          std::this_thread::sleep_for(2ms);
          return Contents(number);
        }));
      }
    });
  }
  threads.clear();
  return makes;
}

TEST_F(StoreTest, RacersMakeEachEntryOnce) {
  EXPECT_EQ(CountMakesInARace("", 1), 10);
  EXPECT_EQ(CountMakesInARace(path_ / "a", 8), 10);
  EXPECT_EQ(CountMakesInARace(path_ / "b", 3), 10);
}

TEST_F(StoreTest, AStalledMakerHoldsUpOthersOnlyForTheirPatience) {
  Store stalled(path_, kRoomy);
  Store other(path_, kRoomy);
  EXPECT_OK(stalled.FindOrMake(Key(0), 1min, [&] {
    EXPECT_TRUE(Makes(other, 1, 24h));  // Another key has another lock.
    EXPECT_TRUE(Makes(other, 0, 10ms));
    EXPECT_FALSE(Makes(stalled, 0, 10ms));
    return Contents(0);
  }));
  EXPECT_FALSE(NewProcessMakes(0));
}

TEST_F(StoreTest, AForkedChildDoesNotKeepItsParentsLock) {
  Store store(path_, kRoomy);
  pid_t child = 0;
  EXPECT_OK(store.FindOrMake(Key(0), 1min, [&] {
    child = fork();
    if (child == 0) {
      alarm(600);
      pause();
    }
    return std::string();
  }));
  ASSERT_GT(child, 0);
  EXPECT_TRUE(Makes(store, 0, 24h));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
}

}  // namespace
}  // namespace tilerun::cache
