// The handlers that test_ffi.py builds against the installed jaxlib.

#include <atomic>
#include <cstdint>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string_view>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

using Ints = ffi::Buffer<ffi::S32>;
using IntsOut = ffi::ResultBuffer<ffi::S32>;

// Returns the sizes that it sees, then the elements in the order of memory.
static ffi::Error DescribeImpl(Ints x, IntsOut out) {
  int32_t* rest = std::copy(x.dimensions().begin(), x.dimensions().end(), out->typed_data());
  std::copy_n(x.typed_data(), x.element_count(), rest);
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Describe, DescribeImpl, ffi::Ffi::Bind().Arg<Ints>().Ret<Ints>());

// Fills the result with the sizes that it sees, as the digits of one number.
static ffi::Error SizesImpl(Ints x, IntsOut out) {
  int64_t number = 0;
  for (const int64_t size : x.dimensions()) number = number * 10 + size;
  std::fill_n(out->typed_data(), out->element_count(), static_cast<int32_t>(number));
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Sizes, SizesImpl, ffi::Ffi::Bind().Arg<Ints>().Ret<Ints>());

static ffi::Error IotaImpl(IntsOut out) {
  std::iota(out->typed_data(), out->typed_data() + out->element_count(), 0);
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Iota, IotaImpl, ffi::Ffi::Bind().Ret<Ints>());

static ffi::Error TypeCodesImpl(ffi::RemainingArgs args, IntsOut out) {
  for (size_t i = 0; i < args.size(); ++i) {
    out->typed_data()[i] = static_cast<int32_t>(args.get<ffi::AnyBuffer>(i)->element_type());
  }
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(TypeCodes, TypeCodesImpl,
                              ffi::Ffi::Bind().RemainingArgs().Ret<Ints>());

static ffi::Error AttributesImpl(ffi::Dictionary all, ffi::ResultBuffer<ffi::F32> out) {
  const ffi::Dictionary inner = *all.get<ffi::Dictionary>("inner");
  const auto array = *all.get<ffi::Span<const int32_t>>("array");
  float* next = out->typed_data();
  *next++ = *all.get<bool>("flag") ? 1 : 0;
  *next++ = *all.get<int8_t>("small");
  *next++ = static_cast<float>(*all.get<uint64_t>("large"));
  *next++ = *all.get<float>("single");
  *next++ = static_cast<float>(*inner.get<double>("twice"));
  *next++ = *inner.get<std::string_view>("text") == "hello" ? 1 : 0;
  std::copy(array.begin(), array.end(), next);
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Attributes, AttributesImpl,
                              ffi::Ffi::Bind().Attrs().Ret<ffi::Buffer<ffi::F32>>());

static ffi::Error IncrementImpl(Ints x, IntsOut out) {
  if (x.typed_data() != out->typed_data()) return ffi::Error::Internal("not aliased");
  ++out->typed_data()[0];
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Increment, IncrementImpl, ffi::Ffi::Bind().Arg<Ints>().Ret<Ints>());

static ffi::Error FailImpl(bool by_throwing, IntsOut) {
  if (by_throwing) throw std::runtime_error("thrown on purpose");
  return {ffi::ErrorCode::kOutOfRange, "failed on purpose"};
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Fail, FailImpl,
                              ffi::Ffi::Bind().Attr<bool>("by_throwing").Ret<Ints>());

// Appends a decimal digit to `digits`, whatever else it is given.
extern "C" {
int64_t digits = 0;
}
static ffi::Error AppendImpl(Ints digit, ffi::RemainingArgs, ffi::RemainingRets) {
  digits = digits * 10 + *digit.typed_data();
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Append, AppendImpl,
                              ffi::Ffi::Bind().Arg<Ints>().RemainingArgs().RemainingRets());

static ffi::Error ContextImpl(int32_t ordinal, ffi::RunId run, ffi::ScratchAllocator scratch,
                              IntsOut out) {
  const auto address = reinterpret_cast<uintptr_t>(scratch.Allocate(100, 4096).value_or(nullptr));
  out->typed_data()[0] = ordinal;
  out->typed_data()[1] = static_cast<int32_t>(run.run_id);
  out->typed_data()[2] = address != 0 && address % 4096 == 0;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Context, ContextImpl,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::DeviceOrdinal>()
                                  .Ctx<ffi::RunId>()
                                  .Ctx<ffi::ScratchAllocator>()
                                  .Ret<Ints>());

#if XLA_FFI_API_MINOR >= 6
static ffi::Error PlaceImpl(ffi::LogicalDeviceInfo device, IntsOut out) {
  out->typed_data()[0] = device.partition_id;
  out->typed_data()[1] = device.partition_count;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Place, PlaceImpl,
                              ffi::Ffi::Bind().Ctx<ffi::LogicalDeviceInfo>().Ret<Ints>());
#endif

// Squares each element in a task of its own. The task for -1 fails, and that for -2 throws.
static ffi::Future SquareImpl(ffi::ThreadPool pool, Ints x, IntsOut out) {
  ffi::Promise promise;
  ffi::Future future(promise);
  ffi::CountDownPromise remaining(std::move(promise), static_cast<int64_t>(x.element_count()));
  for (size_t i = 0; i < x.element_count(); ++i) {
    pool.Schedule([remaining, value = x.typed_data()[i], square = out->typed_data() + i]() mutable {
      if (value == -2) throw std::runtime_error("a task threw");
      *square = value * value;
      remaining.CountDown(value == -1 ? ffi::Error::InvalidArgument("a task failed")
                                      : ffi::Error::Success());
    });
  }
  return future;
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Square, SquareImpl,
                              ffi::Ffi::Bind().Ctx<ffi::ThreadPool>().Arg<Ints>().Ret<Ints>());

extern "C" {
std::atomic<int32_t> live_counters = 0;
}

struct Counter {
  explicit Counter(int32_t start) : next(start) { ++live_counters; }
  ~Counter() { --live_counters; }

  static ffi::TypeId id;
  int32_t next;
};
ffi::TypeId Counter::id = {};

extern "C" {
ffi::TypeId* counter_id = &Counter::id;
XLA_FFI_TypeInfo counter_info = ffi::MakeTypeInfo<Counter>();
}

static ffi::ErrorOr<std::unique_ptr<Counter>> MakeCounterImpl(int32_t start) {
  return std::make_unique<Counter>(start);
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(MakeCounter, MakeCounterImpl,
                              ffi::Ffi::BindInstantiate().Attr<int32_t>("start"));

static ffi::Error SkipImpl(Counter* counter) {
  counter->next += 100;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Skip, SkipImpl,
                              ffi::Ffi::BindInitialize().Ctx<ffi::State<Counter>>());

static ffi::Error CountImpl(Counter* counter, IntsOut out) {
  *out->typed_data() = counter->next++;
  return ffi::Error::Success();
}
XLA_FFI_DEFINE_HANDLER_SYMBOL(Count, CountImpl,
                              ffi::Ffi::Bind().Ctx<ffi::State<Counter>>().Ret<Ints>());
