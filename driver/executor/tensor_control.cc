#include "driver/executor/tensor_control.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/packing.h"
#include "base/status.h"
#include "driver/executor/executor_core.h"
#include "driver/executor/transfer.h"

namespace tilerun {
namespace {

// Copying this much takes less time than handing the job to another thread.
constexpr int64_t kMaxQuickCopyBytes = 64 << 10;

absl::Status CheckHostArray(const Shape& shape, const std::byte* data,
                            std::span<const int64_t> byte_strides) {
  if (!byte_strides.empty() && std::ssize(byte_strides) != shape.rank()) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%d strides were given for %s", byte_strides.size(), shape.ToString()));
  }
  if (data == nullptr && shape.byte_size() > 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the host's address for %s is null", shape.ToString()));
  }
  return absl::OkStatus();
}

absl::Status NotAnArray() {
  return absl::InvalidArgumentError("this needs an array, and was given a tuple");
}

absl::StatusOr<BlockRef> AllocateArray(Executor& executor, const Shape& shape,
                                       Residency residency) {
  absl::StatusOr<BlockRef> block =
      executor.core().Allocate(StoredBytes(shape), residency, Allocator::Use::kArray);
  if (!block.ok()) return WithContext(block.status(), "allocating " + shape.ToString());
  return block;
}

}  // namespace

TensorControl::TensorControl(Key, std::shared_ptr<Executor> executor,
                             std::shared_ptr<const Shape> shape, BlockOwner owner, Event ready)
    : executor_(std::move(executor)),
      shape_(std::move(shape)),
      residency_(owner.block()->residency()),
      owner_(std::move(owner)),
      ready_(std::move(ready)),
      is_out_of_turn_(ExecutorCore::ThisThreadServesRuns()) {}

TensorControl::TensorControl(Key, std::shared_ptr<Executor> executor,
                             std::vector<TensorRef> elements)
    : executor_(std::move(executor)), elements_(std::move(elements)) {}

absl::StatusOr<TensorRef> TensorControl::FromHost(Executor& executor, Shape shape,
                                                  const std::byte* data,
                                                  std::span<const int64_t> byte_strides,
                                                  Residency residency) {
  TILERUN_RETURN_IF_ERROR(shape.Validate());
  TILERUN_RETURN_IF_ERROR(CheckHostArray(shape, data, byte_strides));
  TILERUN_ASSIGN_OR_RETURN(BlockRef block, AllocateArray(executor, shape, residency));
  TILERUN_ASSIGN_OR_RETURN(const Booking booking, BookUpload(BlockRange::Whole(block)));
  TILERUN_RETURN_IF_ERROR(
      CatchAll([&] { return UploadArray(shape, data, byte_strides, block, booking); }));
  return std::make_shared<TensorControl>(Key(), executor.shared_from_this(),
                                         std::make_shared<const Shape>(std::move(shape)),
                                         BlockOwner(std::move(block)), Event());
}

absl::StatusOr<TensorRef> TensorControl::WrapForeign(Executor& executor, Shape shape,
                                                     std::byte* data, std::function<void()> release,
                                                     Residency residency) {
  TILERUN_RETURN_IF_ERROR(shape.Validate());
  TILERUN_RETURN_IF_ERROR(CheckHostArray(shape, data, {}));
  Allocator& allocator = executor.core().allocator();
  if (!allocator.IsOnHost(residency)) {
    return absl::FailedPreconditionError(
        absl::StrFormat("%s has its own memory, and cannot use the host's in place",
                        executor.description().Name()));
  }
  if (IsPacked(shape.type)) {
    TILERUN_ASSIGN_OR_RETURN(TensorRef copy,
                             FromHost(executor, std::move(shape), data, {}, residency));
    if (release) release();
    return copy;
  }
  const int alignment = std::max(ByteWidth(shape.type), 1);
  if (reinterpret_cast<uintptr_t>(data) % alignment != 0) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s at %p is not aligned to %d bytes", shape.ToString(), data, alignment));
  }
  // Filled in last, so that it does not run if an allocation throws.
  const auto on_release = std::make_shared<std::function<void()>>();
  BlockRef block = allocator.Adopt(data, shape.byte_size(), residency, [on_release] {
    if (*on_release) (*on_release)();
  });
  auto array = std::make_shared<TensorControl>(Key(), executor.shared_from_this(),
                                               std::make_shared<const Shape>(std::move(shape)),
                                               BlockOwner(std::move(block)), Event());
  *on_release = std::move(release);
  return array;
}

