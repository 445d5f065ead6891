// A third platform's own options. See docs/new-device.md.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <variant>

#include "absl/status/status.h"
#include "base/export.h"
#include "config/options.pb.h"

namespace tilerun {

using PlatformOption = std::variant<bool*, int64_t*, double*, std::string*>;

// Sets the variables that `options.platform_options` names, as in "lanes=8, fuse=false". A name
// that starts with a platform's and a dot is for that platform alone. The error says what is
// allowed.
TILERUN_API absl::Status ReadPlatformOptions(
    const config::Options& options, std::string_view platform,
    const std::map<std::string, PlatformOption>& variables);

}  // namespace tilerun
