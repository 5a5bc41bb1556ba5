#pragma once

#include <string>

#include "data/input_spec.h"

namespace plumb {

/// A copy of bare elements, of which there must be as many as `shape` has.
Tensor copy_raw_elements(DType dtype, const Shape& shape, const std::byte* elements);

/// A file of bare little-endian elements in the input's own type and layout. An open first size is
/// taken as 1. Any other size of file is refused, with the likely reason.
Tensor read_raw(const std::string& path, const InputSpec& input);

}  // namespace plumb
