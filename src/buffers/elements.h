#pragma once

#include <vector>

#include "candidates/dumps/dump.h"

namespace plumb::buffers {

/// One way to read a buffer's bytes as numbers.
struct Elements {
  Tensor buffer;  ///< Only its bytes count.
  DType dtype = DType::Undefined;
  bool is_swapped = false;
  int64_t skipped_bytes = 0;  ///< Fewer than one element has.

  /// The type that the program took them for. Undefined if the file does not say.
  DType taken_for = DType::Undefined;

  int64_t width() const { return static_cast<int64_t>(size_of(dtype)); }
  int64_t byte_count() const { return static_cast<int64_t>(buffer.byte_size()); }
  int64_t count() const { return (byte_count() - skipped_bytes) / width(); }

  /// Whether they are of another type than they were taken for.
  bool is_misread() const { return taken_for != DType::Undefined && taken_for != dtype; }

  double operator[](int64_t position) const;
};

/// As the file says, or else as the expected type.
Elements at_face_value(const DumpedTensor& actual, DType expected);

/// Every way that is worth trying, widest first, and within a width likeliest first.
std::vector<Elements> readings_of(const DumpedTensor& actual, DType expected);

/// The least and greatest value of an integer type.
std::pair<double, double> limits_of(DType type);

}  // namespace plumb::buffers
