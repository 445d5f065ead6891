#include "driver/ffi/frame.h"

#include <string>
#include <utility>

#include "base/status.h"

namespace tilerun::ffi {

absl::StatusOr<XLA_FFI_DataType> DataTypeOf(ElementType type) {
  using enum ElementType;
  static constexpr std::pair<ElementType, XLA_FFI_DataType> kTypes[] = {
      {kPred, XLA_FFI_DataType_PRED},
      {kS8, XLA_FFI_DataType_S8},
      {kS16, XLA_FFI_DataType_S16},
      {kS32, XLA_FFI_DataType_S32},
      {kS64, XLA_FFI_DataType_S64},
      {kU8, XLA_FFI_DataType_U8},
      {kU16, XLA_FFI_DataType_U16},
      {kU32, XLA_FFI_DataType_U32},
      {kU64, XLA_FFI_DataType_U64},
      {kF8E3M4, XLA_FFI_DataType_F8E3M4},
      {kF8E4M3, XLA_FFI_DataType_F8E4M3},
      {kF8E4M3FN, XLA_FFI_DataType_F8E4M3FN},
      {kF8E4M3FNUZ, XLA_FFI_DataType_F8E4M3FNUZ},
      {kF8E4M3B11FNUZ, XLA_FFI_DataType_F8E4M3B11FNUZ},
      {kF8E5M2, XLA_FFI_DataType_F8E5M2},
      {kF8E5M2FNUZ, XLA_FFI_DataType_F8E5M2FNUZ},
      {kF8E8M0FNU, XLA_FFI_DataType_F8E8M0FNU},
      {kF8E5M3FNU, static_cast<XLA_FFI_DataType>(37)},  // Newer than the header that we build with.
      {kBF16, XLA_FFI_DataType_BF16},
      {kF16, XLA_FFI_DataType_F16},
      {kF32, XLA_FFI_DataType_F32},
      {kF64, XLA_FFI_DataType_F64},
      {kC64, XLA_FFI_DataType_C64},
      {kC128, XLA_FFI_DataType_C128},
      {kToken, XLA_FFI_DataType_TOKEN},
  };
  for (const auto& [ours, theirs] : kTypes) {
    if (ours == type) return theirs;
  }
  return absl::UnimplementedError("handlers cannot take the type " + std::string(Name(type)));
}

absl::StatusOr<std::unique_ptr<FrameAttributes>> FrameAttributes::Create(
    const proto::FfiCall::Dictionary& dictionary) {
  auto made = std::make_unique<FrameAttributes>();
  for (const proto::FfiCall::Attribute& attribute : dictionary.attributes()) {
    TILERUN_RETURN_IF_ERROR(WithContext(made->Add(attribute), "the attribute " + attribute.name()));
  }
  made->attrs_ = {XLA_FFI_Attrs_STRUCT_SIZE,    nullptr,
                  dictionary.attributes_size(), made->types_.data(),
                  made->names_.data(),          made->values_.data()};
  return made;
}

absl::Status FrameAttributes::Add(const proto::FfiCall::Attribute& attribute) {
  const auto text = [&](const std::string& bytes) {
    return &texts_.emplace_back(XLA_FFI_ByteSpan{bytes.data(), bytes.size()});
  };
  names_.push_back(text(attribute.name()));
  if (attribute.has_scalar()) {
    TILERUN_ASSIGN_OR_RETURN(const XLA_FFI_Array array, Keep(attribute.scalar()));
    if (array.size != 1) return absl::InvalidArgumentError("a scalar must have one element");
    Append(XLA_FFI_AttrType_SCALAR,
           &scalars_.emplace_back(XLA_FFI_Scalar{array.dtype, array.data}));
  } else if (attribute.has_array()) {
    TILERUN_ASSIGN_OR_RETURN(const XLA_FFI_Array array, Keep(attribute.array()));
    Append(XLA_FFI_AttrType_ARRAY, &arrays_.emplace_back(array));
  } else if (attribute.has_dictionary()) {
    TILERUN_ASSIGN_OR_RETURN(auto inner, Create(attribute.dictionary()));
    Append(XLA_FFI_AttrType_DICTIONARY, &dictionaries_.emplace_back(std::move(inner))->attrs_);
  } else {
    Append(XLA_FFI_AttrType_STRING, text(attribute.text()));
  }
  return absl::OkStatus();
}

absl::StatusOr<XLA_FFI_Array> FrameAttributes::Keep(const proto::FfiCall::Elements& elements) {
  const auto type = static_cast<ElementType>(elements.type());
  const auto bytes = std::as_bytes(std::span(elements.data()));
  if (elements.type() >= static_cast<uint32_t>(ElementType::kToken) ||
      bytes.size() % ByteWidth(type) != 0) {
    return absl::InvalidArgumentError("its data does not fit its type");
  }
  TILERUN_ASSIGN_OR_RETURN(const XLA_FFI_DataType data_type, DataTypeOf(type));
  Literal& copy = aligned_elements_.emplace_back(
      Literal::FromBytes({type, {std::ssize(bytes) / ByteWidth(type)}}, bytes));
  return XLA_FFI_Array{data_type, bytes.size() / ByteWidth(type), copy.mutable_data()};
}

void FrameAttributes::Append(XLA_FFI_AttrType type, void* value) {
  types_.push_back(type);
  values_.push_back(value);
}

}  // namespace tilerun::ffi
