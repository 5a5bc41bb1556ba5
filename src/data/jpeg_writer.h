#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace plumb {

/// A JPEG file of `rgb`, which holds rows from the top with three bytes a pixel.
std::vector<uint8_t> encode_jpeg(std::span<const uint8_t> rgb, int64_t width, int64_t height);

}  // namespace plumb
