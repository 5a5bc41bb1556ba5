#pragma once

#include <string>

#include "data/input_spec.h"
#include "graph/picture_options.h"

namespace plumb {

/// A picture in the type, size, channels and layout that the input declares.
Tensor read_picture_input(const std::string& path, const InputSpec& input,
                          const PictureOptions& options, Notes& notes);

}  // namespace plumb
