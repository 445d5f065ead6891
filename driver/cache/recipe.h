#pragma once

#include <memory>
#include <string>

#include "compiler/frontend/expand/devices.h"
#include "compiler/target.h"
#include "config/options.pb.h"

namespace tilerun::cache {

// All that an executable was made from.
struct Recipe {
  std::string platform;
  std::string format;
  std::string program;
  frontend::Devices devices;
  config::Options options;
  std::shared_ptr<const compiler::Target> target;
};

}  // namespace tilerun::cache
