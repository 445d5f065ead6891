#pragma once

#include <string>

#include "targets/cpu/vectorizer/routine.h"

namespace tilerun::vectorizer {

// The routine's buffers and loop nests, with each node in the loop where it runs.
std::string Print(const Routine& routine);

}  // namespace tilerun::vectorizer
