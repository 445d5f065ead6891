#include "driver/runtime/feed_thunks.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string_view>
#include <utility>

#include "absl/container/fixed_array.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "driver/collectives/team.h"
#include "driver/runtime/effectful_run.h"
#include "driver/runtime/element_parts.h"
#include "driver/runtime/run_model.h"
#include "feeds/host_embedding.h"
#include "feeds/infeed.h"
#include "feeds/outfeed.h"
#include "feeds/registry.h"

namespace tilerun::runtime {
namespace {

absl::Status Require(bool condition) {
  if (condition) return absl::OkStatus();
  return absl::InvalidArgumentError("its operands or results do not suit its target");
}

bool SpansProcesses(const RunContext& run) {
  return run.bindings().member != nullptr && run.bindings().member->spans_processes();
}

// Null unless a simulated link may check or change the bytes that the run moves.
ModelledRun* InspectingLink(const RunContext& run) {
  ModelledRun* const modelled = run.bindings().modelled.get();
  return modelled != nullptr && modelled->InspectsBytes() ? modelled : nullptr;
}

absl::Status DeliverToDevice(const RunContext& run, std::span<const Slice> arrived) {
  ModelledRun* const link = InspectingLink(run);
  if (link == nullptr) return absl::OkStatus();
  for (const Slice& slice : arrived) {
    TILERUN_RETURN_IF_ERROR(link->Deliver(std::span(run.Address(slice), slice.size)));
  }
  return absl::OkStatus();
}

// Calls `use` with the addresses of the slices' bytes as they reach the host.
template <typename Use>
absl::Status DeliverToHost(const RunContext& run, std::span<const Slice> sent, Use use) {
  absl::FixedArray<std::byte*> addresses = run.Addresses(sent);
  std::vector<std::vector<std::byte>> copies;
  if (ModelledRun* const link = InspectingLink(run)) {
    for (size_t i = 0; i < sent.size(); ++i) {
      addresses[i] = copies.emplace_back(addresses[i], addresses[i] + sent[i].size).data();
      TILERUN_RETURN_IF_ERROR(link->Deliver(copies.back()));
    }
  }
  return use(addresses);
}

class HandleThunk final : public Thunk {
 public:
  using Thunk::Thunk;

  absl::Status Prepare(PrepareContext&) override {
    TILERUN_RETURN_IF_ERROR(CheckSlicesFitOp());
    return Require(outputs().size() == 1 && op()->shape() == Shape{ElementType::kS32, {}} &&
                   absl::SimpleAtoi(op()->String(ir::Attr::kBackendConfig), &channel_));
  }

 private:
  absl::Status Perform(RunContext& run) const override {
    const std::vector<int64_t>& bound = run.bindings().host_functions;
    if (channel_ >= bound.size()) {
      return absl::FailedPreconditionError("the launch gave no feed for one of its channels");
    }
    const auto handle = static_cast<feeds::Handle>(bound[channel_]);
    std::memcpy(run.Address(outputs()[0]), &handle, sizeof(handle));
    return absl::OkStatus();
  }

  uint32_t channel_ = 0;
};

// Finds and checks its feed once a run, and again only if the handle changes.
template <typename FeedType>
class FeedThunk : public Thunk {
 public:
  using Thunk::Thunk;

  absl::Status Prepare(PrepareContext& context) final {
    TILERUN_RETURN_IF_ERROR(CheckSlicesFitOp());
    TILERUN_RETURN_IF_ERROR(Require(!inputs().empty()));
    TILERUN_RETURN_IF_ERROR(Require(op()->operand_shape(0) == Shape{ElementType::kS32, {}}));
    spec_.signature = op()->String(ir::Attr::kBackendConfig);
    counter_ = context.counter_count++;
    context.staged.push_back(this);
    return Describe();
  }

  // The counter holds the address of the run's binding.
  void Initialize(RunContext& run) const final { run.counters()[counter_] = 0; }
  void Cleanup(RunContext& run) const final {
    const std::unique_ptr<Binding> binding(BindingOf(run));
    ModelledRun* const modelled = run.bindings().modelled.get();
    if (modelled != nullptr && binding != nullptr && IsSynthetic(*binding->feed) &&
        op()->location) {
      modelled->SpareLink(op()->location->origin);
    }
  }

 protected:
  // Removes a line that comes before the signature.
  std::string TakeFirstLine() {
    std::pair<std::string, std::string> lines =
        absl::StrSplit(spec_.signature, absl::MaxSplits('\n', 1));
    spec_.signature = std::move(lines.second);
    return std::move(lines.first);
  }

  void AddLeaf(int64_t bytes) {
    spec_.leaf_bytes.push_back(bytes);
    element_bytes_ += bytes;
  }
  int64_t element_bytes() const { return element_bytes_; }

 private:
  struct Binding {
    feeds::Handle handle = 0;
    std::shared_ptr<FeedType> feed;
  };

