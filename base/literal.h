#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>
#include <utility>

#include "base/export.h"
#include "base/shape.h"
#include "base/status.h"

namespace tilerun {

// An array in host memory. Copies share their bytes, so fill a literal before copying it.
class TILERUN_API Literal {
 public:
  // The contents are undefined until written through mutable_data().
  explicit Literal(Shape shape);

  // `bytes` holds exactly shape.byte_size() bytes.
  static Literal FromBytes(Shape shape, std::span<const std::byte> bytes);

  template <typename T>
  static Literal FromValues(Shape shape, std::span<const T> values) {
    return FromBytes(std::move(shape), std::as_bytes(values));
  }

  template <typename T>
  static Literal Scalar(ElementType type, T value) {
    return FromValues<T>({type, {}}, {&value, 1});
  }

  const Shape& shape() const { return shape_; }
  const std::byte* data() const { return bytes_.get(); }
  std::byte* mutable_data() { return bytes_.get(); }
  std::span<const std::byte> bytes() const {
    return {data(), static_cast<size_t>(shape_.byte_size())};
  }

  template <typename T>
  std::span<const T> values() const {
    TILERUN_CHECK(std::cmp_equal(sizeof(T), ByteWidth(shape_.type)));
    return {reinterpret_cast<const T*>(data()), static_cast<size_t>(shape_.element_count())};
  }

  // Whether there are elements, and all have the same bits.
  bool IsSplat() const;

  // The element at a row-major position, as a scalar.
  Literal Element(int64_t position) const;

  // Compares bits, so a NaN equals itself and -0 differs from 0.
  bool operator==(const Literal& other) const;

  template <typename H>
  friend H AbslHashValue(H hash, const Literal& literal) {
    const auto* bytes = reinterpret_cast<const unsigned char*>(literal.data());
    return H::combine(H::combine_contiguous(std::move(hash), bytes, literal.bytes().size()),
                      literal.shape_);
  }

 private:
  Shape shape_;
  std::shared_ptr<std::byte[]> bytes_;
};

}  // namespace tilerun
