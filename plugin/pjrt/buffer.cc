#include "plugin/pjrt/buffer.h"

#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/aligned_bytes.h"
#include "base/packing.h"
#include "base/status.h"
#include "base/strided_copy.h"
#include "plugin/pjrt/bind.h"
#include "plugin/pjrt/event.h"
#include "plugin/pjrt/shapes.h"

absl::StatusOr<tilerun::Dims> PJRT_Buffer::HostStrides(
    const PJRT_Buffer_MemoryLayout* host_layout) const {
  TILERUN_ASSIGN_OR_RETURN(
      const tilerun::Dims strides,
      tilerun::pjrt::ByteStrides(tensor->shape().WithDims(dims()), host_layout));
  return layout->ToStored(strides);
}

namespace tilerun::pjrt {
namespace {

// Below this size a copy is quicker than telling the framework later that its array is free.
constexpr int64_t kMinAliasedBytes = int64_t{64} << 10;

constinit std::mutex external_references_mutex;

thread_local const void* shared_host_array = nullptr;

bool IsHost(const Memory& memory) { return memory.device->executor->description().is_host; }

// JAX calls every NumPy array immutable, even one that a loader is about to fill again, so that is
// not enough. Like XLA:CPU, we alias only what is aligned as our own arrays are.
bool MayAlias(const PJRT_Client_BufferFromHostBuffer_Args& args, const Shape& shape,
              const Dims& strides, const Memory& memory) {
  const bool allowed = args.host_buffer_semantics == PJRT_HostBufferSemantics_kMutableZeroCopy ||
                       (args.host_buffer_semantics == PJRT_HostBufferSemantics_kImmutableZeroCopy &&
                        args.data == shared_host_array);
  return allowed && IsHost(memory) && shape.byte_size() >= kMinAliasedBytes &&
         reinterpret_cast<uintptr_t>(args.data) % kAlignment == 0 && IsRowMajor(shape, strides);
}

absl::Status FromHostBuffer(PJRT_Client_BufferFromHostBuffer_Args& args) {
  TILERUN_ASSIGN_OR_RETURN(Shape shape, ToShape(args.type, {args.dims, args.num_dims}));
  if (args.num_byte_strides != 0 && args.num_byte_strides != args.num_dims) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s cannot have %d strides", shape.ToString(), args.num_byte_strides));
  }
  TILERUN_ASSIGN_OR_RETURN(Layout* const layout, ToLayout(shape, args.device_layout));
  Dims strides(args.byte_strides, args.byte_strides + args.num_byte_strides);
  if (!layout->is_row_major) {
    if (strides.empty()) {
      TILERUN_ASSIGN_OR_RETURN(strides, ByteStrides(shape, nullptr));
    }
    strides = layout->ToStored(strides);
    shape.dims = layout->ToStored(shape.dims);
  }
  Memory& memory = args.memory != nullptr ? Memory::From(args.memory) : args.device->memories[0];
  TILERUN_RETURN_IF_ERROR(memory.device->CheckLocal());
  Executor& executor = *memory.device->executor;
  const auto* data = static_cast<const std::byte*>(args.data);

