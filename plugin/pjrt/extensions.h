// The extensions for layouts and shardings. Without them JAX would learn both by having us print
// each program, and parsing that text, after every compile.
#pragma once

#include "xla/pjrt/c/pjrt_c_api.h"
#include "xla/pjrt/c/pjrt_c_api_layouts_extension.h"

namespace tilerun::pjrt {

// Each returns a table that lasts as long as the process, and links to `next`. Call them once.
PJRT_Extension_Base* LayoutsExtension(PJRT_Extension_Base* next);
PJRT_Extension_Base* ShardingsExtension(PJRT_Extension_Base* next);

}  // namespace tilerun::pjrt
