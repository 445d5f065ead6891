// The entry point that JAX looks up, and the table that it returns.

#include <pthread.h>

#include <array>
#include <cstdint>
#include <string_view>

#include "base/export.h"
#include "plugin/fork.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/extensions.h"
#include "plugin/pjrt/ffi.h"
#include "plugin/pjrt/profiler.h"

// Claiming a version switches on duties in the client, so a new header needs a fresh look.
static_assert(PJRT_API_MAJOR == 0 && PJRT_API_MINOR == 115, "see cmake/XlaHeaders.cmake");

namespace tilerun::pjrt {
namespace {

// JAX writes each program in this version of StableHLO, or in its own if that is older.
constexpr std::array<int64_t, 3> kStablehloVersion = {1, 27, 4};
constexpr std::string_view kStablehloVersionName = "stablehlo_current_version";

constexpr std::array kAttributes = {PJRT_NamedValue{
    .struct_size = PJRT_NamedValue_STRUCT_SIZE,
    .name = kStablehloVersionName.data(),
    .name_size = kStablehloVersionName.size(),
    .type = PJRT_NamedValue_kInt64List,
    .int64_array_value = kStablehloVersion.data(),
    .value_size = kStablehloVersion.size(),
}};

// JAX calls a slot without checking it for null.
void BindUnsupported(PJRT_Api& api) {
#define TILERUN_REFUSE(slot) \
  Bind(api.slot, [](auto&) { return absl::UnimplementedError("Tilerun does not support " #slot); })
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_AddMetadata);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_BufferCount);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_BufferSize);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_Destroy);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_Device);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_RetrieveBuffer);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_SetBufferError);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_TransferData);
  TILERUN_REFUSE(PJRT_AsyncHostToDeviceTransferManager_TransferLiteral);
  TILERUN_REFUSE(PJRT_Buffer_Bitcast);
  TILERUN_REFUSE(PJRT_Buffer_CopyRawToHost);
  TILERUN_REFUSE(PJRT_Buffer_CopyRawToHostFuture);
  TILERUN_REFUSE(PJRT_Buffer_DonateWithControlDependency);
  TILERUN_REFUSE(PJRT_Client_CreateAliasBuffer);
  TILERUN_REFUSE(PJRT_Client_CreateBuffersForAsyncHostToDevice);
  TILERUN_REFUSE(PJRT_Client_CreateErrorBuffer);
  TILERUN_REFUSE(PJRT_Client_CreateUninitializedBuffer);
  TILERUN_REFUSE(PJRT_Client_DmaMap);
  TILERUN_REFUSE(PJRT_Client_DmaUnmap);
  TILERUN_REFUSE(PJRT_Client_FulfillAliasBuffer);
  TILERUN_REFUSE(PJRT_Client_Load);
  TILERUN_REFUSE(PJRT_Compile);
  TILERUN_REFUSE(PJRT_CopyToDeviceStream_AddChunk);
  TILERUN_REFUSE(PJRT_CopyToDeviceStream_CurrentBytes);
  TILERUN_REFUSE(PJRT_CopyToDeviceStream_Destroy);
  TILERUN_REFUSE(PJRT_CopyToDeviceStream_GranuleSize);
  TILERUN_REFUSE(PJRT_CopyToDeviceStream_TotalBytes);
  TILERUN_REFUSE(PJRT_Device_ClearMemoryStats);
  TILERUN_REFUSE(PJRT_Device_PoisonExecution);
  TILERUN_REFUSE(PJRT_Executable_Fingerprint);
  TILERUN_REFUSE(PJRT_LoadedExecutable_Fingerprint);
  TILERUN_REFUSE(PJRT_TopologyDescription_Create);
  TILERUN_REFUSE(PJRT_TopologyDescription_Deserialize);
  TILERUN_REFUSE(PJRT_TopologyDescription_Destroy);
  TILERUN_REFUSE(PJRT_TopologyDescription_GetMemorySpaceKindIds);
  TILERUN_REFUSE(PJRT_TopologyDescription_MakeCanonicalShapeForMemorySpace);
#undef TILERUN_REFUSE
}

PJRT_Api MakeApi() {
  PJRT_Api api = {
      .struct_size = PJRT_Api_STRUCT_SIZE,
      .extension_start =
          LayoutsExtension(ShardingsExtension(FfiExtension(ProfilerExtension(nullptr)))),
      .pjrt_api_version = {.struct_size = PJRT_Api_Version_STRUCT_SIZE,
                           .major_version = PJRT_API_MAJOR,
                           .minor_version = PJRT_API_MINOR},
  };
  Bind(api.PJRT_Plugin_Initialize, [](auto&) {});
  Bind(api.PJRT_Plugin_Attributes,
       [](auto& args) { LendAll(kAttributes, args.attributes, args.num_attributes); });
  BindErrors(api);
  BindEvents(api);
  BindClients(api);
  BindDevices(api);
  BindTopologies(api);
  BindBuffers(api);
  BindExecutables(api);
  BindAnalyses(api);
  BindSerialization(api);
  BindExecuteContexts(api);
  BindUnsupported(api);
  return api;
}

}  // namespace
}  // namespace tilerun::pjrt

extern "C" TILERUN_API const PJRT_Api* GetPjrtApi() {
  static PJRT_Api api = tilerun::pjrt::MakeApi();
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] {
    if (tilerun::plugin::IsGuardedAgainstFork()) tilerun::pjrt::BindForkedChild(api);
  });
  return &api;
}
