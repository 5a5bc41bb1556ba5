#pragma once

#include <plumb/export.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace plumb::v1 {

/// Numbered as ONNX numbers them. Later releases may add types.
enum class ElementType : int32_t {
  Float32 = 1,
  UInt8 = 2,
  Int8 = 3,
  UInt16 = 4,
  Int16 = 5,
  Int32 = 6,
  Int64 = 7,
  Bool = 9,
  Float16 = 10,
  Float64 = 11,
  UInt32 = 12,
  UInt64 = 13,
  BFloat16 = 16,
  /// These four take a byte an element, and `Tensor::converted` makes and reads them. Of a 4-bit
  /// integer that you give, only the low four bits count; one that you get is an int8 or a uint8.
  Float8E4M3 = 17,
  Float8E5M2 = 19,
  UInt4 = 21,
  Int4 = 22,
};

/// The name that NumPy uses: "float32", "int8".
PLUMB_API std::string_view name_of(ElementType type);
PLUMB_API size_t size_of(ElementType type);

/// The 16-bit floats are only storage. `Tensor::converted` makes and reads them.
struct Float16 {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

template <typename T>
constexpr ElementType element_type_of() {
  constexpr bool kIsSigned = std::is_signed_v<T>;
  if constexpr (std::is_same_v<T, float>) {
    return ElementType::Float32;
  } else if constexpr (std::is_same_v<T, double>) {
    return ElementType::Float64;
  } else if constexpr (std::is_same_v<T, Float16>) {
    return ElementType::Float16;
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return ElementType::BFloat16;
  } else if constexpr (std::is_same_v<T, bool>) {
    return ElementType::Bool;
  } else {
    static_assert(std::is_integral_v<T> && sizeof(T) <= 8 && !std::is_same_v<T, char>,
                  "plumb has no such element type");
    switch (sizeof(T)) {
      case 1:
        return kIsSigned ? ElementType::Int8 : ElementType::UInt8;
      case 2:
        return kIsSigned ? ElementType::Int16 : ElementType::UInt16;
      case 4:
        return kIsSigned ? ElementType::Int32 : ElementType::UInt32;
      default:
        return kIsSigned ? ElementType::Int64 : ElementType::UInt64;
    }
  }
}

/// Sizes, outermost first. A scalar has none.
using Shape = std::vector<int64_t>;

/// A dense row-major array that is only read. Copies share their elements.
class PLUMB_API Tensor {
 public:
  /// `owner` keeps the memory alive; without one, the caller does. Whether the memory fits the
  /// shape is checked where the tensor is used, so that the error can name the binding.
  Tensor(ElementType type, Shape shape, const void* data, size_t byte_size,
         std::shared_ptr<const void> owner = {})
      : type_(type),
        shape_(std::move(shape)),
        data_(data),
        byte_size_(byte_size),
        owner_(std::move(owner)) {}

  ElementType type() const noexcept { return type_; }
  const Shape& shape() const noexcept { return shape_; }
  size_t size() const { return byte_size_ / size_of(type_); }
  size_t byte_size() const noexcept { return byte_size_; }
  const void* bytes() const noexcept { return data_; }
  const std::shared_ptr<const void>& owner() const noexcept { return owner_; }

  /// The elements. Fails unless T is their type.
  template <typename T>
  const T* data() const {
    require_type(element_type_of<T>());
    return static_cast<const T*>(data_);
  }

  /// A copy that owns its elements. Floats round to nearest, and overflow to infinity. On the way
  /// to an integer, floats are truncated and saturate, NaN becomes 0, and other integers wrap.
  Tensor converted(ElementType type) const;

 private:
  void require_type(ElementType expected) const;

  ElementType type_;
  Shape shape_;
  const void* data_;
  size_t byte_size_;
  std::shared_ptr<const void> owner_;
};

/// A tensor over `count` of the caller's elements, which are not copied.
template <typename T>
Tensor view(const T* elements, size_t count, Shape shape) {
  return {element_type_of<T>(), std::move(shape), elements, count * sizeof(T)};
}

/// The same for a vector, array or span. A temporary is not taken, as it would not last.
template <typename Elements, typename = std::enable_if_t<std::is_lvalue_reference_v<Elements>>>
Tensor view(Elements&& elements, Shape shape) {
  return view(std::data(elements), std::size(elements), std::move(shape));
}

/// The caller's memory for an output. It may be larger than the output turns out to be.
struct Buffer {
  ElementType type;
  void* data;
  size_t byte_size;
};

template <typename T>
Buffer buffer(T* elements, size_t count) {
  return {element_type_of<T>(), elements, count * sizeof(T)};
}

template <typename Elements>
Buffer buffer(Elements& elements) {
  return buffer(std::data(elements), std::size(elements));
}

/// Buffers by the name of their output.
using Buffers = std::vector<std::pair<std::string, Buffer>>;

/// Tensors by name, in the order in which they were given.
class PLUMB_API Tensors {
 public:
  using Entry = std::pair<std::string, Tensor>;

  Tensors() = default;
  Tensors(std::initializer_list<Entry> entries) : entries_(entries) {}

  void add(std::string name, Tensor tensor) {
    entries_.emplace_back(std::move(name), std::move(tensor));
  }

  /// Fails, listing the names, if there is no such tensor.
  const Tensor& operator[](std::string_view name) const;

  size_t size() const noexcept { return entries_.size(); }
  auto begin() const noexcept { return entries_.begin(); }
  auto end() const noexcept { return entries_.end(); }

 private:
  std::vector<Entry> entries_;
};

}  // namespace plumb::v1
