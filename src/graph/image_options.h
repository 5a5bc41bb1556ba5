#pragma once

#include <cstdint>
#include <vector>

namespace plumb {

enum class ChannelOrder : uint8_t { Rgb, Bgr };

enum class ResizeMode : uint8_t {
  Stretch,    ///< To the input's size, whatever that does to proportions.
  Crop,       ///< Until the input is covered, keeping the centre.
  Letterbox,  ///< Until it fits inside, centred on grey.
};

enum class ResizeFilter : uint8_t {
  Bilinear,  ///< Pillow's, which widens as it shrinks, and so averages every pixel.
  Bicubic,   ///< Pillow's.
  OpenCv,    ///< OpenCV's INTER_LINEAR, which reads only the four nearest pixels.
};

struct PixelSize {
  int64_t width = 0;
  int64_t height = 0;

  bool operator==(const PixelSize&) const = default;
};

/// An input's value is (pixel - mean) * scale, for pixels of 0 to 255.
struct ImageOptions {
  std::vector<double> mean;   ///< None, one, or one a channel in `channel_order`.
  std::vector<double> scale;  ///< Likewise.
  ChannelOrder channel_order = ChannelOrder::Rgb;
  ResizeMode resize = ResizeMode::Stretch;

  /// If it is larger than the input, pictures are fitted to this size, and their centre is kept.
  PixelSize resized;

  /// Unless it is 0, pictures are resized until their shorter side has this length, and their
  /// centre is kept, as torchvision's Resize and CenterCrop do.
  int64_t shorter_side = 0;

  ResizeFilter filter = ResizeFilter::Bilinear;

  bool operator==(const ImageOptions&) const = default;
};

}  // namespace plumb