absl::StatusOr<TensorRef> TensorControl::Tuple(Executor& executor,
                                               std::vector<TensorRef> elements) {
  for (size_t i = 0; i < elements.size(); ++i) {
    if (elements[i] == nullptr || &elements[i]->executor() != &executor) {
      return absl::InvalidArgumentError(absl::StrFormat("element %d of the tuple is not on %s", i,
                                                        executor.description().Name()));
    }
  }
  return std::make_shared<TensorControl>(Key(), executor.shared_from_this(), std::move(elements));
}

const Shape& TensorControl::shape() const {
  TILERUN_CHECK(!is_tuple());
  return *shape_;
}

Event TensorControl::ready() const {
  if (!elements_.empty()) {
    std::vector<Event> events;
    events.reserve(elements_.size());
    for (const TensorRef& element : elements_) events.push_back(element->ready());
    return Event::All(events);
  }
  const std::scoped_lock lock(executor_->core().array_mutex());
  return state_ == State::kLive ? ready_ : Event(CheckLiveArray());
}

bool TensorControl::IsDirty() const {
  if (is_tuple()) return std::ranges::any_of(elements_, &TensorControl::IsDirty);
  const std::scoped_lock lock(executor_->core().array_mutex());
  return state_ == State::kLive && owner_.block()->dirty();
}

Event TensorControl::CopyToHost(std::byte* data, std::span<const int64_t> byte_strides) const {
  std::unique_lock lock(executor_->core().array_mutex());
  absl::Status usable = CheckLiveArray();
  if (usable.ok()) usable = CheckHostArray(*shape_, data, byte_strides);
  if (!usable.ok()) return Event(usable);
  const absl::StatusOr<Booking> booking = BookDownload(BlockRange::Whole(owner_.block()));
  if (!booking.ok()) return Event(booking.status());

  const bool quick = owner_.block()->size() <= kMaxQuickCopyBytes;
  if (quick && ready_.Succeeded()) {
    return Event(CatchAll(
        [&] { return DownloadArray(*shape_, owner_.block(), data, byte_strides, *booking); }));
  }
  Event done = Event::Pending();
  auto copy = [shape = shape_, data, strides = Dims(byte_strides.begin(), byte_strides.end()),
               booking = *booking](const BlockRef& source) {
    return DownloadArray(*shape, source, data, strides, booking);
  };
  ScheduleRead(lock, std::move(copy), done, quick);
  return done;
}

absl::StatusOr<TensorRef> TensorControl::CopyTo(Executor& executor, Residency residency) const {
  if (is_tuple()) {
    std::vector<TensorRef> copies;
    for (const TensorRef& element : elements_) {
      TILERUN_ASSIGN_OR_RETURN(copies.emplace_back(), element->CopyTo(executor, residency));
    }
    return Tuple(executor, std::move(copies));
  }
  executor_->core().transfers().WaitForRoom();
  TILERUN_ASSIGN_OR_RETURN(BlockRef target, AllocateArray(executor, *shape_, residency));
  std::unique_lock lock(executor_->core().array_mutex());
  TILERUN_RETURN_IF_ERROR(CheckLiveArray());
  TILERUN_ASSIGN_OR_RETURN(const Booking booking, BookTransfer(BlockRange::Whole(owner_.block()),
                                                               BlockRange::Whole(target)));

  const bool at_once = target->size() <= kMaxQuickCopyBytes && ready_.Succeeded();
  const Event done = at_once ? Event() : Event::Pending();
  auto result = std::make_shared<TensorControl>(Key(), executor.shared_from_this(), shape_,
                                                BlockOwner(target), done);
  auto copy = [target = BlockRange::Whole(std::move(target)), booking](const BlockRef& source) {
    return Transfer(BlockRange::Whole(source), target, booking);
  };
  if (at_once) {
    TILERUN_RETURN_IF_ERROR(CatchAll([&] { return copy(owner_.block()); }));
  } else {
    // Never quick: a chain of waiting copies would otherwise run as one deep recursion.
    ScheduleRead(lock, std::move(copy), done, /*quick=*/false);
    if (&executor != executor_.get()) executor.core().TrackTransfer(done);
  }
  return result;
}

