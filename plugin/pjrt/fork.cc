// The slots that a forked child gets, in place of those that need a thread or a lock.

#include "driver/executor/fork.h"

#include <cstddef>
#include <utility>
#include <vector>

#include "base/packing.h"
#include "base/status.h"
#include "base/strided_copy.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/buffer.h"
#include "plugin/pjrt/event.h"
#include "plugin/pjrt/shapes.h"

namespace tilerun::pjrt {
namespace {

absl::Status ReadInPlace(const PJRT_Buffer_ToHostBuffer_Args& args) {
  const TensorControl& tensor = *args.src->tensor;
  const Shape& shape = tensor.shape();
  if (!tensor.IsOnHost() && !tensor.executor().description().host_can_use_addresses)
    return ForkError();
  TILERUN_RETURN_IF_ERROR(tensor.ready().Await());
  if (shape.byte_size() == 0) return absl::OkStatus();
  if (args.dst == nullptr || std::cmp_less(args.dst_size, shape.byte_size())) return ForkError();
  TILERUN_ASSIGN_OR_RETURN(const std::byte* data, tensor.UnsafeAddress());
  std::vector<std::byte> unpacked;
  if (IsPacked(shape.type)) {
    unpacked.resize(shape.element_count());
    UnpackPairs(data, unpacked.data(), shape.element_count());
    data = unpacked.data();
  }
  TILERUN_ASSIGN_OR_RETURN(const Dims dense, ByteStrides(shape, nullptr));
  TILERUN_ASSIGN_OR_RETURN(const Dims strides, args.src->HostStrides(args.host_layout));
  StridedCopy(shape.dims, ByteWidth(shape.type), data, dense, static_cast<std::byte*>(args.dst),
              strides);
  return absl::OkStatus();
}

template <typename... Slots>
void Refuse(Slots&... slots) {
  (Bind(slots, [](auto&) { return ForkError(); }), ...);
}

template <typename... Slots>
void Ignore(Slots&... slots) {
  (Bind(slots, [](auto&) {}), ...);
}

}  // namespace

void BindForkedChild(PJRT_Api& api) {
  Refuse(api.PJRT_Client_Create, api.PJRT_Client_Compile, api.PJRT_Client_BufferFromHostBuffer,
         api.PJRT_Executable_Serialize, api.PJRT_Executable_DeserializeAndLoad,
         api.PJRT_LoadedExecutable_Execute, api.PJRT_Buffer_CopyToDevice,
         api.PJRT_Buffer_CopyToMemory, api.PJRT_Device_MemoryStats);
  // Nothing is freed, so a view needs no reference.
  Ignore(api.PJRT_Client_Destroy, api.PJRT_Executable_Destroy, api.PJRT_LoadedExecutable_Destroy,
         api.PJRT_Event_Destroy, api.PJRT_Buffer_Destroy, api.PJRT_Buffer_Delete,
         api.PJRT_Buffer_IncreaseExternalReferenceCount,
         api.PJRT_Buffer_DecreaseExternalReferenceCount);
  Bind(api.PJRT_Buffer_ToHostBuffer,
       [](auto& args) { args.event = Wrap(Event(ReadInPlace(args))); });
}

}  // namespace tilerun::pjrt
