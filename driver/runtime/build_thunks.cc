#include "driver/runtime/build_thunks.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/ir/builtins.h"
#include "compiler/ir/dims.h"
#include "driver/runtime/blocks_thunk.h"
#include "driver/runtime/collective_thunks.h"
#include "driver/runtime/compute_thunks.h"
#include "driver/runtime/control_thunks.h"
#include "driver/runtime/feed_thunks.h"
#include "driver/runtime/host_transfer_thunks.h"
#include "driver/runtime/sequence_thunk.h"

namespace tilerun::runtime {
namespace {

using ThunkOr = absl::StatusOr<std::unique_ptr<Thunk>>;
template <typename Message>
using List = google::protobuf::RepeatedPtrField<Message>;

class ThunkBuilder {
 public:
  // `sizes` are those of the allocations.
  ThunkBuilder(Dims sizes, std::span<ir::Op* const> ops, Loader& loader)
      : sizes_(std::move(sizes)), ops_(ops), loader_(loader) {}

  ThunkOr BuildRoot(const proto::Sequence& thunks) {
    return BuildSequence(thunks, {.index = count_++});
  }

 private:
  ThunkInfo NestedIn(const ThunkInfo& parent) {
    return {.index = count_++,
            .depth = parent.depth + 1,
            .stream_id = parent.stream_id,
            .stays_on_host = parent.stays_on_host};
  }

  absl::Status AddNested(const List<proto::Thunk>& thunks, ThunkInfo& parent) {
    for (const proto::Thunk& thunk : thunks) {
      TILERUN_ASSIGN_OR_RETURN(parent.nested.emplace_back(), Build(thunk, NestedIn(parent)));
    }
    return absl::OkStatus();
  }

  absl::Status AddNested(const proto::Sequence& sequence, ThunkInfo& parent) {
    TILERUN_ASSIGN_OR_RETURN(parent.nested.emplace_back(),
                             BuildSequence(sequence, NestedIn(parent)));
    return absl::OkStatus();
  }

  ThunkOr BuildSequence(const proto::Sequence& sequence, ThunkInfo info) {
    info.kind = "sequence";
    TILERUN_RETURN_IF_ERROR(AddNested(sequence.thunks(), info));
    return MakeSequenceThunk(std::move(info));
  }

  ThunkOr BuildBlocks(const proto::Thunk::Blocks& blocks, ThunkInfo info) {
    Dims sizes;
    for (const Slice& slice : ir::Join(info.inputs, info.outputs)) sizes.push_back(slice.size);
    sizes.push_back(blocks.scratch_size());
    TILERUN_ASSIGN_OR_RETURN(
        std::unique_ptr<Thunk> body,
        ThunkBuilder(std::move(sizes), ops_, loader_).BuildRoot(blocks.body()));
    return MakeBlocksThunk(std::move(info), blocks, std::move(body));
  }

  absl::StatusOr<std::vector<Slice>> ReadSlices(const List<proto::Slice>& protos) const {
    std::vector<Slice> slices;
    slices.reserve(protos.size());
    for (const proto::Slice& slice : protos) {
      if (slice.allocation() >= sizes_.size() || slice.offset() < 0 || slice.size() < 0 ||
          slice.size() > sizes_[slice.allocation()] - slice.offset()) {
        return absl::InvalidArgumentError(
            absl::StrFormat("allocation %d has no %d bytes at offset %d", slice.allocation(),
                            slice.size(), slice.offset()));
      }
      slices.push_back({slice.allocation(), slice.offset(), slice.size()});
    }
    return slices;
  }

