#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/literal.h"
#include "compiler/frontend/mlir/byte_reader.h"
#include "compiler/frontend/mlir/bytecode.h"
#include "compiler/frontend/mlir/types.h"

namespace tilerun::frontend {

// An attribute of the builtin, VHLO or sdy dialect, decoded only as far as it is asked for. Asking
// for the wrong kind throws a Refusal.
class Attribute {
 public:
  enum class Kind : uint8_t {
    kAccuracy,
    kAlias,
    kArray,
    kBool,
    kDictionary,
    kEnum,
    kFloat,
    kInteger,
    kMeshGroups,  // Replica groups that are given by axes of a mesh.
    kSdy,         // Any of Shardy's: see sdy_reader.h.
    kString,
    kSymbol,
    kTensor,
    kCallSiteLocation,
    kFileLocation,
    kFileRangeLocation,
    kFusedLocation,
    kNameLocation,
    kOther,
  };

  // Which leaf of a custom call's results shares memory with which operand.
  struct Alias {
    Dims result_path;
    int64_t operand = 0;
    Dims operand_path;
  };

  // A splat keeps one element, so that a few bytes never cause a large allocation.
  struct Tensor {
    Shape shape;
    Literal elements;  // Of `shape`, or a scalar.
  };

  // What a program asks of a math function.
  struct Accuracy {
    enum class Mode : uint8_t { kDefault, kHighest, kTolerance };
    Mode mode = Mode::kDefault;
    double relative_error = 0;
    int64_t ulps = 0;
  };

  Attribute(const Bytecode& bytecode, TypeTable& types, uint64_t index);

  uint64_t index() const { return index_; }
  Kind kind() const { return kind_; }
  bool is_vhlo() const { return bytecode_->attributes[index_].dialect == "vhlo"; }
  uint64_t code() const { return code_; }  // The dialect's number for the kind.

  int64_t AsInt() const;     // Of an integer, a bool or an enum.
  Literal AsScalar() const;  // Of an integer, a bool or a float.
  std::string_view AsString() const;
  Tensor AsTensor() const;
  Literal AsSmallLiteral() const;  // Of a tensor. Expands a splat, and refuses a huge one.
  Dims AsInts() const;             // Of a tensor of integers or preds, flattened.
  Alias AsAlias() const;
  Accuracy AsAccuracy() const;
  std::vector<Attribute> AsArray() const;
  std::vector<std::pair<std::string_view, Attribute>> AsDictionary() const;
  std::optional<Attribute> Find(std::string_view key) const;  // In a dictionary.

  // For decoders of other kinds: the bytes after the code, and what they refer to.
  ByteReader fields() const { return ByteReader(fields_); }
  Attribute Next(ByteReader& fields) const { return {*bytecode_, *types_, fields.Varint()}; }
  std::optional<Attribute> NextOptional(ByteReader& fields) const;
  std::string_view NextString(ByteReader& fields) const;

 private:
  ByteReader FieldsOf(Kind expected) const;

  const Bytecode* bytecode_;
  TypeTable* types_;
  uint64_t index_;
  uint64_t code_ = 0;
  Kind kind_ = Kind::kOther;
  std::string_view fields_;
};

// The elements of a literal of integers or preds.
Dims IntegersOf(const Literal& literal);

}  // namespace tilerun::frontend
