#pragma once

// Small JPEG pictures, as the data addresses that a page can hold.

#include <optional>
#include <string>

#include "data/resample.h"
#include "measure/range.h"
#include "tensor/tensor.h"

namespace plumb {

/// The picture as it lies in `frame`, shrunk if that is large.
std::string thumbnail_of(const Image& image, PixelSize frame, ImageOptions fitting = {});

/// A float32 tensor with `range` from black to white. Nothing unless it has the shape of one
/// picture, with one or three channels first or last.
std::optional<std::string> thumbnail_of(const Tensor& values, const Range& range);

}  // namespace plumb
