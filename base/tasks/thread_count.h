#pragma once

namespace tilerun {

// Sets ThreadCount() in place of the number of usable CPUs. That cannot change once it has been
// asked for, so this returns whether it is now `count`.
bool ChooseThreadCount(int count);

}  // namespace tilerun
