#pragma once

// Small JPEG images, as data: URLs for the HTML report.

#include <optional>
#include <string>

#include "data/resample.h"
#include "measure/range.h"
#include "tensor/tensor.h"

namespace plumb {

/// The image fitted to `frame`, and shrunk if that is large.
std::string thumbnail_of(const Image& image, PixelSize frame, ImageOptions fitting = {});

/// Draws a float32 tensor, mapping `range` from black to white. Nothing unless it has the shape of
/// a single image, with one or three channels first or last.
std::optional<std::string> thumbnail_of(const Tensor& values, const Range& range);

}  // namespace plumb