  TensorRef tensor;
  Event done_with_data;
  if (MayAlias(args, shape, strides, memory)) {
    done_with_data = Event::Pending();
    const auto release = [done_with_data] { done_with_data.Set(absl::OkStatus()); };
    TILERUN_ASSIGN_OR_RETURN(
        tensor, TensorControl::WrapForeign(executor, std::move(shape), const_cast<std::byte*>(data),
                                           release, memory.residency()));
  } else {
    TILERUN_ASSIGN_OR_RETURN(tensor, TensorControl::FromHost(executor, std::move(shape), data,
                                                             strides, memory.residency()));
  }
  args.done_with_host_buffer =
      done_with_data.IsReady()
          ? Wrap({})
          : new PJRT_Event{std::move(done_with_data), /*returns_host_memory=*/true};
  args.buffer = new PJRT_Buffer(std::move(tensor), memory, layout);
  return absl::OkStatus();
}

// JAX's own DLPack import, for a platform that it knows as "cpu".
absl::Status CreateView(PJRT_Client_CreateViewOfDeviceBuffer_Args& args) {
  TILERUN_ASSIGN_OR_RETURN(Shape shape, ToShape(args.element_type, {args.dims, args.num_dims}));
  TILERUN_ASSIGN_OR_RETURN(Layout* const layout, ToLayout(shape, args.layout));
  shape.dims = layout->ToStored(shape.dims);
  Memory& memory = args.memory != nullptr ? Memory::From(args.memory) : args.device->memories[0];
  TILERUN_RETURN_IF_ERROR(memory.device->CheckLocal());
  if (!IsHost(memory)) return absl::UnimplementedError("only tilecpu can share a host's array");
  if (IsPacked(shape.type)) return absl::UnimplementedError("4-bit integers cannot be shared");
  auto* data = static_cast<std::byte*>(args.device_buffer_ptr);
  if (reinterpret_cast<uintptr_t>(data) % kAlignment != 0) {
    // JAX looks for "is not aligned to", and copies if the user allows that.
    return absl::InvalidArgumentError(
        absl::StrFormat("the memory to share is not aligned to %d bytes.", kAlignment));
  }
  const auto release = [data, callback = args.on_delete_callback,
                        context = args.on_delete_callback_arg] {
    if (callback != nullptr) callback(data, context);
  };
  Executor& executor = *memory.device->executor;
  const bool shares = shape.byte_size() > 0;
  TILERUN_ASSIGN_OR_RETURN(
      TensorRef tensor,
      shares ? TensorControl::WrapForeign(executor, std::move(shape), data, release,
                                          memory.residency())
             : TensorControl::FromHost(executor, std::move(shape), data, {}, memory.residency()));
  if (!shares) release();
  args.buffer = new PJRT_Buffer(std::move(tensor), memory, layout);
  return absl::OkStatus();
}

absl::Status ToHostBuffer(PJRT_Buffer_ToHostBuffer_Args& args) {
  const TensorControl& tensor = *args.src->tensor;
  const Shape& shape = tensor.shape();
  if (args.dst == nullptr && shape.byte_size() > 0) {  // The caller asks only for the size.
    args.dst_size = shape.byte_size();
    args.event = nullptr;
    return absl::OkStatus();
  }
  if (args.dst == nullptr) args.dst_size = 0;
  if (std::cmp_less(args.dst_size, shape.byte_size())) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "%s needs %d bytes, but was given %d", shape.ToString(), shape.byte_size(), args.dst_size));
  }
  TILERUN_ASSIGN_OR_RETURN(const Dims strides, args.src->HostStrides(args.host_layout));
  args.event = Wrap(tensor.CopyToHost(static_cast<std::byte*>(args.dst), strides));
  return absl::OkStatus();
}

absl::Status Copy(const PJRT_Buffer& from, Memory& to, PJRT_Buffer*& copy) {
  TILERUN_RETURN_IF_ERROR(to.device->CheckLocal());
  TILERUN_ASSIGN_OR_RETURN(TensorRef tensor,
                           from.tensor->CopyTo(*to.device->executor, to.residency()));
  copy = new PJRT_Buffer(std::move(tensor), to, from.layout);
  return absl::OkStatus();
}

void GetMemoryLayout(PJRT_Buffer_GetMemoryLayout_Args& args) {
  const Dims& order = args.buffer->layout->minor_to_major;
  args.layout.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  args.layout.tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                       .minor_to_major = order.data(),
                       .minor_to_major_size = order.size()};
}

absl::Status AddExternalReference(PJRT_Buffer_IncreaseExternalReferenceCount_Args& args) {
  TILERUN_ASSIGN_OR_RETURN(ExternalReference reference,
                           args.buffer->tensor->AddExternalReference());
  const std::scoped_lock lock(external_references_mutex);
  args.buffer->external_references.push_back(std::move(reference));
  return absl::OkStatus();
}

