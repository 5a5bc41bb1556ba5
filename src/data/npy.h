#pragma once

// NumPy's .npy format, versions 1 to 3.

#include <functional>
#include <string>
#include <string_view>

#include "tensor/low_bit_tensors.h"
#include "tensor/tensor.h"

namespace plumb {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyHeader {
  DType dtype = DType::Undefined;
  Shape shape;
  bool is_fortran_order = false;
  bool is_big_endian = false;
};

/// Fills a buffer with the next bytes of a file. It is never asked for more than the file's size.
using ReadBytes = std::function<void(std::span<std::byte>)>;

/// The array in a file of `size` bytes, row-major and in this machine's byte order.
Tensor read_npy(const ReadBytes& read, uint64_t size);

/// The same from memory. The elements are copied.
Tensor read_npy(std::span<const std::byte> bytes);

/// Maps the file where it can, so that only the parts that are used take memory.
Tensor read_npy_file(const std::string& path);
NpyHeader read_npy_header(const std::string& path);

/// The two parts of a .npy file, kept apart so that the elements need not be copied.
struct NpyParts {
  std::string preamble;
  Tensor elements;
};

/// The type itself if NumPy has it. Otherwise float32, int8 or uint8, which holds all its values.
constexpr DType numpy_type(DType type) {
  return type == DType::BFloat16 ? DType::Float32 : widened_type(type);
}

/// The elements are widened to their `numpy_type`.
NpyParts npy_parts(const Tensor& tensor);

}  // namespace plumb
