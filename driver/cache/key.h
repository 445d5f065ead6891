#pragma once

#include "compiler/ir/ir.h"
#include "compiler/target.h"
#include "config/options.pb.h"
#include "driver/cache/digest.h"

namespace tilerun::cache {

// A hash of all that the Program which compiler::Compile makes of these depends on. Names, source
// lines and the options that do not affect compiling are left out. Any thread may call.
Digest KeyOf(const ir::Module& module, const config::Options& options,
             const compiler::Target& target);

}  // namespace tilerun::cache