void TensorControl::ScheduleRead(std::unique_lock<std::mutex>& lock,
                                 std::function<absl::Status(const BlockRef&)> copy,
                                 const Event& done, bool quick) const {
  const Event ready = ready_;
  WorkQueue::Task task = {
      // Holding the executor keeps the copy from being cancelled when the last array goes.
      .work = [executor = executor_, source = owner_.block(), copy = std::move(copy)](
                  const absl::Status& start) { return start.ok() ? copy(source) : start; },
      .done = done,
      .bytes = owner_.block()->size()};
  Event::Callback start_copy = [executor = executor_, task = std::move(task),
                                quick](const absl::Status& start) mutable {
    const Event done = task.done;
    absl::Status status = CatchAll([&] {
      if (quick) return task.work(start);
      task.after = Event(start);
      executor->core().transfers().Push(std::move(task));
      return absl::OkStatus();
    });
    if (!quick && status.ok()) return;
    task.work = nullptr;
    done.Set(std::move(status));
  };
  try {
    AppendPending(owner_.block()->readers(), done);
    executor_->core().TrackTransfer(done);
    lock.unlock();
    ready.OnReady(std::move(start_copy));
  } catch (...) {
    done.Set(CurrentExceptionToStatus());  // Others may already be waiting for it.
  }
}

bool TensorControl::IsOnHost() const { return executor_->core().allocator().IsOnHost(residency_); }

absl::StatusOr<ExternalReference> TensorControl::AddExternalReference() const {
  const std::scoped_lock lock(executor_->core().array_mutex());
  TILERUN_RETURN_IF_ERROR(CheckLiveArray());
  if (!IsOnHost()) {
    return absl::FailedPreconditionError(
        absl::StrFormat("the array is in the memory of %s, which the host can only copy from",
                        executor_->description().Name()));
  }
  if (IsPacked(shape_->type)) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "%s is stored two elements to a byte, so the host can only copy it", shape_->ToString()));
  }
  return ExternalReference(BlockOwner(owner_.block()));
}

absl::StatusOr<std::byte*> TensorControl::UnsafeAddress() const {
  const std::scoped_lock lock(executor_->core().array_mutex());
  TILERUN_RETURN_IF_ERROR(CheckLiveArray());
  return owner_.block()->data();
}

void TensorControl::Delete() {
  for (const TensorRef& element : elements_) element->Delete();
  BlockRef released;  // After the lock.
  const std::scoped_lock lock(executor_->core().array_mutex());
  if (state_ != State::kLive) return;
  state_ = State::kDeleted;
  released = owner_.Disown();
}

bool TensorControl::IsDeleted() const {
  if (std::ranges::any_of(elements_, &TensorControl::IsDeleted)) return true;
  const std::scoped_lock lock(executor_->core().array_mutex());
  return state_ != State::kLive;
}

absl::Status TensorControl::CheckLiveArray() const {
  if (is_tuple()) return NotAnArray();
  if (state_ == State::kLive) return absl::OkStatus();
  const char* why = state_ == State::kDeleted   ? "has been deleted"
                    : state_ == State::kDonated ? "has been donated"
                                                : "is passed twice and donated in the same call";
  return absl::InvalidArgumentError(absl::StrFormat("the buffer %s %s", shape_->ToString(), why));
}

}  // namespace tilerun