  // Checks the op, and adds its leaves.
  virtual absl::Status Describe() = 0;
  virtual bool MovesElements() const { return true; }
  virtual bool IsSynthetic(const FeedType&) const { return false; }
  virtual absl::Status Use(FeedType& feed, RunContext& run) const = 0;

  Binding* BindingOf(RunContext& run) const {
    return std::bit_cast<Binding*>(run.counters()[counter_]);
  }

  absl::Status Bind(feeds::Handle handle, RunContext& run) const {
    TILERUN_ASSIGN_OR_RETURN(const std::shared_ptr<feeds::Feed> found, feeds::Find(handle));
    if (const auto& effects = run.bindings().effects) effects->Use(handle, found);
    std::shared_ptr<FeedType> feed = std::dynamic_pointer_cast<FeedType>(found);
    if (feed == nullptr) return absl::InvalidArgumentError(found->label() + " has no such method");
    if (MovesElements()) TILERUN_RETURN_IF_ERROR(feed->Accept(spec_));
    if (BindingOf(run) == nullptr) run.counters()[counter_] = std::bit_cast<int64_t>(new Binding);
    *BindingOf(run) = {handle, std::move(feed)};
    return absl::OkStatus();
  }

  absl::Status Perform(RunContext& run) const final {
    feeds::Handle handle = 0;
    std::memcpy(&handle, run.Address(inputs()[0]), sizeof(handle));
    if (const Binding* binding = BindingOf(run); binding == nullptr || binding->handle != handle) {
      TILERUN_RETURN_IF_ERROR(Annotated(Bind(handle, run)));
    }
    return Annotated(Use(*BindingOf(run)->feed, run));
  }

  absl::Status Annotated(absl::Status status) const {
    return status.ok() ? std::move(status) : WithContext(status, Annotation());
  }

  feeds::ElementSpec spec_;
  int64_t element_bytes_ = 0;
  int counter_ = 0;
};

class InfeedThunk final : public FeedThunk<feeds::Infeed> {
 public:
  using FeedThunk::FeedThunk;

 private:
  absl::Status Describe() override {
    for (const auto& result : op()->results) AddLeaf(result->shape.byte_size());
    return Require(inputs().size() == 1);
  }
  bool IsSynthetic(const feeds::Infeed& feed) const override { return feed.synthetic(); }

  absl::Status Use(feeds::Infeed& feed, RunContext& run) const override {
    if (SpansProcesses(run)) feed.NoteOutOfStep();
    TILERUN_RETURN_IF_ERROR(feed.Dequeue(run.Addresses(outputs()), run.cancelled()));
    if (feed.synthetic()) return absl::OkStatus();
    run.CountTraffic({.bytes_from_host = element_bytes()});
    return DeliverToDevice(run, outputs());
  }
};

class InfeedPartThunk final : public FeedThunk<feeds::Infeed> {
 public:
  using FeedThunk::FeedThunk;

 private:
  absl::Status Describe() override {
    TILERUN_ASSIGN_OR_RETURN(parts_, ElementParts::Read(TakeFirstLine(), *op()));
    for (const Shape& leaf : parts_.wholes()) AddLeaf(leaf.byte_size());
    return absl::OkStatus();
  }
  bool IsSynthetic(const feeds::Infeed& feed) const override { return feed.synthetic(); }

  absl::Status Use(feeds::Infeed& feed, RunContext& run) const override {
    const auto* starts = reinterpret_cast<const int32_t*>(run.Address(inputs()[1]));
    TILERUN_RETURN_IF_ERROR(parts_.Check(starts));
    if (SpansProcesses(run)) TILERUN_RETURN_IF_ERROR(feed.CheckInStep());
    const auto& member = run.bindings().member;
    TILERUN_RETURN_IF_ERROR(feed.DequeueShared(
        {member, member == nullptr ? 0 : member->number()},
        [&](feeds::Leaves element) { parts_.Copy(element, starts, run.Addresses(outputs())); },
        run.cancelled()));
    if (feed.synthetic()) return absl::OkStatus();
    run.CountTraffic({.bytes_from_host = parts_.bytes()});
    return DeliverToDevice(run, outputs());
  }

  ElementParts parts_;
};

class HasNextThunk final : public FeedThunk<feeds::Infeed> {
 public:
  using FeedThunk::FeedThunk;

 private:
  absl::Status Describe() override {
    return Require(outputs().size() == 1 && op()->shape() == Shape{ElementType::kPred, {}});
  }
  bool MovesElements() const override { return false; }

  absl::Status Use(feeds::Infeed& feed, RunContext& run) const override {
    const auto& member = run.bindings().member;
    TILERUN_ASSIGN_OR_RETURN(const bool has_next,
                             member == nullptr
                                 ? feed.HasNext(run.cancelled())
                                 : feed.HasNextFor({member, member->number()}, run.cancelled()));
    *run.Address(outputs()[0]) = static_cast<std::byte>(has_next);
    return absl::OkStatus();
  }
};

class OutfeedThunk final : public FeedThunk<feeds::Outfeed> {
 public:
  using FeedThunk::FeedThunk;

