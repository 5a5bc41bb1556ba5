#include "report/html/thumbnail.h"

#include <algorithm>
#include <cmath>

#include "data/jpeg_writer.h"
#include "formats/base64.h"

namespace plumb {
namespace {

constexpr int64_t kLongestSide = 400;
constexpr int64_t kLeastSide = 16;

/// By the factor that makes `frame` small enough.
PixelSize shrunk(PixelSize size, PixelSize frame) {
  const int64_t longest = std::max({frame.width, frame.height, kLongestSide});
  const auto rounded_up = [&](int64_t side) {
    return (side * kLongestSide + longest - 1) / longest;
  };
  return {rounded_up(size.width), rounded_up(size.height)};
}

/// NaN is black.
uint8_t to_shade(double value) {
  return value > 0 ? static_cast<uint8_t>(std::lround(std::min(value, 255.0))) : 0;
}

}  // namespace

std::string thumbnail_of(const Image& image, PixelSize frame, ImageOptions fitting) {
  fitting.resized = shrunk(fitting.resized, frame);
  fitting.shorter_side = shrunk({fitting.shorter_side, 0}, frame).width;
  const PixelSize size = shrunk(frame, frame);
  const std::vector<float> values = resample(image, size.width, size.height, fitting);
  const auto channels = static_cast<size_t>(image.channels);
  std::vector<uint8_t> rgb;
  for (size_t pixel = 0; pixel < values.size(); pixel += channels) {
    for (size_t colour = 0; colour < 3; ++colour) {
      rgb.push_back(to_shade(values[pixel + (image.is_grey() ? 0 : colour)]));
    }
  }
  return "data:image/jpeg;base64," + to_base64(encode_jpeg(rgb, size.width, size.height));
}

std::optional<std::string> thumbnail_of(const Tensor& values, const Range& range) {
  Shape sizes = values.shape();
  std::erase(sizes, 1);
  const bool is_planar = sizes.size() == 3 && sizes.front() == 3;
  const bool has_colour = is_planar || (sizes.size() == 3 && sizes.back() == 3);
  if (has_colour) {
    sizes.erase(is_planar ? sizes.begin() : sizes.end() - 1);
  }
  if (sizes.size() != 2 || std::min(sizes[0], sizes[1]) < kLeastSide ||
      sizes[0] * sizes[1] > kMaxPixels || !(range.min() < range.max())) {
    return std::nullopt;
  }
  Image image = Image::blank(sizes[1], sizes[0], has_colour ? 3 : 1);
  const std::span<const float> reals = values.values<float>();
  const size_t plane = reals.size() / 3;
  for (size_t i = 0; i < reals.size(); ++i) {
    const double real = reals[is_planar ? i % 3 * plane + i / 3 : i];
    image.samples[i] = to_shade(255 * (real - range.min()) / (range.max() - range.min()));
  }
  return thumbnail_of(image, {image.width, image.height});
}

}  // namespace plumb
