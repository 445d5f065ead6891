// The custom calls that Tilerun itself gives a meaning. Stored programs hold their names.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "compiler/ir/ir.h"

namespace tilerun::ir {

enum class Family : uint8_t {
  kNone,
  kFeed,           // See driver/runtime/feed_thunks.h.
  kHostCall,       // See driver/runtime/host_transfer_thunks.h.
  kMatrixRoutine,  // On batches. The name may go on with a variant, as "tilerun.eigh.lower" does.
  kRunState,       // Draws from the run's random keys, or fails the run.
  // A function of the host supplies its work on shards, before the compile. Its backend_config is
  // that function's id.
  kPlaceholder,
  kProduct,  // Of matrices, the first of which is its first operand. See targets/cpu/products.
  kDevice,   // Launches the Program::device_kernels entry whose position is its backend_config.
};

#define TILERUN_BUILTINS(X)                                                          \
  X(kFeedHandle, "tilerun.feed.handle", kFeed)                                       \
  X(kDequeue, "tilerun.feed.dequeue", kFeed)                                         \
  X(kHasNext, "tilerun.feed.has_next", kFeed)                                        \
  X(kEnqueue, "tilerun.feed.enqueue", kFeed)                                         \
  X(kLookup, "tilerun.feed.lookup", kFeed)                                           \
  X(kUpdate, "tilerun.feed.update", kFeed)                                           \
  X(kNotify, "tilerun.feed.notify", kFeed)                                           \
  X(kSendStart, "tilerun.send_start", kHostCall)                                     \
  X(kSendShardsStart, "tilerun.send_shards_start", kHostCall)                        \
  X(kSendDone, "tilerun.send_done", kHostCall)                                       \
  X(kRecvStart, "tilerun.recv_start", kHostCall)                                     \
  X(kRecvDone, "tilerun.recv_done", kHostCall)                                       \
  X(kInspectSharding, "tilerun.inspect_sharding", kHostCall)                         \
  X(kEig, "tilerun.eig", kMatrixRoutine)                                             \
  X(kEigh, "tilerun.eigh", kMatrixRoutine)                                           \
  X(kGeqp3, "tilerun.geqp3", kMatrixRoutine)                                         \
  X(kGeqrf, "tilerun.geqrf", kMatrixRoutine)                                         \
  X(kHessenberg, "tilerun.hessenberg", kMatrixRoutine)                               \
  X(kHouseholderProduct, "ProductOfElementaryHouseholderReflectors", kMatrixRoutine) \
  X(kLu, "tilerun.lu", kMatrixRoutine)                                               \
  X(kOrmqr, "tilerun.ormqr", kMatrixRoutine)                                         \
  X(kSchur, "tilerun.schur", kMatrixRoutine)                                         \
  X(kSvd, "tilerun.svd", kMatrixRoutine)                                             \
  X(kTridiagonal, "tilerun.tridiagonal", kMatrixRoutine)                             \
  X(kTridiagonalSolve, "tilerun.tridiagonal_solve", kMatrixRoutine)                  \
  X(kRandomKey, "NextRandomKey", kRunState)                                          \
  X(kRoundingKey, "tilerun.rounding_key", kRunState)                                 \
  X(kTrap, "tilerun.trap", kRunState)                                                \
  X(kRaggedDot, "tilerun.ragged_dot", kProduct)                                      \
  X(kRaggedOuter, "tilerun.ragged_outer", kProduct)                                  \
  X(kWeightsProduct, "tilerun.weights_product", kProduct)                            \
  X(kDeviceCall, "tilerun.device", kDevice)                                          \
  X(kCustomPartitioning, "tilerun.custom_partitioning", kPlaceholder)

#define TILERUN_ENUMERATOR(id, name, family) id,
enum class Builtin : uint8_t { kNone, TILERUN_BUILTINS(TILERUN_ENUMERATOR) };
#undef TILERUN_ENUMERATOR

std::string_view Name(Builtin builtin);
Builtin BuiltinNamed(std::string_view target);
Family FamilyOf(Builtin builtin);

// kNone for any op but a custom call, and for a call through the FFI: a user may take any name.
Builtin BuiltinOf(const Op& op);
inline Family FamilyOf(const Op& op) { return FamilyOf(BuiltinOf(op)); }

// Whether it is an op or a builtin that factors or solves matrices.
bool IsMatrixRoutine(const Op& op);

// The attributes of a custom call to `builtin`.
Attributes CallAttributes(Builtin builtin, std::string backend_config = "");

}  // namespace tilerun::ir
