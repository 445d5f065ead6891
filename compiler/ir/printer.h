#pragma once

#include <string>
#include <string_view>

#include "base/export.h"
#include "compiler/ir/ir.h"

namespace tilerun::ir {

// Verified IR as a StableHLO module that jaxlib can parse and convert to HLO, with source
// locations. A fusion prints as a call, and the other ops that StableHLO lacks as custom calls.
// parser.h reads it back.
TILERUN_API std::string Print(const Block& main, std::string_view module_name);

}  // namespace tilerun::ir
