#pragma once

#include <cstdint>
#include <vector>

#include "data/picture.h"
#include "graph/picture_options.h"

namespace plumb {

/// The grey of a letterbox's bars, as the YOLO family is trained with.
inline constexpr float kLetterboxGrey = 114;

/// The size to which a picture is scaled, before it is cropped or padded about its centre.
PixelSize scaled_size(PixelSize picture, PixelSize input, const PictureOptions& options);

/// The picture fitted to `width` by `height`, in its own channels and layout, as values of 0 to
/// 255. The filter is bilinear, widened when shrinking so that no pixel is skipped.
std::vector<float> resample(const Picture& picture, int64_t width, int64_t height,
                            const PictureOptions& options);

}  // namespace plumb
