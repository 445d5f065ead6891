// The C functions for third platforms, behind _plugin.py and _cli/ops.py.

#include "base/export.h"
#include "driver/runtime/op_tally.h"
#include "plugin/cpp/platform_library.h"
#include "plugin/python/report.h"

namespace tilerun::plugin {

using TakeOp = void (*)(const char* name, const char* types, const char* line, bool is_taken,
                        double times, double work);

extern "C" {

TILERUN_API int tilerun_load_platform(const char* name, const char* path) {
  return Report([&] { return LoadPlatformLibrary(name, path); });
}

TILERUN_API void tilerun_op_tally_start() { runtime::OpTally::Shared().Start(); }

TILERUN_API int tilerun_op_tally_read(TakeOp take) {
  return ReportUnlessForked([&] {
    for (const auto& [op, line] : runtime::OpTally::Shared().Rows()) {
      take(op.name().c_str(), op.types().c_str(), line.c_str(), op.is_taken(), op.times(),
           op.work());
    }
  });
}

}  // extern "C"

}  // namespace tilerun::plugin
