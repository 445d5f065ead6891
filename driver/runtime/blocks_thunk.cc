#include "driver/runtime/blocks_thunk.h"

#include <cstring>
#include <limits>
#include <mutex>
#include <utility>

#include "base/scratch.h"
#include "base/tasks/parallel.h"
#include "base/tasks/siblings.h"

namespace tilerun::runtime {
namespace {

class BlocksThunk final : public Thunk {
 public:
  BlocksThunk(ThunkInfo info, const proto::Thunk::Blocks& blocks, std::unique_ptr<Thunk> body)
      : Thunk(std::move(info)),
        body_(std::move(body)),
        task_count_(blocks.task_count()),
        trips_per_task_(blocks.trips_per_task()),
        scratch_size_(blocks.scratch_size()),
        counter_offset_(blocks.counter_offset()) {}

  absl::Status Prepare(PrepareContext& outer) override {
    if (task_count_ < 1 || trips_per_task_ < 1 ||
        trips_per_task_ > std::numeric_limits<int32_t>::max() / task_count_ ||
        counter_offset_ < 0 || counter_offset_ > scratch_size_ - int64_t{sizeof(int32_t)}) {
      return absl::InvalidArgumentError("its counts or its counter are out of range");
    }
    const ScopedSiblings siblings(task_count_);
    PrepareContext context = {.cliques = outer.cliques};
    absl::Status status;
    Walk(*body_, [&](Thunk& thunk) {
      if (status.ok()) status = thunk.Prepare(context);
    });
    counter_count_ = context.counter_count;
    staged_ = std::move(context.staged);
    return status;
  }

 private:
  absl::Status Perform(RunContext& run) const override {
    std::mutex mutex;
    absl::Status failure;
    ParallelFor(task_count_, [&](int64_t task) {
      const absl::Status status = RunTask(task, run);
      if (status.ok()) return;
      const std::scoped_lock lock(mutex);
      failure.Update(status);
    });
    return failure;
  }

  absl::Status RunTask(int64_t task, const RunContext& run) const {
    const ScopedSiblings siblings(task_count_);
    const ScratchBytes scratch(scratch_size_);
    const auto passed = run.Addresses(inputs(), outputs());
    absl::FixedArray<std::byte*> allocations(passed.size() + 1, scratch.data());
    std::ranges::copy(passed, allocations.begin());
    RunContext own(run, allocations, counter_count_);
    for (const Thunk* thunk : staged_) thunk->Initialize(own);
    absl::Status status;
    for (int64_t i = 0; i < trips_per_task_ && status.ok(); ++i) {
      const auto trip = static_cast<int32_t>(task * trips_per_task_ + i);
      std::memcpy(scratch.data() + counter_offset_, &trip, sizeof(trip));
      status = body_->Execute(own);
    }
    return status;
  }

  const std::unique_ptr<Thunk> body_;
  const int64_t task_count_, trips_per_task_, scratch_size_, counter_offset_;
  int counter_count_ = 0;
  std::vector<const Thunk*> staged_;
};

}  // namespace

std::unique_ptr<Thunk> MakeBlocksThunk(ThunkInfo info, const proto::Thunk::Blocks& blocks,
                                       std::unique_ptr<Thunk> body) {
  return std::make_unique<BlocksThunk>(std::move(info), blocks, std::move(body));
}

}  // namespace tilerun::runtime
