// Fills the slots of PJRT's function tables with functions that no exception escapes.
#pragma once

#include <cstddef>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "xla/pjrt/c/pjrt_c_api.h"

namespace tilerun::pjrt {

// Null for OK. Otherwise the caller of the C API owns the error.
PJRT_Error* ToError(const absl::Status& status) noexcept;
PJRT_Error* CurrentExceptionToError() noexcept;
// Of an error that ToError made, which keeps it.
const absl::Status& StatusOf(const PJRT_Error* error);
// Destroys an error that ToError made.
absl::Status FromError(PJRT_Error* error);

// `kBody` takes the slot's arguments by reference, and returns a Status or nothing.
template <auto kBody, typename Args>
void Bind(PJRT_Error* (*&slot)(Args*)) {
  slot = [](Args* args) -> PJRT_Error* {
    try {
      if constexpr (std::is_void_v<decltype(kBody(*args))>) {
        kBody(*args);
        return nullptr;
      } else {
        const absl::Status status = kBody(*args);
        return status.ok() ? nullptr : ToError(status);
      }
    } catch (...) {
      return CurrentExceptionToError();
    }
  };
}

// The same for a lambda that captures nothing.
template <typename Args, typename Body>
void Bind(PJRT_Error* (*&slot)(Args*), Body /*body*/) {
  Bind<Body{}>(slot);
}

// Hands out text that outlives the call.
inline void Lend(std::string_view text, const char*& data, size_t& size) {
  data = text.data();
  size = text.size();
}

// Hands out a container's elements, which outlive the call.
template <typename Container, typename Element>
void LendAll(Container& elements, Element*& data, size_t& size) {
  data = elements.data();
  size = elements.size();
}

// Each fills its own part of the table.
void BindErrors(PJRT_Api& api);
void BindEvents(PJRT_Api& api);
void BindClients(PJRT_Api& api);
void BindDevices(PJRT_Api& api);
void BindTopologies(PJRT_Api& api);
void BindBuffers(PJRT_Api& api);
void BindExecutables(PJRT_Api& api);
void BindAnalyses(PJRT_Api& api);
void BindSerialization(PJRT_Api& api);

// Replaces the slots that a forked child cannot use. See plugin/fork.h.
void BindForkedChild(PJRT_Api& api);

}  // namespace tilerun::pjrt
