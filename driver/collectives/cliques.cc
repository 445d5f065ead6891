#include "driver/collectives/cliques.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"

namespace tilerun::collectives {
namespace {

// Each member of each call keeps a record for every stream.
constexpr uint32_t kMaxStreams = 1024;

}  // namespace

Cliques::Cliques(int device_count, std::string_view program) : device_count_(device_count) {
  for (const char letter : program) fingerprint_ = Mix(fingerprint_, letter);
}

absl::StatusOr<Collective> Cliques::Request(std::string_view name, uint32_t stream,
                                            std::vector<Group> groups,
                                            std::unique_ptr<Exchange> exchange) {
  TILERUN_RETURN_IF_ERROR(UseStream(stream));
  const auto refuse = [&](int device) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "its groups must have each of the program's %d devices once, which device %d breaks",
        device_count_, device));
  };
  std::vector<int> group_of(device_count_, -1);
  for (int group = 0; group < std::ssize(groups); ++group) {
    for (const int device : groups[group]) {
      if (device < 0 || device >= device_count_ || group_of[device] >= 0) return refuse(device);
      group_of[device] = group;
      fingerprint_ = Mix(Mix(fingerprint_, group), device);
    }
  }
  if (const auto left = std::ranges::find(group_of, -1); left != group_of.end()) {
    return refuse(static_cast<int>(left - group_of.begin()));
  }
  for (const char letter : name) fingerprint_ = Mix(fingerprint_, letter);
  for (const Shape& shape : exchange->operands()) {
    fingerprint_ = Mix(fingerprint_, static_cast<uint64_t>(shape.type));
    for (const int64_t size : shape.dims) fingerprint_ = Mix(fingerprint_, size);
  }
  const int first_meeting = meeting_count_;
  meeting_count_ += static_cast<int>(groups.size());
  return Collective{std::move(exchange), std::move(groups), std::move(group_of), first_meeting};
}

absl::Status Cliques::RequestChannel(int64_t channel, uint32_t stream) {
  fingerprint_ = Mix(fingerprint_, channel);
  return UseStream(stream);
}

absl::Status Cliques::UseStream(uint32_t stream) {
  if (stream >= kMaxStreams) {
    return absl::InvalidArgumentError(
        absl::StrFormat("it is on stream %d, and the last is %d", stream, kMaxStreams - 1));
  }
  stream_count_ = std::max(stream_count_, static_cast<int>(stream) + 1);
  return absl::OkStatus();
}

std::vector<Group> ConnectedGroups(std::span<const int> sources) {
  std::vector<int> leader(sources.size());
  std::iota(leader.begin(), leader.end(), 0);
  for (size_t device = 0; device < sources.size(); ++device) {
    if (sources[device] < 0) continue;
    std::ranges::replace(leader, int{leader[device]}, int{leader[sources[device]]});
  }
  std::vector<Group> groups(sources.size());
  for (int device = 0; device < std::ssize(leader); ++device) {
    groups[leader[device]].push_back(device);
  }
  std::erase_if(groups, [](const Group& group) { return group.empty(); });
  return groups;
}

}  // namespace tilerun::collectives
