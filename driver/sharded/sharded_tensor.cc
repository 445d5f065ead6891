#include "driver/sharded/sharded_tensor.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/status.h"
#include "compiler/program.pb.h"

namespace tilerun {
namespace {

absl::Status CheckDeviceCount(const ShardLayout& layout, size_t count) {
  if (std::cmp_equal(layout.device_count(), count)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrFormat("the layout is for %d devices, not %d", layout.device_count(), count));
}

// A program of one partition has no `shardings`, and knows only the shapes of its shards.
absl::Status CheckSuits(const ShardLayout& layout, size_t index, std::span<const Shape> shapes,
                        const google::protobuf::RepeatedPtrField<std::string>& shardings) {
  if (layout.shard_shape() != shapes[index]) {
    return absl::InvalidArgumentError(absl::StrFormat("its shards are %s, but the program's are %s",
                                                      layout.shard_shape().ToString(),
                                                      shapes[index].ToString()));
  }
  if (shardings.empty()) return absl::OkStatus();
  TILERUN_ASSIGN_OR_RETURN(const Sharding wanted,
                           Sharding::Parse(shardings[static_cast<int>(index)]));
  TILERUN_RETURN_IF_ERROR(wanted.Check(layout.shape(), layout.device_count()));
  if (layout.HasShardsOf(wanted)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrFormat("its sharding is %s, but the program's is %s",
                                                    layout.sharding().ToString(),
                                                    wanted.ToString()));
}

absl::Status CheckCall(const Executable& executable, size_t device_count,
                       std::span<const ShardedTensor> arguments,
                       std::span<const ShardLayout> results) {
  const std::span<const Shape> parameters = executable.parameter_shapes();
  if (arguments.size() != parameters.size() ||
      results.size() != executable.result_shapes().size()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the program has %d parameters and %d results, but the call has %d and %d",
        parameters.size(), executable.result_shapes().size(), arguments.size(), results.size()));
  }
  const proto::Program& program = executable.program();
  for (size_t i = 0; i < arguments.size(); ++i) {
    TILERUN_RETURN_IF_ERROR(
        WithContext(CheckSuits(arguments[i].layout(), i, parameters, program.parameter_shardings()),
                    absl::StrCat("argument ", i)));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    absl::Status status = CheckDeviceCount(results[i], device_count);
    status.Update(
        CheckSuits(results[i], i, executable.result_shapes(), program.result_shardings()));
    TILERUN_RETURN_IF_ERROR(WithContext(status, absl::StrCat("result ", i)));
  }
  return absl::OkStatus();
}

}  // namespace

ShardedTensor::ShardedTensor(ShardLayout layout, std::vector<TensorRef> shards)
    : layout_(std::move(layout)), shards_(std::move(shards)) {}

absl::StatusOr<ShardedTensor> ShardedTensor::FromHost(DeviceList devices, ShardLayout layout,
                                                      std::span<const std::byte> whole) {
  TILERUN_RETURN_IF_ERROR(CheckDeviceCount(layout, devices.size()));
  TILERUN_ASSIGN_OR_RETURN(const std::vector<HostShard> parts,
                           layout.Split(whole, ShardLayout::Padding::kZeros));
  std::vector<TensorRef> shards(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    TILERUN_ASSIGN_OR_RETURN(
        shards[i], TensorControl::FromHost(*devices[i], parts[i].shape, parts[i].bytes.data()));
  }
  return ShardedTensor(std::move(layout), std::move(shards));
}

absl::StatusOr<ShardedTensor> ShardedTensor::FromShards(ShardLayout layout,
                                                        std::vector<TensorRef> shards) {
  TILERUN_RETURN_IF_ERROR(CheckDeviceCount(layout, shards.size()));
  for (size_t i = 0; i < shards.size(); ++i) {
    if (shards[i] == nullptr || shards[i]->is_tuple() ||
        shards[i]->shape() != layout.shard_shape()) {
      return absl::InvalidArgumentError(
          absl::StrFormat("shard %d must be an array of %s", i, layout.shard_shape().ToString()));
    }
  }
  return ShardedTensor(std::move(layout), std::move(shards));
}

absl::StatusOr<std::vector<HostShard>> ShardedTensor::ShardsToHost() const {
  const Shape& shape = layout_.shard_shape();
  std::vector<HostShard> parts(shards_.size(), {shape, std::vector<std::byte>(shape.byte_size())});
  std::vector<Event> copies;
  copies.reserve(parts.size());
  for (size_t i = 0; i < parts.size(); ++i) {
    copies.push_back(shards_[i]->CopyToHost(parts[i].bytes.data()));
  }
  absl::Status status;
  for (const Event& copy : copies) status.Update(copy.Await());  // All write to `parts`.
  TILERUN_RETURN_IF_ERROR(status);
  return parts;
}

absl::Status ShardedTensor::ToHost(std::span<std::byte> whole) const {
  TILERUN_ASSIGN_OR_RETURN(const std::vector<HostShard> parts, ShardsToHost());
  return layout_.Join(parts, whole);
}

absl::StatusOr<std::vector<std::vector<TensorControl*>>> ArrangeByDevice(
    std::span<const ShardedTensor> arguments, size_t device_count) {
  std::vector<std::vector<TensorControl*>> arranged(device_count);
  for (const ShardedTensor& argument : arguments) {
    TILERUN_RETURN_IF_ERROR(CheckDeviceCount(argument.layout(), device_count));
    for (size_t i = 0; i < device_count; ++i) arranged[i].push_back(argument.shards()[i].get());
  }
  return arranged;
}

absl::StatusOr<std::vector<ShardedTensor>> LaunchSharded(const Executable& executable,
                                                         DeviceList devices,
                                                         std::span<const ShardedTensor> arguments,
                                                         std::span<const ShardLayout> results) {
  TILERUN_ASSIGN_OR_RETURN(const auto arranged, ArrangeByDevice(arguments, devices.size()));
  TILERUN_RETURN_IF_ERROR(CheckCall(executable, devices.size(), arguments, results));
  std::vector<DeviceLaunch> launches(devices.size());
  for (size_t i = 0; i < devices.size(); ++i) launches[i] = {devices[i].get(), arranged[i]};
  TILERUN_ASSIGN_OR_RETURN(const std::vector<LaunchResult> launched,
                           executable.LaunchTogether(std::move(launches)));
  std::vector<ShardedTensor> gathered;
  for (size_t result = 0; result < results.size(); ++result) {
    std::vector<TensorRef> shards(launched.size());
    for (size_t i = 0; i < launched.size(); ++i) shards[i] = launched[i].results[result];
    TILERUN_ASSIGN_OR_RETURN(ShardedTensor tensor,
                             ShardedTensor::FromShards(results[result], std::move(shards)));
    gathered.push_back(std::move(tensor));
  }
  return gathered;
}

}  // namespace tilerun
