#include "compiler/frontend/mlir/bytecode.h"

#include <array>
#include <utility>

#include "absl/strings/str_format.h"
#include "compiler/frontend/mlir/byte_reader.h"

namespace tilerun::frontend {
namespace {

constexpr std::string_view kMagic = "ML\xEFR";
constexpr uint64_t kVersion = 6;

enum SectionId : uint8_t {
  kStrings = 0,
  kDialects = 1,
  kEntries = 2,
  kEntrySizes = 3,
  kOps = 4,
  kProperties = 8,
  kSectionCount,
};

enum OpParts : uint8_t {
  kHasDictionary = 0x01,
  kHasResults = 0x02,
  kHasOperands = 0x04,
  kHasSuccessors = 0x08,
  kHasRegions = 0x10,
  kHasUseListOrders = 0x20,
  kHasProperties = 0x40,
};

// The order of a value's uses means nothing to us.
void SkipUseListOrders(ByteReader& reader, size_t value_count) {
  const bool several = value_count > 1;
  for (size_t orders = several ? reader.Count() : 1; orders > 0; --orders) {
    if (several) reader.Varint();
    for (uint64_t uses = reader.VarintWithFlag().value; uses > 0; --uses) reader.Varint();
  }
}

class Parser {
 public:
  explicit Parser(std::string_view bytes) : bytes_(bytes) {}

  Bytecode Parse() && {
    Require(bytes_.starts_with(kMagic), "the program is not MLIR bytecode");
    ByteReader reader(bytes_.substr(kMagic.size()));
    if (const uint64_t version = reader.Varint(); version != kVersion) {
      Unsupported(absl::StrFormat("MLIR bytecode version %d is not supported, only version %d",
                                  version, kVersion));
    }
    reader.NullTerminated();  // The producer.
    std::array<std::string_view, kSectionCount> sections;
    while (!reader.empty()) {
      const auto [id, contents] = ReadSection(reader);
      At(sections, id) = contents;
    }
    ReadStrings(ByteReader(sections[kStrings]));
    ReadDialects(ByteReader(sections[kDialects]));
    ReadEntries(ByteReader(sections[kEntrySizes]), ByteReader(sections[kEntries]));
    ReadProperties(ByteReader(sections[kProperties]));

    ByteReader ops(sections[kOps]);
    Scope scope;
    EncodedRegion top = ReadBlock(ops, scope, {}, 0);
    Require(top.ops.size() == 1, "the bytecode must hold one module");
    out_.module = std::move(top.ops[0]);
    return std::move(out_);
  }

 private:
  // Our ids for the bytecode's value numbers. A region takes a run of numbers after those of the
  // regions around it, and an isolated region starts a new scope.
  using Scope = std::vector<ValueId>;
  static constexpr ValueId kUndefined = -1;

  // The numbers of one region that no value has taken yet.
  struct FreeNumbers {
    size_t next = 0;
    size_t end = 0;
  };

  std::pair<uint8_t, std::string_view> ReadSection(ByteReader& reader) const {
    constexpr uint8_t kIsAligned = 0x80;
    const uint8_t id = reader.Byte();
    const uint64_t size = reader.Varint();
    if ((id & kIsAligned) != 0) {
      const uint64_t alignment = reader.Varint();
      Require(std::has_single_bit(alignment), "a section's alignment is not a power of two");
      const auto offset = static_cast<uint64_t>(reader.rest().data() - bytes_.data());
      reader.Bytes(-offset & (alignment - 1));
    }
    return {id & ~kIsAligned, reader.Bytes(size)};
  }

  // The sizes come first, last string first, and count a terminating null.
  void ReadStrings(ByteReader reader) {
    std::vector<uint64_t> sizes(reader.Count());
    for (uint64_t& size : sizes) size = reader.Varint();
    out_.strings.reserve(sizes.size());
    for (size_t i = sizes.size(); i-- > 0;) {
      out_.strings.push_back(reader.Bytes(sizes[i] - 1));
      reader.Byte();
    }
  }

  void ReadDialects(ByteReader reader) {
    dialects_.resize(reader.Count());
    for (std::string_view& dialect : dialects_) {
      const auto [name, has_version] = reader.VarintWithFlag();
      dialect = At(out_.strings, name);
      if (has_version) ReadSection(reader);
    }
    out_.op_names.reserve(reader.Count());
    while (!reader.empty()) {
      const std::string_view dialect = At(dialects_, reader.Varint());
      for (size_t count = reader.Count(); count > 0; --count) {
        out_.op_names.push_back({dialect, At(out_.strings, reader.VarintWithFlag().value)});
      }
    }
  }

