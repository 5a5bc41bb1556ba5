#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "tensor/dtype.h"
#include "tensor/shape.h"

namespace plumb {

/// A dense row-major array. Copies share their elements, so write only to a tensor that you made
/// or were handed as an output. A default-constructed tensor is absent, as an omitted input is.
class Tensor {
 public:
  Tensor() = default;

  /// Zeros, aligned to 64 bytes.
  Tensor(DType dtype, Shape shape);
  static Tensor uninitialized(DType dtype, Shape shape);

  /// Elements that live elsewhere, aligned to their own size. `owner` keeps them alive; without
  /// one, the caller does.
  static Tensor borrow(DType dtype, Shape shape, const void* data,
                       std::shared_ptr<const void> owner = {});

  /// Writes all of a tensor's bytes, the same each time. It may be called from any thread.
  using Fill = std::function<void(std::span<std::byte>)>;

  /// Elements that take no memory until they are first asked for, such as weights that are still in
  /// their file. Whatever gives the elements may throw what `fill` throws.
  static Tensor deferred(DType dtype, Shape shape, Fill fill);

  template <typename T>
  static Tensor of(Shape shape, const std::vector<T>& values) {
    Tensor tensor = uninitialized(kDTypeOf<T>, std::move(shape));
    tensor.require_size(values.size());
    std::copy(values.begin(), values.end(), tensor.mutable_values<T>().begin());
    return tensor;
  }

  template <typename T>
  static Tensor vector(const std::vector<T>& values) {
    return of<T>({std::ssize(values)}, values);
  }

  template <typename T>
  static Tensor scalar(T value) {
    return of<T>({}, {value});
  }

  explicit operator bool() const { return dtype_ != DType::Undefined; }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  size_t rank() const { return shape_.size(); }
  int64_t size() const { return size_; }
  size_t byte_size() const { return static_cast<size_t>(size_) * size_of(dtype_); }

  const std::byte* data() const { return elements(); }
  std::byte* mutable_data() { return elements(); }

  /// Where the elements are or will be, to tell whether tensors share them. It reads none.
  const void* address() const { return data_; }

  /// Whether it was made by `deferred`, and its elements have not been asked for yet.
  bool is_deferred() const;

  /// The same values, for one reading, as when they are packed or written out. Deferred elements
  /// and large ones in a mapped file take memory only for as long as the result lives.
  Tensor in_passing() const;

  /// What keeps the elements alive. Null if they were borrowed without an owner.
  const std::shared_ptr<const void>& owner() const { return owner_; }

  /// The elements. Fails unless T is their type.
  template <typename T>
  std::span<const T> values() const {
    require_type(kDTypeOf<T>);
    return {reinterpret_cast<const T*>(elements()), static_cast<size_t>(size_)};
  }

  template <typename T>
  std::span<T> mutable_values() {
    require_type(kDTypeOf<T>);
    return {reinterpret_cast<T*>(elements()), static_cast<size_t>(size_)};
  }

  /// The same elements, shared, under another shape.
  Tensor reshaped(Shape shape) const;

  /// The values in another type, by the rules of `convert_elements`. Shared if the type is the
  /// same.
  Tensor converted(DType dtype) const;

  /// A copy that owns its elements.
  Tensor clone() const;

  std::vector<int64_t> to_int64s() const;
  std::vector<double> to_doubles() const;

  /// The only element. Fails unless there is exactly one.
  int64_t to_int64() const;
  double to_double() const;

 private:
  class Deferred;

  std::byte* elements() const { return deferred_ == nullptr ? data_ : filled(); }
  std::byte* filled() const;
  void require_type(DType expected) const;
  void require_size(size_t expected) const;

  DType dtype_ = DType::Undefined;
  Shape shape_;
  int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const void> owner_;
  Deferred* deferred_ = nullptr;  // `owner_` keeps it alive
};

using Tensors = std::vector<Tensor>;

Tensors cloned(std::span<const Tensor> tensors);
size_t byte_size(std::span<const Tensor> tensors);

/// Fills `to` with the values of `from`, which has as many. Floats round to nearest. On the way to
/// an integer, floats are truncated and saturate, NaN becomes 0, and other integers wrap.
void convert_elements(const Tensor& from, Tensor& to);

}  // namespace plumb
