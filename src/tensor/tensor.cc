#include "tensor/tensor.h"

#include <cstring>

#include "support/error.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kAlignment = 64;

}  // namespace

Tensor::Tensor(DType dtype, Shape shape) : Tensor(uninitialized(dtype, std::move(shape))) {
  std::memset(data_, 0, byte_size());
}

Tensor Tensor::uninitialized(DType dtype, Shape shape) {
  const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(dtype);
  const std::shared_ptr<void> memory =
      allocate_charged((bytes / kAlignment + 1) * kAlignment, kAlignment);
  return borrow(dtype, std::move(shape), memory.get(), memory);
}

Tensor Tensor::borrow(DType dtype, Shape shape, const void* data,
                      std::shared_ptr<const void> owner) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.size_ = element_count(shape);
  tensor.shape_ = std::move(shape);
  tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
  tensor.owner_ = std::move(owner);
  return tensor;
}

Tensor Tensor::reshaped(Shape shape) const {
  require_size(static_cast<size_t>(element_count(shape)));
  return borrow(dtype_, std::move(shape), data_, owner_);
}

Tensor Tensor::converted(DType dtype) const {
  if (dtype == dtype_ || !*this) {
    return *this;
  }
  Tensor result = uninitialized(dtype, shape_);
  convert_elements(*this, result);
  return result;
}

Tensor Tensor::clone() const {
  if (!*this) {
    return {};
  }
  Tensor copy = uninitialized(dtype_, shape_);
  std::copy_n(data_, byte_size(), copy.data_);
  return copy;
}

std::vector<int64_t> Tensor::to_int64s() const {
  const Tensor integers = converted(DType::Int64);
  const std::span<const int64_t> elements = integers.values<int64_t>();
  return {elements.begin(), elements.end()};
}

std::vector<double> Tensor::to_doubles() const {
  const Tensor reals = converted(DType::Float64);
  const std::span<const double> elements = reals.values<double>();
  return {elements.begin(), elements.end()};
}

int64_t Tensor::to_int64() const {
  require_size(1);
  return converted(DType::Int64).values<int64_t>()[0];
}

double Tensor::to_double() const {
  require_size(1);
  return converted(DType::Float64).values<double>()[0];
}

void Tensor::require_type(DType expected) const {
  if (dtype_ != expected) {
    fail(ErrorKind::Malformed, "expected a tensor of {}, found {}", name_of(expected),
         *this ? name_of(dtype_) : "none");
  }
}

void Tensor::require_size(size_t expected) const {
  if (static_cast<size_t>(size_) != expected) {
    fail(ErrorKind::BadShape, "expected {}, found a tensor of shape {}",
         counted(static_cast<int64_t>(expected), "element"), to_string(shape_));
  }
}

Tensors cloned(std::span<const Tensor> tensors) {
  Tensors copies;
  for (const Tensor& tensor : tensors) {
    copies.push_back(tensor.clone());
  }
  return copies;
}

size_t byte_size(std::span<const Tensor> tensors) {
  size_t bytes = 0;
  for (const Tensor& tensor : tensors) {
    bytes += tensor.byte_size();
  }
  return bytes;
}

}  // namespace plumb