absl::Status DropExternalReference(PJRT_Buffer_DecreaseExternalReferenceCount_Args& args) {
  std::unique_lock lock(external_references_mutex);
  std::vector<ExternalReference>& references = args.buffer->external_references;
  if (references.empty()) return absl::InvalidArgumentError("the array has no external reference");
  // Letting go of the memory may call back into the framework, so that happens outside the lock.
  const ExternalReference dropped = std::move(references.back());
  references.pop_back();
  lock.unlock();
  return absl::OkStatus();
}

void BindProperties(PJRT_Api& api) {
  Bind(api.PJRT_Buffer_ElementType,
       [](auto& args) { args.type = ToPjrt(args.buffer->tensor->shape().type); });
  Bind(api.PJRT_Buffer_Dimensions,
       [](auto& args) { LendAll(args.buffer->dims(), args.dims, args.num_dims); });
  Bind(api.PJRT_Buffer_UnpaddedDimensions,
       [](auto& args) { LendAll(args.buffer->dims(), args.unpadded_dims, args.num_dims); });
  Bind(api.PJRT_Buffer_DynamicDimensionIndices, [](auto& args) {
    args.dynamic_dim_indices = nullptr;
    args.num_dynamic_dims = 0;
  });
  Bind<GetMemoryLayout>(api.PJRT_Buffer_GetMemoryLayout);
  Bind(api.PJRT_Buffer_OnDeviceSizeInBytes, [](auto& args) {
    args.on_device_size_in_bytes = StoredBytes(args.buffer->tensor->shape());
  });
  Bind(api.PJRT_Buffer_Device, [](auto& args) { args.device = args.buffer->memory->device; });
  Bind(api.PJRT_Buffer_Memory, [](auto& args) { args.memory = args.buffer->memory; });
  Bind(api.PJRT_Buffer_IsDeleted,
       [](auto& args) { args.is_deleted = args.buffer->tensor->IsDeleted(); });
  Bind(api.PJRT_Buffer_ReadyEvent,
       [](auto& args) { args.event = Wrap(args.buffer->tensor->ready()); });
}

void BindViews(PJRT_Api& api) {
  // JAX gives NumPy a view of such an array, and applies no transfer guard to it.
  Bind(api.PJRT_Buffer_IsOnCpu, [](auto& args) { args.is_on_cpu = IsHost(*args.buffer->memory); });
  Bind<AddExternalReference>(api.PJRT_Buffer_IncreaseExternalReferenceCount);
  Bind<DropExternalReference>(api.PJRT_Buffer_DecreaseExternalReferenceCount);
  Bind(api.PJRT_Buffer_OpaqueDeviceMemoryDataPointer, [](auto& args) -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(args.device_memory_ptr, args.buffer->tensor->UnsafeAddress());
    return absl::OkStatus();
  });
  Bind(api.PJRT_Buffer_UnsafePointer, [](auto& args) -> absl::Status {
    TILERUN_ASSIGN_OR_RETURN(const std::byte* address, args.buffer->tensor->UnsafeAddress());
    args.buffer_pointer = reinterpret_cast<uintptr_t>(address);
    return absl::OkStatus();
  });
}

}  // namespace

void ShareHostArray(const void* data) { shared_host_array = data; }

void BindBuffers(PJRT_Api& api) {
  BindProperties(api);
  BindViews(api);
  Bind<FromHostBuffer>(api.PJRT_Client_BufferFromHostBuffer);
  Bind<CreateView>(api.PJRT_Client_CreateViewOfDeviceBuffer);
  Bind<ToHostBuffer>(api.PJRT_Buffer_ToHostBuffer);
  Bind(api.PJRT_Buffer_CopyToDevice, [](auto& args) {
    return Copy(*args.buffer, args.dst_device->memories[0], args.dst_buffer);
  });
  Bind(api.PJRT_Buffer_CopyToMemory, [](auto& args) {
    return Copy(*args.buffer, Memory::From(args.dst_memory), args.dst_buffer);
  });
  Bind(api.PJRT_Buffer_Delete, [](auto& args) { args.buffer->tensor->Delete(); });
  Bind(api.PJRT_Buffer_Destroy, [](auto& args) { delete args.buffer; });
}

}  // namespace tilerun::pjrt
