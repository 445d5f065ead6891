// Makes docs/options-reference.md from the comments of options.proto and the rules of options.cc.
// With TILERUN_UPDATE_DOCS=1 it writes the page, and otherwise checks that the page is current.

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "config/options.h"

namespace tilerun::config {
namespace {

using google::protobuf::Descriptor;
using google::protobuf::EnumDescriptor;
using google::protobuf::FieldDescriptor;

constexpr const char* kIntroduction = R"(# Reference of the options

[Options](options.md) says how to set them. A field marked "jit" may also be set for one `jit`.
This page is generated; `tests/config/options_reference_test.cc` says how.
)";

template <typename Described>
std::string CommentOn(const Described& described) {
  google::protobuf::SourceLocation location;
  described.GetSourceLocation(&location);
  return absl::StrJoin(
      absl::StrSplit(location.leading_comments, absl::ByAnyChar(" \n"), absl::SkipEmpty()), " ");
}

std::string Number(int64_t value, const FieldRule& rule) {
  constexpr const char* kUnits[] = {"", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"};
  int unit = 0;
  for (; rule.path.ends_with("bytes") && value > 0 && value % 1024 == 0; value /= 1024) ++unit;
  return std::to_string(value) + kUnits[unit];
}

std::string Values(const FieldDescriptor& field, const FieldRule& rule) {
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return "`true`, `false`";
    case FieldDescriptor::CPPTYPE_STRING:
      return "text";
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return absl::StrFormat("above 0, up to %d", rule.max);
    case FieldDescriptor::CPPTYPE_ENUM: {
      std::vector<std::string> names;
      for (int i = 0; i < field.enum_type()->value_count(); ++i) {
        names.push_back(absl::StrFormat("`%s`", field.enum_type()->value(i)->name()));
      }
      return absl::StrJoin(names, ", ");
    }
    default:
      if (rule.max == 0 || rule.max == std::numeric_limits<int64_t>::max()) {
        return absl::StrFormat("%d or more", rule.min);
      }
      return Number(rule.min, rule) + (rule.min == rule.max ? "" : " to " + Number(rule.max, rule));
  }
}

std::string Default(const FieldDescriptor& field, const FieldRule& rule) {
  std::string preset(rule.preset);
  if (int64_t whole = 0; absl::SimpleAtoi(preset, &whole)) return Number(whole, rule);
  if (!preset.empty()) return preset;
  if (field.enum_type()) return absl::StrFormat("`%s`", field.enum_type()->value(0)->name());
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_BOOL) return "`false`";
  const bool differs_from_zero =
      rule.min > 0 || CommentOn(field).find("If unset") != std::string::npos;
  return field.cpp_type() == FieldDescriptor::CPPTYPE_STRING || differs_from_zero ? "unset" : "0";
}

std::string Meaning(const FieldDescriptor& field) {
  std::string text = CommentOn(field);
  EXPECT_NE(text, "") << field.full_name() << " needs a comment";
  const EnumDescriptor* choices = field.enum_type();
  for (int i = 0; choices != nullptr && i < choices->value_count(); ++i) {
    if (const std::string comment = CommentOn(*choices->value(i)); !comment.empty()) {
      absl::StrAppendFormat(&text, "<br>`%s`: %s", choices->value(i)->name(), comment);
    }
  }
  return text;
}

// A table of the message's own fields, and then a section for each message in it. Takes the
// fields that it meets out of `unused_rules`.
void Describe(const Descriptor& message, const std::string& prefix, std::string& page,
              std::set<std::string>& unused_rules) {
  page += "\n| Field | Values | Default | | Meaning |\n|---|---|---|---|---|\n";
  std::vector<const FieldDescriptor*> sections;
  for (int i = 0; i < message.field_count(); ++i) {
    const FieldDescriptor& field = *message.field(i);
    const std::string path = prefix + std::string(field.name());
    if (field.is_repeated()) {
      absl::StrAppendFormat(&page, "| `%s` | a list of `{ordinal, sim}` | empty | | %s |\n", path,
                            Meaning(field));
    } else if (field.message_type() != nullptr) {
      sections.push_back(&field);
    } else {
      const auto found = std::ranges::find(FieldRules(), path, &FieldRule::path);
      const FieldRule rule = unused_rules.erase(path) > 0 ? *found : FieldRule();
      const bool needs_range = field.type() == FieldDescriptor::TYPE_INT32 ||
                               field.type() == FieldDescriptor::TYPE_INT64 ||
                               field.type() == FieldDescriptor::TYPE_DOUBLE;
      EXPECT_EQ(rule.max > 0, needs_range) << "the range of " << path;
      absl::StrAppendFormat(&page, "| `%s` | %s | %s | %s| %s |\n", path, Values(field, rule),
                            Default(field, rule),
                            rule.scope == FieldRule::Scope::kProcess ? "" : "jit ", Meaning(field));
    }
  }
  for (const FieldDescriptor* field : sections) {
    const std::string path = prefix + std::string(field->name());
    absl::StrAppendFormat(&page, "\n## `%s`\n\n%s\n", path, Meaning(*field));
    Describe(*field->message_type(), path + ".", page, unused_rules);
  }
}

TEST(OptionsReference, IsCurrent) {
  std::ifstream serialized(TILERUN_DESCRIPTORS, std::ios::binary);
  google::protobuf::FileDescriptorSet files;
  ASSERT_TRUE(files.ParseFromIstream(&serialized));
  google::protobuf::DescriptorPool pool;
  const google::protobuf::FileDescriptor* file = pool.BuildFile(files.file(0));
  ASSERT_NE(file, nullptr);

  std::set<std::string> unused_rules;
  for (const FieldRule& rule : FieldRules()) unused_rules.emplace(rule.path);
  std::string page = kIntroduction;
  Describe(*file->FindMessageTypeByName("Options"), "", page, unused_rules);
  EXPECT_EQ(absl::StrJoin(unused_rules, ", "), "") << "these rules name no field";

  const std::string path = TILERUN_DOCS "/options-reference.md";
  if (std::getenv("TILERUN_UPDATE_DOCS") != nullptr) std::ofstream(path) << page;
  std::stringstream written;
  written << std::ifstream(path).rdbuf();
  EXPECT_EQ(written.str(), page) << "run this test with TILERUN_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace tilerun::config
