#pragma once

namespace tilerun {

// Sets ThreadCount() in place of the number of usable CPUs. It has no effect once the compute
// threads are in use, and then returns whether they are as many.
bool ChooseThreadCount(int count);

}  // namespace tilerun
