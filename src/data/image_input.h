#pragma once

#include <string>

#include "data/input_spec.h"
#include "graph/image_options.h"

namespace plumb {

/// An image in the type, size, channels and layout that the input declares.
Tensor read_image_input(const std::string& path, const InputSpec& input,
                        const ImageOptions& options, Notes& notes);

/// The frames in a file that holds nothing but planes of pixels, in the input's size and order of
/// channels. Fails unless it holds a whole number of them.
size_t count_frames(const std::string& path, DType pixel_type, const InputSpec& input);

/// One of those frames, normalized, in the input's type and layout.
Tensor read_frame(const std::string& path, DType pixel_type, size_t index, const InputSpec& input,
                  const ImageOptions& options);

}  // namespace plumb
