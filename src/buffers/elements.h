#pragma once

#include <vector>

#include "candidates/dumps/dump.h"

namespace plumb::buffers {

/// One way to read a buffer's bytes as numbers.
struct Elements {
  Tensor buffer;  ///< Its type and shape are ignored.
  DType dtype = DType::Undefined;
  bool is_swapped = false;
  int64_t skipped_bytes = 0;  ///< Skipped at the start. Less than one element.

  /// The element type that the dump declares. Undefined for a raw file.
  DType taken_for = DType::Undefined;

  int64_t width() const { return static_cast<int64_t>(size_of(dtype)); }
  int64_t byte_count() const { return static_cast<int64_t>(buffer.byte_size()); }
  int64_t count() const { return (byte_count() - skipped_bytes) / width(); }

  /// Whether this reading's type differs from the declared one.
  bool is_misread() const { return taken_for != DType::Undefined && taken_for != dtype; }

  double operator[](int64_t position) const;
};

/// Reads the buffer as the type that the dump declares or, for a raw file, as `expected`.
Elements at_face_value(const DumpedTensor& actual, DType expected);

/// The readings to try: widest element type first, and likeliest first within a width.
std::vector<Elements> readings_of(const DumpedTensor& actual, DType expected);

/// The least and greatest value of an integer type.
std::pair<double, double> limits_of(DType type);

}  // namespace plumb::buffers
