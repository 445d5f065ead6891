#include "plugin/pjrt/client.h"

#include <memory>
#include <numeric>
#include <span>
#include <string_view>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/status.h"
#include "plugin/pjrt/assignment.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/cluster.h"
#include "plugin/process.h"

PJRT_Client::~PJRT_Client() {
  if (network != nullptr) network->Close();
}

absl::StatusOr<PJRT_Device*> PJRT_Client::FindDevice(int64_t id) const {
  if (id >= 0 && id < std::ssize(device_handles)) return device_handles[id];
  return tilerun::plugin::NoSuchDevice(platform, id, device_handles.size());
}

namespace tilerun::pjrt {
namespace {

// The option "platform" picks the platform, so that one library serves them all. "alias" and
// "coordinator" are ours too; the others are JAX's own, which it gives to every plugin.
ClientOptions ReadOptions(std::span<const PJRT_NamedValue> given) {
  ClientOptions options;
  for (const PJRT_NamedValue& option : given) {
    const std::string_view name(option.name, option.name_size);
    if (option.type == PJRT_NamedValue_kString) {
      if (name == "platform") options.platform.assign(option.string_value, option.value_size);
      if (name == "alias") options.alias.assign(option.string_value, option.value_size);
      if (name == "coordinator") options.coordinator.assign(option.string_value, option.value_size);
    } else if (option.type == PJRT_NamedValue_kInt64) {
      if (name == "node_id") options.process = static_cast<int>(option.int64_value);
      if (name == "num_nodes") options.process_count = static_cast<int>(option.int64_value);
    }
  }
  return options;
}

void AddDevice(PJRT_Client& client, int process, const std::string& kind,
               std::shared_ptr<Executor> executor) {
  const auto id = static_cast<int>(client.devices.size());
  const std::string name = absl::StrFormat("%s:%d", client.platform, id);
  PJRT_Device& device = client.devices.emplace_back(
      PJRT_DeviceDescription{id, process, kind, name, absl::StrFormat("TilerunDevice(%s)", name)},
      std::move(executor));
  client.device_handles.push_back(&device);
  client.topology.devices.push_back(&device.description);
  if (device.executor == nullptr) return;
  client.local_devices.push_back(&device);
  for (PJRT_Memory* memory : device.memory_handles) client.memory_handles.push_back(memory);
}

absl::Status Create(PJRT_Client_Create_Args& args) {
  const ClientOptions options = ReadOptions({args.create_options, args.num_options});
  TILERUN_ASSIGN_OR_RETURN(plugin::OpenPlatform opened, plugin::Open(options.platform));
  TILERUN_ASSIGN_OR_RETURN(Cluster cluster, JoinCluster(args, options, opened));

  auto client = std::make_unique<PJRT_Client>();
  client->platform = options.platform;
  client->name = options.alias.empty() ? options.platform : options.alias;
  client->topology.platform_name = client->name;
  client->piecemeal_calls = std::make_shared<PiecemealCalls>();
  client->options = std::move(opened.options);
  client->process = cluster.network == nullptr ? 0 : options.process;
  client->network = std::move(cluster.network);
  for (int process = 0; process < std::ssize(cluster.device_kinds); ++process) {
    for (size_t ordinal = 0; const std::string& kind : cluster.device_kinds[process]) {
      // Under an alias, only the kind says whose a device is.
      AddDevice(*client, process, options.alias.empty() ? kind : options.platform,
                process == client->process ? opened.executors.at(ordinal++) : nullptr);
    }
  }
  args.client = client.release();
  return absl::OkStatus();
}

absl::Status FindLocalDevice(PJRT_Client_LookupAddressableDevice_Args& args) {
  const std::vector<PJRT_Device*>& devices = args.client->local_devices;
  if (args.local_hardware_id < 0 || args.local_hardware_id >= std::ssize(devices)) {
    return plugin::NoSuchDevice(args.client->platform, args.local_hardware_id, devices.size());
  }
  args.addressable_device = devices[args.local_hardware_id];
  return absl::OkStatus();
}

absl::Status DefaultDeviceAssignment(PJRT_Client_DefaultDeviceAssignment_Args& args) {
  const int64_t count = int64_t{args.num_replicas} * args.num_partitions;
  TILERUN_RETURN_IF_ERROR(args.client->FindDevice(count - 1).status());
  if (std::cmp_less(args.default_assignment_size, count)) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "an assignment of %d devices does not fit in %d", count, args.default_assignment_size));
  }
  std::iota(args.default_assignment, args.default_assignment + count, 0);
  return absl::OkStatus();
}

}  // namespace

void BindClients(PJRT_Api& api) {
  Bind<Create>(api.PJRT_Client_Create);
  Bind(api.PJRT_Client_Destroy, [](auto& args) { delete args.client; });
  Bind(api.PJRT_Client_PlatformName,
       [](auto& args) { Lend(args.client->name, args.platform_name, args.platform_name_size); });
  Bind(api.PJRT_Client_PlatformVersion, [](auto& args) {
    Lend("Tilerun " TILERUN_VERSION, args.platform_version, args.platform_version_size);
  });
  Bind(api.PJRT_Client_ProcessIndex, [](auto& args) { args.process_index = args.client->process; });
  // JAX aborts if this fails. We learn of a lost process from our own link to it.
  Bind(api.PJRT_Client_UpdateGlobalProcessInfo, [](auto&) {});

  Bind(api.PJRT_Client_Devices,
       [](auto& args) { LendAll(args.client->device_handles, args.devices, args.num_devices); });
  Bind(api.PJRT_Client_AddressableDevices, [](auto& args) {
    LendAll(args.client->local_devices, args.addressable_devices, args.num_addressable_devices);
  });
  Bind(api.PJRT_Client_AddressableMemories, [](auto& args) {
    LendAll(args.client->memory_handles, args.addressable_memories, args.num_addressable_memories);
  });
  Bind(api.PJRT_Client_LookupDevice, [](auto& args) -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(args.device, args.client->FindDevice(args.id));
    return absl::OkStatus();
  });
  Bind<FindLocalDevice>(api.PJRT_Client_LookupAddressableDevice);
  Bind<DefaultDeviceAssignment>(api.PJRT_Client_DefaultDeviceAssignment);
}

}  // namespace tilerun::pjrt
