#include <algorithm>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/frontend/expand/expansions.h"
#include "compiler/ir/dims.h"

namespace tilerun::frontend {

using ir::Attr;
using ir::Opcode;
using ir::Value;

namespace {

// Turns rows of `row_size` numbers into rows of devices. A short row is padded with -1.
Dims ToDevices(const Dims& numbers, size_t row_size, Numbering numbering, const Devices& devices) {
  const int64_t count = NumberCount(numbering, devices);
  for (const int64_t number : numbers) {
    if (number < -1 || number >= count) {
      Invalid(absl::StrFormat("it names device %d, but the program has %d of that kind", number,
                              count));
    }
  }
  if (numbering == Numbering::kDevices) return numbers;
  const int64_t partitions = devices.partition_count;
  const size_t run = numbering == Numbering::kWholeReplicas ? row_size : numbers.size();
  Dims flat;
  for (size_t first = 0; first < numbers.size(); first += run) {
    for (int64_t other = 0; other < devices.count() / count; ++other) {
      for (const int64_t number : std::span(numbers).subspan(first, run)) {
        const int64_t device = numbering == Numbering::kPartitions ? other * partitions + number
                                                                   : number * partitions + other;
        flat.push_back(number == -1 ? -1 : device);
      }
    }
  }
  return flat;
}

Value* DeviceIdOver(ir::Builder& builder, const Devices& devices, Opcode opcode) {
  const Shape shape{ElementType::kU32, {}};
  Value* id = builder.CreateOne(Opcode::kDeviceId, {}, shape);
  if (devices.replica_count == 1 || devices.partition_count == 1) return id;
  return builder.Binary(opcode, id, builder.IntegerSplat(shape, devices.partition_count));
}

Value* FirstId(ir::Builder& builder) { return builder.IntegerSplat({ElementType::kU32, {}}, 0); }

}  // namespace

int64_t NumberCount(Numbering numbering, const Devices& devices) {
  if (numbering == Numbering::kPartitions) return devices.partition_count;
  return numbering == Numbering::kDevices ? devices.count() : devices.replica_count;
}

Numbering NumberingOf(int64_t channel_id, std::optional<bool> use_global_device_ids) {
  if (channel_id <= 0) return Numbering::kReplicas;
  if (!use_global_device_ids) return Numbering::kPartitions;
  return *use_global_device_ids ? Numbering::kDevices : Numbering::kWholeReplicas;
}

int64_t SetGroups(Dims numbers, int64_t row_size, Numbering numbering, const Devices& devices,
                  ir::Attributes& attributes) {
  const int64_t count = NumberCount(numbering, devices);
  int64_t size = numbers.empty() ? count : row_size;
  if (numbers.empty()) numbers = ir::Sequence(count);
  Require(std::ssize(numbers) <= count || ir::Contains(numbers, -1),
          "the groups name more devices than the program has");
  Dims flat = ToDevices(numbers, size, numbering, devices);
  if (std::ssize(numbers) < count) Unsupported("every device must be in a group");
  if (numbering == Numbering::kWholeReplicas) size *= devices.partition_count;
  attributes.Set(Attr::kReplicaGroups, std::move(flat));
  attributes.Set(Attr::kGroupSize, size);
  return size;
}

Dims DevicePairs(const Dims& numbers, Numbering numbering, const Devices& devices) {
  Require(std::ssize(numbers) <= 2 * int64_t{devices.count()},
          "it has more pairs than the program has devices");
  return ToDevices(numbers, 2, numbering, devices);
}

// A device that nobody sends to gets zeros.
Value* Permute(ir::Builder& builder, Value* x, Dims pairs, const Devices& devices) {
  if (pairs.empty()) return builder.Splat(x->shape, 0);
  if (devices.count() == 1) return x;
  return builder.CreateOne(Opcode::kCollectivePermute, {x}, x->shape,
                           {{Attr::kSourceTargetPairs, std::move(pairs)}});
}

Value* PartitionId(ir::Builder& builder, const Devices& devices) {
  return devices.partition_count == 1 ? FirstId(builder)
                                      : DeviceIdOver(builder, devices, Opcode::kRemainder);
}

Value* ReplicaId(ir::Builder& builder, const Devices& devices) {
  return devices.replica_count == 1 ? FirstId(builder)
                                    : DeviceIdOver(builder, devices, Opcode::kDivide);
}

}  // namespace tilerun::frontend
