// The seam between the runtime and a target's code. Internal to driver/ and targets/.
#pragma once

#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "compiler/program.pb.h"
#include "driver/runtime/thunk.h"

namespace tilerun::runtime {

// Serves one program, and outlives its thunks.
class Loader {
 public:
  virtual ~Loader() = default;

  // First, once.
  virtual absl::Status Link(const proto::Program& program) = 0;

  // A Kernel, a CompiledLoop, or a Library call that is no use of a feed or of the host. `info` has
  // the nested thunks, and this sets its kind.
  virtual absl::StatusOr<std::unique_ptr<Thunk>> Load(const proto::Thunk& thunk,
                                                      ThunkInfo info) = 0;

  // After Link: the platform whose kernels the program launches. Empty if the host does all its
  // work.
  virtual std::string_view platform() const { return ""; }
};

}  // namespace tilerun::runtime
