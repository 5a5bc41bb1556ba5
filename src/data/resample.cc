#include "data/resample.h"

#include <algorithm>
#include <cmath>

namespace plumb {
namespace {

/// The stored pixels behind one new pixel. There are none in a letterbox's bars.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

/// Along one axis: `stored` pixels are scaled to `scaled`, of which a centred `wanted` are kept.
std::vector<Taps> axis_taps(int64_t stored, int64_t scaled, int64_t wanted) {
  const double step = static_cast<double>(stored) / static_cast<double>(scaled);
  const double radius = std::max(step, 1.0);
  const int64_t offset = (scaled - wanted) / 2;
  std::vector<Taps> all(static_cast<size_t>(wanted));
  for (int64_t i = std::max<int64_t>(-offset, 0); i < std::min(wanted, scaled - offset); ++i) {
    const double centre = (static_cast<double>(i + offset) + 0.5) * step;
    Taps& taps = all[static_cast<size_t>(i)];
    taps.first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + radius), stored);
    double total = 0;
    for (int64_t at = taps.first; at < end; ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / radius;
      taps.weights.push_back(static_cast<float>(std::max(1 - distance, 0.0)));
      total += taps.weights.back();
    }
    for (float& weight : taps.weights) {
      weight /= static_cast<float>(total);
    }
  }
  return all;
}

/// One new row, still of the picture's width.
void blend_rows(const Picture& picture, const Taps& taps, std::vector<float>& row) {
  std::fill(row.begin(), row.end(), 0.0F);
  int64_t y = taps.first;
  for (const float weight : taps.weights) {
    const uint16_t* stored = picture.pixel(0, y++);
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] += weight * static_cast<float>(stored[i]);
    }
  }
}

}  // namespace

PixelSize scaled_size(PixelSize picture, PixelSize input, const PictureOptions& options) {
  const PixelSize wanted{std::max(input.width, options.resized.width),
                         std::max(input.height, options.resized.height)};
  const ResizeMode mode = options.resize;
  if (mode == ResizeMode::Stretch) {
    return wanted;
  }
  const double across = static_cast<double>(wanted.width) / static_cast<double>(picture.width);
  const double down = static_cast<double>(wanted.height) / static_cast<double>(picture.height);
  const double factor = mode == ResizeMode::Crop ? std::max(across, down) : std::min(across, down);
  const auto scale = [&](int64_t size) {
    return std::max<int64_t>(std::llround(static_cast<double>(size) * factor), 1);
  };
  return {scale(picture.width), scale(picture.height)};
}

std::vector<float> resample(const Picture& picture, int64_t width, int64_t height,
                            const PictureOptions& options) {
  const PixelSize scaled = scaled_size({picture.width, picture.height}, {width, height}, options);
  const std::vector<Taps> columns = axis_taps(picture.width, scaled.width, width);
  const auto channels = static_cast<size_t>(picture.channels);
  const float unit = static_cast<float>(picture.white) / 255;

  std::vector<float> result;
  result.reserve(static_cast<size_t>(width * height) * channels);
  std::vector<float> row(static_cast<size_t>(picture.width) * channels);
  for (const Taps& down : axis_taps(picture.height, scaled.height, height)) {
    blend_rows(picture, down, row);
    for (const Taps& across : columns) {
      const bool is_bar = down.weights.empty() || across.weights.empty();
      for (size_t channel = 0; channel < channels; ++channel) {
        float sum = 0;
        size_t at = static_cast<size_t>(across.first) * channels + channel;
        for (const float weight : across.weights) {
          sum += weight * row[at];
          at += channels;
        }
        result.push_back(is_bar ? kLetterboxGrey : sum / unit);
      }
    }
  }
  return result;
}

}  // namespace plumb
