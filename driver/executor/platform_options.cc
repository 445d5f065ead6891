#include "driver/executor/platform_options.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace tilerun {
namespace {

// Each returns null, or else what is allowed.
const char* Set(const std::string& text, bool* value) {
  return absl::SimpleAtob(text, value) ? nullptr : "true or false";
}
const char* Set(const std::string& text, int64_t* value) {
  return absl::SimpleAtoi(text, value) ? nullptr : "a whole number";
}
const char* Set(const std::string& text, double* value) {
  return absl::SimpleAtod(text, value) ? nullptr : "a number";
}
const char* Set(const std::string& text, std::string* value) {
  *value = text;
  return nullptr;
}

absl::Status Refuse(const std::string& problem) {
  return absl::InvalidArgumentError("platform_options: " + problem);
}

}  // namespace

absl::Status ReadPlatformOptions(const config::Options& options, std::string_view platform,
                                 const std::map<std::string, PlatformOption>& variables) {
  const std::string prefix = std::string(platform) + ".";
  for (const auto item : absl::StrSplit(options.platform_options(), ',', absl::SkipWhitespace())) {
    if (item.find('=') == item.npos) {
      return Refuse(absl::StrFormat("\"%s\" is not of the form name=value",
                                    absl::StripAsciiWhitespace(item)));
    }
    std::pair<std::string, std::string> parts = absl::StrSplit(item, absl::MaxSplits('=', 1));
    std::string& name = parts.first;
    std::string& text = parts.second;
    absl::StripAsciiWhitespace(&name);
    absl::StripAsciiWhitespace(&text);
    if (name.starts_with(prefix)) {
      name.erase(0, prefix.size());
    } else if (name.find('.') != std::string::npos) {
      continue;
    }
    const auto found = variables.find(name);
    if (found == variables.end()) {
      const auto append_name = [](std::string* list, const auto& entry) { *list += entry.first; };
      return Refuse(absl::StrFormat("%s has no option \"%s\"; allowed: %s", platform, name,
                                    absl::StrJoin(variables, ", ", append_name)));
    }
    if (const char* allowed =
            std::visit([&](auto* value) { return Set(text, value); }, found->second)) {
      return Refuse(
          absl::StrFormat("%s cannot be \"%s\"; allowed: %s, and a comma before the next option",
                          name, text, allowed));
    }
  }
  return absl::OkStatus();
}

}  // namespace tilerun
