#include "tensor/tensor.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <mutex>

#include "support/error.h"
#include "support/files.h"
#include "support/memory.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr size_t kAlignment = 64;

/// Giving back fewer mapped bytes is not worth a system call, nor the faults of their neighbours.
constexpr size_t kLeastDroppedBytes = size_t{64} << 10U;

/// A vector may be loaded across the end of the elements.
size_t padded(size_t bytes) {
  return (bytes / kAlignment + 1) * kAlignment;
}

}  // namespace

/// The elements have their address from the start, but the system gives it pages only once they are
/// written. They then stay, since pointers to them may be anywhere.
class Tensor::Deferred {
 public:
  Deferred(size_t bytes, Fill fill)
      : block_(allocate_uncharged(padded(bytes) + kAlignment), &std::free),
        bytes_(bytes),
        fill_(std::move(fill)) {}

  std::byte* address() const {
    return static_cast<std::byte*>(block_.get()) +
           -reinterpret_cast<uintptr_t>(block_.get()) % kAlignment;
  }

  bool is_filled() const { return is_filled_.load(std::memory_order_acquire); }

  void fill() {
    const std::lock_guard lock(mutex_);
    if (!is_filled()) {
      make_room(bytes_);
      fill_({address(), bytes_});
      charge_ = with_charge({}, bytes_);
      fill_ = {};
      is_filled_.store(true, std::memory_order_release);
    }
  }

  /// Empty once the elements are filled.
  Fill source() {
    const std::lock_guard lock(mutex_);
    return fill_;
  }

 private:
  std::unique_ptr<void, void (*)(void*)> block_;
  size_t bytes_;
  std::mutex mutex_;
  Fill fill_;
  std::shared_ptr<const void> charge_;
  std::atomic<bool> is_filled_ = false;
};

Tensor::Tensor(DType dtype, Shape shape) : Tensor(uninitialized(dtype, std::move(shape))) {
  std::memset(data_, 0, byte_size());
}

Tensor Tensor::uninitialized(DType dtype, Shape shape) {
  const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(dtype);
  const std::shared_ptr<void> memory = allocate_charged(padded(bytes), kAlignment);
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

Tensor Tensor::deferred(DType dtype, Shape shape, Fill fill) {
  const size_t bytes = static_cast<size_t>(element_count(shape)) * size_of(dtype);
  const auto state = std::make_shared<Deferred>(bytes, std::move(fill));
  Tensor tensor = borrow(dtype, std::move(shape), state->address(), state);
  tensor.deferred_ = state.get();
  return tensor;
}

bool Tensor::is_deferred() const {
  return deferred_ != nullptr && !deferred_->is_filled();
}

std::byte* Tensor::filled() const {
  if (is_deferred()) {
    deferred_->fill();
  }
  return data_;
}

Tensor Tensor::in_passing() const {
  if (const Fill fill = is_deferred() ? deferred_->source() : Fill()) {
    Tensor copy = uninitialized(dtype_, shape_);
    fill({copy.data_, byte_size()});
    return copy;
  }
  return !*this || byte_size() < kLeastDroppedBytes
             ? *this
             : borrow(dtype_, shape_, data_, dropping_pages(owner_, {data_, byte_size()}));
}

Tensor Tensor::reshaped(Shape shape) const {
  require_size(static_cast<size_t>(element_count(shape)));
  Tensor tensor = borrow(dtype_, std::move(shape), data_, owner_);
  tensor.deferred_ = deferred_;
  return tensor;
}

Tensor Tensor::converted(DType dtype) const {
  if (dtype == dtype_ || !*this) {
    return *this;
  }
  Tensor result = uninitialized(dtype, shape_);
  convert_elements(in_passing(), result);
  return result;
}

Tensor Tensor::clone() const {
  if (!*this) {
    return {};
  }
  Tensor copy = uninitialized(dtype_, shape_);
  std::copy_n(in_passing().data(), byte_size(), copy.data_);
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