  absl::Status ReadCommonFields(const proto::Thunk& thunk, ThunkInfo& info) const {
    if (thunk.op_id() >= std::ssize(ops_)) {
      return absl::InvalidArgumentError(absl::StrFormat("there is no op %d", thunk.op_id()));
    }
    if (thunk.op_id() >= 0) info.op = ops_[thunk.op_id()];
    if (info.stream_id != 0 && thunk.has_collective()) {
      return absl::InvalidArgumentError("a collective is nested in a thunk on a side stream");
    }
    if (info.stream_id == 0) info.stream_id = thunk.stream_id();
    if (thunk.stream_id() != 0 && thunk.stream_id() != info.stream_id) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "a thunk on stream %d is nested in one on stream %d", thunk.stream_id(), info.stream_id));
    }
    info.task_count =
        std::max({thunk.kernel().task_count(), thunk.blocks().task_count(), int64_t{1}});
    TILERUN_ASSIGN_OR_RETURN(info.inputs, ReadSlices(thunk.inputs()));
    TILERUN_ASSIGN_OR_RETURN(info.outputs, ReadSlices(thunk.outputs()));
    return absl::OkStatus();
  }

  ThunkOr Build(const proto::Thunk& thunk, ThunkInfo info) {
    TILERUN_RETURN_IF_ERROR(ReadCommonFields(thunk, info));
    const auto named = [&info](std::string_view kind) {
      info.kind = kind;
      return std::move(info);
    };
    switch (thunk.kind_case()) {
      case proto::Thunk::kKernel:
        return loader_.Load(thunk, std::move(info));
      case proto::Thunk::kEvaluate:
        return MakeEvaluateThunk(named("evaluate"));
      case proto::Thunk::kLibrary: {
        const ir::Family family = info.op != nullptr ? ir::FamilyOf(*info.op) : ir::Family::kNone;
        if (family == ir::Family::kHostCall) return MakeHostTransferThunk(std::move(info));
        if (family == ir::Family::kFeed) return MakeFeedThunk(std::move(info));
        return loader_.Load(thunk, std::move(info));
      }
      case proto::Thunk::kCopy:
        return MakeCopyThunk(named("copy"));
      case proto::Thunk::kMemset:
        return MakeMemsetThunk(named("memset"), thunk.memset().pattern());
      case proto::Thunk::kSequence:
        return BuildSequence(thunk.sequence(), std::move(info));
      case proto::Thunk::kWhileLoop:
        TILERUN_RETURN_IF_ERROR(AddNested(thunk.while_loop().condition(), info));
        TILERUN_RETURN_IF_ERROR(AddNested(thunk.while_loop().body(), info));
        return MakeWhileThunk(named("while"));
      case proto::Thunk::kConditional:
        for (const proto::Sequence& branch : thunk.conditional().branches()) {
          TILERUN_RETURN_IF_ERROR(AddNested(branch, info));
        }
        return MakeConditionalThunk(named("conditional"));
      case proto::Thunk::kWaitForStreams: {
        const auto& ids = thunk.wait_for_streams().stream_ids();
        if (info.op != nullptr && ir::IsCollective(info.op->opcode)) {
          return MakeCollectiveDoneThunk(std::move(info), {ids.begin(), ids.end()});
        }
        return MakeWaitForStreamsThunk(named("wait"), {ids.begin(), ids.end()});
      }
      case proto::Thunk::kCompiledLoop:
        info.stays_on_host = true;
        TILERUN_RETURN_IF_ERROR(AddNested(thunk.compiled_loop().callees(), info));
        return loader_.Load(thunk, std::move(info));
      case proto::Thunk::kCollective:
        return MakeCollectiveThunk(std::move(info));
      case proto::Thunk::kBlocks:
        return BuildBlocks(thunk.blocks(), named("blocks"));
      case proto::Thunk::KIND_NOT_SET:
        break;
    }
    return absl::InvalidArgumentError("a thunk is of no known kind");
  }

  const Dims sizes_;
  const std::span<ir::Op* const> ops_;
  Loader& loader_;
  int count_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Thunk>> BuildThunks(const proto::Program& program,
                                                   std::span<ir::Op* const> ops, Loader& loader) {
  Dims sizes;
  for (const proto::Allocation& allocation : program.allocations())
    sizes.push_back(allocation.size());
  return ThunkBuilder(std::move(sizes), ops, loader).BuildRoot(program.thunks());
}

}  // namespace tilerun::runtime