  void ReadEntries(ByteReader sizes, ByteReader contents) {
    const size_t attribute_count = sizes.Count();
    const size_t type_count = sizes.Count();
    const auto read = [&](std::vector<Bytecode::Entry>& entries, size_t total) {
      entries.reserve(total);
      while (entries.size() < total) {
        const std::string_view dialect = At(dialects_, sizes.Varint());
        for (size_t count = sizes.Count(); count > 0; --count) {
          const auto [size, is_binary] = sizes.VarintWithFlag();
          entries.push_back({dialect, contents.Bytes(size), !is_binary});
        }
      }
    };
    read(out_.attributes, attribute_count);
    read(out_.types, type_count);
  }

  void ReadProperties(ByteReader reader) {
    if (reader.empty()) return;
    properties_.resize(reader.Count());
    for (std::string_view& properties : properties_) properties = reader.Blob();
  }

  static void Define(ValueRange values, Scope& scope, FreeNumbers& free) {
    Require(values.count <= free.end - free.next, "a region has more values than it declares");
    for (size_t i = 0; i < values.count; ++i) scope[free.next++] = values.first + i;
  }

  EncodedRegion ReadRegion(ByteReader& reader, Scope& scope, int depth) {
    const uint64_t block_count = reader.Varint();
    if (block_count == 0) return {};
    Require(block_count == 1, "a region has several blocks");
    const size_t outer_count = scope.size();
    scope.resize(outer_count + reader.Count(), kUndefined);
    EncodedRegion region = ReadBlock(reader, scope, {outer_count, scope.size()}, depth);
    scope.resize(outer_count);
    return region;
  }

  EncodedRegion ReadBlock(ByteReader& reader, Scope& scope, FreeNumbers free, int depth) {
    if (depth > kMaxNesting)
      OverLimit(absl::StrFormat("regions nest more than %d deep", kMaxNesting));
    EncodedRegion region;
    const auto [op_count, has_arguments] = reader.VarintWithFlag();
    if (has_arguments) {
      region.arguments = {out_.value_types.size(), reader.Count()};
      for (size_t i = 0; i < region.arguments.count; ++i) {
        const auto [type, has_location] = reader.VarintWithFlag();
        out_.value_types.push_back(type);
        if (has_location) reader.Varint();
      }
      Define(region.arguments, scope, free);
      if (reader.Byte() != 0) SkipUseListOrders(reader, region.arguments.count);
    }
    for (uint64_t i = 0; i < op_count; ++i) {
      EncodedOp& op = region.ops.emplace_back();
      ReadOp(reader, scope, depth, op);
      Define(op.results, scope, free);
    }
    return region;
  }

  void ReadOp(ByteReader& reader, Scope& scope, int depth, EncodedOp& op) {
    op.name = reader.Varint();
    At(out_.op_names, op.name);
    const uint8_t parts = reader.Byte();
    op.location = reader.Varint();
    if ((parts & kHasDictionary) != 0) op.dictionary = reader.Varint();
    if ((parts & kHasProperties) != 0) op.properties = At(properties_, reader.Varint());
    if ((parts & kHasResults) != 0) {
      op.results = {out_.value_types.size(), reader.Count()};
      for (size_t i = 0; i < op.results.count; ++i) out_.value_types.push_back(reader.Varint());
    }
    if ((parts & kHasOperands) != 0) {
      op.operands.resize(reader.Count());
      for (ValueId& operand : op.operands) {
        operand = At(scope, reader.Varint());
        Require(operand != kUndefined, "a value is used before it is defined");
      }
    }
    Require((parts & kHasSuccessors) == 0, "an op branches to another block");
    if ((parts & kHasUseListOrders) != 0) SkipUseListOrders(reader, op.results.count);
    if ((parts & kHasRegions) == 0) return;

    const auto [region_count, is_isolated] = reader.VarintWithFlag();
    ByteReader section(is_isolated ? ReadSection(reader).second : "");
    Scope isolated;
    for (uint64_t i = 0; i < region_count; ++i) {
      op.regions.push_back(
          ReadRegion(is_isolated ? section : reader, is_isolated ? isolated : scope, depth + 1));
    }
  }

  std::string_view bytes_;
  std::vector<std::string_view> dialects_;
  std::vector<std::string_view> properties_;
  Bytecode out_;
};

}  // namespace

Bytecode ParseBytecode(std::string_view bytes) { return Parser(bytes).Parse(); }

}  // namespace tilerun::frontend