 private:
  absl::Status Describe() override {
    for (const ir::Value* leaf : std::span(op()->operands).subspan(1)) {
      AddLeaf(leaf->shape.byte_size());
    }
    return Require(outputs().empty());
  }

  absl::Status Use(feeds::Outfeed& feed, RunContext& run) const override {
    const auto enqueue = [&](const auto& leaves) { return feed.Enqueue(leaves, run.cancelled()); };
    TILERUN_RETURN_IF_ERROR(DeliverToHost(run, std::span(inputs()).subspan(1), enqueue));
    run.CountTraffic({.bytes_to_host = element_bytes()});
    return absl::OkStatus();
  }
};

class RowsThunk : public FeedThunk<feeds::HostEmbedding> {
 public:
  using FeedThunk::FeedThunk;

 protected:
  absl::Status DescribeRows(const Shape& rows) {
    indices_ = op()->operand_shape(1);
    TILERUN_RETURN_IF_ERROR(
        Require((indices_.type == ElementType::kS32 || indices_.type == ElementType::kS64) &&
                rows.rank() >= indices_.rank() &&
                std::ranges::equal(indices_.dims, std::span(rows.dims).first(indices_.rank()))));
    AddLeaf(Product(std::span(rows.dims).subspan(indices_.rank())) * ByteWidth(rows.type));
    return absl::OkStatus();
  }

  feeds::HostEmbedding::Indices Indices(const RunContext& run) const {
    const std::byte* data = run.Address(inputs()[1]);
    const auto count = static_cast<size_t>(indices_.element_count());
    if (indices_.type == ElementType::kS32) {
      return std::span(reinterpret_cast<const int32_t*>(data), count);
    }
    return std::span(reinterpret_cast<const int64_t*>(data), count);
  }

  int64_t indices_bytes() const { return indices_.byte_size(); }
  int64_t rows_bytes() const { return indices_.element_count() * element_bytes(); }

 private:
  Shape indices_;
};

class LookupThunk final : public RowsThunk {
 public:
  using RowsThunk::RowsThunk;

 private:
  absl::Status Describe() override {
    TILERUN_RETURN_IF_ERROR(Require(inputs().size() == 2 && outputs().size() == 1));
    return DescribeRows(op()->shape());
  }

  absl::Status Use(feeds::HostEmbedding& table, RunContext& run) const override {
    TILERUN_RETURN_IF_ERROR(table.Lookup(Indices(run), run.Address(outputs()[0]), run.cancelled()));
    run.CountTraffic({.bytes_from_host = rows_bytes(), .bytes_to_host = indices_bytes()});
    return DeliverToDevice(run, outputs());
  }
};

class UpdateThunk final : public RowsThunk {
 public:
  using RowsThunk::RowsThunk;

 private:
  absl::Status Describe() override {
    TILERUN_RETURN_IF_ERROR(Require(inputs().size() == 3 && outputs().empty()));
    return DescribeRows(op()->operand_shape(2));
  }

  absl::Status Use(feeds::HostEmbedding& table, RunContext& run) const override {
    const auto update = [&](const auto& rows) {
      return table.Update(Indices(run), rows[0], run.cancelled());
    };
    TILERUN_RETURN_IF_ERROR(DeliverToHost(run, std::span(inputs()).subspan(2), update));
    run.CountTraffic({.bytes_to_host = indices_bytes() + rows_bytes()});
    return absl::OkStatus();
  }
};

class NotifyThunk final : public FeedThunk<feeds::HostEmbedding> {
 public:
  using FeedThunk::FeedThunk;

 private:
  absl::Status Describe() override { return Require(outputs().empty()); }
  bool MovesElements() const override { return false; }

  absl::Status Use(feeds::HostEmbedding& table, RunContext& run) const override {
    return table.Notify(run.cancelled());
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Thunk>> MakeFeedThunk(ThunkInfo info) {
  const ir::Builtin builtin = ir::BuiltinOf(*info.op);
  info.kind = Name(builtin).substr(Name(builtin).rfind('.') + 1);
  switch (builtin) {
    case ir::Builtin::kFeedHandle:
      return std::make_unique<HandleThunk>(std::move(info));
    case ir::Builtin::kDequeue:
      if (info.op->operands.size() > 1) return std::make_unique<InfeedPartThunk>(std::move(info));
      return std::make_unique<InfeedThunk>(std::move(info));
    case ir::Builtin::kHasNext:
      return std::make_unique<HasNextThunk>(std::move(info));
    case ir::Builtin::kEnqueue:
      return std::make_unique<OutfeedThunk>(std::move(info));
    case ir::Builtin::kLookup:
      return std::make_unique<LookupThunk>(std::move(info));
    case ir::Builtin::kUpdate:
      return std::make_unique<UpdateThunk>(std::move(info));
    case ir::Builtin::kNotify:
      return std::make_unique<NotifyThunk>(std::move(info));
    default:
      TILERUN_UNREACHABLE("a use of a feed has no thunk");
  }
}

}  // namespace tilerun::runtime
