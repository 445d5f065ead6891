// The tests that every device must pass: of memory, streams, arrays and programs. See
// docs/new-device.md.
#pragma once

#include <vector>

namespace tilerun {

// Call it once, from main, which returns its result. It runs the suite on each of the registered
// `platforms`, and any other GoogleTest tests of the program, and takes GoogleTest's flags.
int RunExecutorSuite(int argc, char** argv, std::vector<const char*> platforms);

}  // namespace tilerun
