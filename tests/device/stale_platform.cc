// A platform's library from another release.

#include <stdexcept>

#include "plugin/cpp/platform_library.h"

#undef TILERUN_ABI
#define TILERUN_ABI "0.0.1+other"

TILERUN_PLATFORM_LIBRARY([]() -> tilerun::Platform { throw std::logic_error("it was called"); })
