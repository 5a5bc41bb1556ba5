#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "data/image.h"
#include "graph/image_options.h"

namespace plumb {

/// The grey of a letterbox's bars, as the YOLO family is trained with.
inline constexpr float kLetterboxGrey = 114;

inline constexpr int64_t kLongestShorterSide = 1 << 16;

/// As --resize and --resize-filter spell them, in the order of their enumerations.
inline constexpr std::array<std::string_view, 3> kResizeModeNames = {"stretch", "crop",
                                                                     "letterbox"};
inline constexpr std::array<std::string_view, 3> kResizeFilterNames = {"bilinear", "bicubic",
                                                                       "opencv"};

/// The flags that choose this way of resizing: "--shorter-side 256 --resize-filter bicubic".
std::string resize_flags(const ImageOptions& options);

/// The size to which an image is scaled, before it is cropped or padded about its centre.
PixelSize scaled_size(PixelSize image, PixelSize input, const ImageOptions& options);

/// The offset of a centre crop of `wanted` pixels out of `scaled`. Negative for letterbox padding.
int64_t crop_offset(int64_t scaled, int64_t wanted, const ImageOptions& options);

/// The image fitted to `width` by `height`, in its own channels and layout, as values of 0 to 255
/// that are not rounded. So they can differ from Pillow's or OpenCV's by about one level.
std::vector<float> resample(const Image& image, int64_t width, int64_t height,
                            const ImageOptions& options);

}  // namespace plumb
