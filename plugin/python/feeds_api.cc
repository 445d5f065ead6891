// The C functions behind tilerun/_feeds/native.py.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/export.h"
#include "base/status.h"
#include "driver/executor/executor.h"
#include "feeds/host_embedding.h"
#include "feeds/infeed.h"
#include "feeds/outfeed.h"
#include "feeds/registry.h"
#include "plugin/python/report.h"

namespace tilerun::plugin {

// Python's share of a feed.
struct HostFeed {
  std::shared_ptr<feeds::Feed> feed;
  feeds::Handle handle = 0;

  feeds::Infeed& infeed() const { return static_cast<feeds::Infeed&>(*feed); }
  feeds::Outfeed& outfeed() const { return static_cast<feeds::Outfeed&>(*feed); }
};

struct HostSpec {
  const char* signature;
  const int64_t* leaf_bytes;
  int64_t leaf_count;

  feeds::ElementSpec Read() const { return {signature, {leaf_bytes, leaf_bytes + leaf_count}}; }
};

// What every constructor takes, and what it gives.
struct NewFeed {
  const char* label;
  const char* name;
  HostFeed* feed;
  feeds::Handle handle;

  absl::Status Open(std::shared_ptr<feeds::Feed> opened) {
    auto share = std::make_unique<HostFeed>(std::move(opened));
    TILERUN_ASSIGN_OR_RETURN(handle, feeds::Register(share->feed, name));
    share->handle = handle;
    feed = share.release();
    return absl::OkStatus();
  }
};

namespace {

feeds::Duration FromSeconds(double seconds) {
  using Seconds = std::chrono::duration<double>;
  return std::chrono::duration_cast<feeds::Duration>(
      std::min<Seconds>(Seconds(seconds), feeds::kForever));
}

}  // namespace

extern "C" {

TILERUN_API int tilerun_feed_close(const HostFeed* feed) {
  return ReportUnlessForked([&] {
    feed->feed->Close();
    feeds::Unregister(feed->handle, *feed->feed);
  });
}

// Only after tilerun_feed_close.
TILERUN_API void tilerun_feed_destroy(const HostFeed* feed) {
  ReportUnlessForked([&] { delete feed; });
}

TILERUN_API void tilerun_feed_stats(const HostFeed* feed, feeds::Stats* stats) {
  const auto* infeed = dynamic_cast<const feeds::Infeed*>(feed->feed.get());
  *stats = infeed != nullptr ? infeed->stats() : feed->outfeed().stats();
}

// Returns a feeds::Need.
TILERUN_API int tilerun_feed_wait(const HostFeed* feed, double* seconds) {
  const feeds::Wait wait = feed->feed->wait();
  *seconds = std::chrono::duration<double>(wait.length).count();
  return static_cast<int>(wait.need);
}

TILERUN_API void tilerun_feed_interrupt(const HostFeed* feed) { feed->feed->Interrupt(); }

TILERUN_API void tilerun_feed_excuse(const HostFeed* feed, int excuse) {
  feed->feed->set_excuse(static_cast<feeds::Excuse>(excuse));
}

TILERUN_API int tilerun_feed_has_failure(const HostFeed* feed, bool* has_failure) {
  return ReportUnlessForked([&] { *has_failure = !feed->feed->failures().empty(); });
}

// Leaves `error` alone if there is none.
TILERUN_API int tilerun_feed_take_failure(const HostFeed* feed, bool even_if_seen,
                                          const char** error) {
  return ReportUnlessForked([&] {
    const absl::Status failure = feed->feed->failures().Take(even_if_seen);
    if (!failure.ok()) *error = LendText(failure.ToString());
  });
}

TILERUN_API void tilerun_infeed_cut_short(const HostFeed* feed) { feed->infeed().CutShort(); }

// Without `arrays`, the caller fills the feed.
TILERUN_API int tilerun_infeed_open(NewFeed* opened, const HostSpec* spec, int64_t prefetch,
                                    int64_t io_batch, int64_t position, double timeout,
                                    bool synthetic, const std::byte* const* arrays,
                                    int64_t epoch_length, int64_t length) {
  return Report([&]() -> absl::Status {
    std::optional<feeds::ArraySource> source;
    if (arrays != nullptr) source = {{arrays, arrays + spec->leaf_count}, epoch_length, length};
    TILERUN_ASSIGN_OR_RETURN(
        std::shared_ptr<feeds::Infeed> feed,
        feeds::Infeed::Create(opened->label, spec->Read(),
                              {prefetch, io_batch, position, FromSeconds(timeout), synthetic},
                              std::move(source)));
    return opened->Open(std::move(feed));
  });
}

// Waits for an empty batch, and says where each of its leaves is. `count` is 0 once the feed is
// closed. Runs may wait for the calling thread, so what it launches overtakes them from now on.
TILERUN_API int tilerun_infeed_reserve(const HostFeed* feed, int64_t leaf_count, std::byte** leaves,
                                       int64_t* count) {
  return Report([&] {
    Executor::ServeRunsOnThisThread();
    feeds::Ring& ring = *feed->infeed().ring();
    const feeds::Ring::Window window = ring.Reserve(feeds::kForever);
    *count = window.count;
    for (int64_t i = 0; i < leaf_count && window.count > 0; ++i) {
      leaves[i] = ring.Address(window, i);
    }
    return absl::OkStatus();
  });
}

// Commits one element, and returns whether more are wanted. It never blocks.
TILERUN_API bool tilerun_infeed_commit(const HostFeed* feed) {
  feeds::Ring& ring = *feed->infeed().ring();
  ring.Commit(1);
  return !ring.finished();
}

// `code` is an absl::StatusCode, and OK is the end of the data.
TILERUN_API int tilerun_infeed_finish(const HostFeed* feed, int code, const char* message) {
  return Report([&] {
    feed->infeed().ring()->Finish({static_cast<absl::StatusCode>(code), message});
    return absl::OkStatus();
  });
}

// `spec` may be null.
TILERUN_API int tilerun_outfeed_open(NewFeed* opened, const HostSpec* spec, bool last_only,
                                     int64_t capacity_bytes, double timeout) {
  return Report([&]() -> absl::Status {
    auto feed = std::make_shared<feeds::Outfeed>(
        opened->label, feeds::OutfeedOptions{last_only, capacity_bytes, FromSeconds(timeout)});
    if (spec != nullptr) TILERUN_RETURN_IF_ERROR(feed->Accept(spec->Read()));
    return opened->Open(std::move(feed));
  });
}

// If `count` is not 0, `signature` is set, and lasts as long as the feed.
TILERUN_API int tilerun_outfeed_await(const HostFeed* feed, double patience, int64_t* count,
                                      const char** signature) {
  return Report([&] {
    *count = feed->outfeed().Await(FromSeconds(patience));
    if (*count > 0) *signature = feed->outfeed().spec()->signature.c_str();
    return absl::OkStatus();
  });
}

TILERUN_API int tilerun_outfeed_take(const HostFeed* feed, std::byte* const* arrays, int64_t limit,
                                     int64_t* count) {
  return Report([&] {
    *count = feed->outfeed().Take({arrays, feed->outfeed().spec()->leaf_bytes.size()}, limit);
    return absl::OkStatus();
  });
}

// `float_bytes` is 4 or 8 for a table of such floats that may be updated, and otherwise 0.
TILERUN_API int tilerun_embedding_open(NewFeed* opened, const HostSpec* row, std::byte* rows,
                                       int64_t row_count, int float_bytes, bool accumulate) {
  return Report([&] {
    feeds::HostEmbedding::Table table = {rows, row_count, row->Read()};
    if (float_bytes != 0) {
      table.update_type = float_bytes == sizeof(float) ? ElementType::kF32 : ElementType::kF64;
    }
    return opened->Open(
        std::make_shared<feeds::HostEmbedding>(opened->label, std::move(table), accumulate));
  });
}

}  // extern "C"
}  // namespace tilerun::plugin
