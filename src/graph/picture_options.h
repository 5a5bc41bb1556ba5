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

/// An input's value is (pixel - mean) * scale, for pixels of 0 to 255.
struct PictureOptions {
  std::vector<double> mean;   ///< None, one, or one a channel in `channel_order`.
  std::vector<double> scale;  ///< Likewise.
  ChannelOrder channel_order = ChannelOrder::Rgb;
  ResizeMode resize = ResizeMode::Stretch;

  bool operator==(const PictureOptions&) const = default;
};

}  // namespace plumb
