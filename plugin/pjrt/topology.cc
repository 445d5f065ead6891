#include "plugin/pjrt/topology.h"

#include <cstring>
#include <string>

#include "driver/cache/digest.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/client.h"
#include "plugin/pjrt/topology.pb.h"

struct PJRT_SerializedTopology {
  std::string bytes;
};

namespace tilerun::pjrt {
namespace {

constexpr char kVersion[] = "Tilerun " TILERUN_VERSION;

// JAX puts this, or its fingerprint, into the keys of its cache.
std::string Describe(const PJRT_TopologyDescription& topology) {
  Topology message;
  message.set_platform_name(topology.platform_name);
  message.set_platform_version(kVersion);
  message.mutable_details()->set_type_url("type.googleapis.com/tilerun.pjrt.Topology.Devices");
  for (const PJRT_DeviceDescription* device : topology.devices) {
    Topology::Device& written = *message.mutable_details()->mutable_value()->add_devices();
    written.set_process(device->process);
    written.set_name(device->name);
    written.set_kind(device->kind);
  }
  return message.SerializeAsString();
}

void Serialize(PJRT_TopologyDescription_Serialize_Args& args) {
  args.serialized_topology = new PJRT_SerializedTopology{Describe(*args.topology)};
  args.serialized_topology_deleter = [](PJRT_SerializedTopology* owner) { delete owner; };
  Lend(args.serialized_topology->bytes, args.serialized_bytes, args.serialized_bytes_size);
}

void Fingerprint(PJRT_TopologyDescription_Fingerprint_Args& args) {
  cache::Hasher hasher;
  hasher.AddBytes(Describe(*args.topology));
  std::memcpy(&args.fingerprint, hasher.Finish().view().data(), sizeof(args.fingerprint));
}

}  // namespace

void BindTopologies(PJRT_Api& api) {
  Bind(api.PJRT_Client_TopologyDescription,
       [](auto& args) { args.topology = &args.client->topology; });
  Bind(api.PJRT_TopologyDescription_PlatformName, [](auto& args) {
    Lend(args.topology->platform_name, args.platform_name, args.platform_name_size);
  });
  Bind(api.PJRT_TopologyDescription_PlatformVersion,
       [](auto& args) { Lend(kVersion, args.platform_version, args.platform_version_size); });
  Bind(api.PJRT_TopologyDescription_GetDeviceDescriptions, [](auto& args) {
    LendAll(args.topology->devices, args.descriptions, args.num_descriptions);
  });
  Bind(api.PJRT_TopologyDescription_Attributes, [](auto& args) {
    args.attributes = nullptr;
    args.num_attributes = 0;
  });
  Bind<Serialize>(api.PJRT_TopologyDescription_Serialize);
  Bind<Fingerprint>(api.PJRT_TopologyDescription_Fingerprint);
}

}  // namespace tilerun::pjrt
