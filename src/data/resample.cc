#include "data/resample.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <span>

namespace plumb {
namespace {

/// The source pixels that contribute to one output pixel. There are none in a letterbox's bars.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;

  int64_t end() const { return first + std::ssize(weights); }
};

double weight_at(double distance, ResizeFilter filter) {
  if (filter != ResizeFilter::Bicubic) {
    return std::max(1 - distance, 0.0);
  }
  // Keys's cubic, with a = -0.5.
  if (distance < 1) {
    return (1.5 * distance - 2.5) * distance * distance + 1;
  }
  return distance < 2 ? -0.5 * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

/// Along one axis: `stored` pixels are scaled to `scaled`, of which a centred `wanted` are kept.
std::vector<Taps> axis_taps(int64_t stored, int64_t scaled, int64_t wanted,
                            const ImageOptions& options) {
  const double step = static_cast<double>(stored) / static_cast<double>(scaled);
  const double widening = options.filter == ResizeFilter::OpenCv ? 1 : std::max(step, 1.0);
  const double radius = options.filter == ResizeFilter::Bicubic ? 2 * widening : widening;
  const int64_t offset = crop_offset(scaled, wanted, options);
  std::vector<Taps> all(static_cast<size_t>(wanted));
  for (int64_t i = std::max<int64_t>(-offset, 0); i < std::min(wanted, scaled - offset); ++i) {
    const double centre = (static_cast<double>(i + offset) + 0.5) * step;
    Taps& taps = all[static_cast<size_t>(i)];
    taps.first = std::max<int64_t>(std::llround(centre - radius), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + radius), stored);
    double total = 0;
    for (int64_t at = taps.first; at < end; ++at) {
      const double distance = std::abs(static_cast<double>(at) + 0.5 - centre) / widening;
      taps.weights.push_back(static_cast<float>(weight_at(distance, options.filter)));
      total += taps.weights.back();
    }
    for (float& weight : taps.weights) {
      weight /= static_cast<float>(total);
    }
  }
  return all;
}

/// Scales one source row to the new width. Pillow scales horizontally first, and clips bicubic
/// overshoot before scaling vertically, so the order matters.
void scale_row(const Image& image, int64_t y, const std::vector<Taps>& columns,
               std::vector<float>& row) {
  const float unit = static_cast<float>(image.white) / 255;
  auto next = row.begin();
  for (const Taps& taps : columns) {
    const uint16_t* stored = image.pixel(taps.first, y);
    for (int64_t channel = 0; channel < image.channels; ++channel) {
      float sum = 0;
      int64_t at = channel;
      for (const float weight : taps.weights) {
        sum += weight * static_cast<float>(stored[at]);
        at += image.channels;
      }
      *next++ = std::clamp(sum / unit, 0.0F, 255.0F);
    }
  }
}

/// Each stored row is scaled once, and added to the output rows that it contributes to.
std::vector<float> blend_rows(const Image& image, const std::vector<Taps>& columns,
                              const std::vector<Taps>& rows) {
  std::vector<float> row(columns.size() * static_cast<size_t>(image.channels));
  std::vector<float> result(rows.size() * row.size());
  size_t top = 0;
  for (int64_t y = 0; y < image.height; ++y) {
    while (top < rows.size() && rows[top].end() <= y) {
      ++top;
    }
    for (size_t i = top; i < rows.size() && rows[i].first <= y && y < rows[i].end(); ++i) {
      if (i == top) {
        scale_row(image, y, columns, row);
      }
      const float weight = rows[i].weights[static_cast<size_t>(y - rows[i].first)];
      const std::span<float> sums = std::span(result).subspan(i * row.size(), row.size());
      for (size_t at = 0; at < row.size(); ++at) {
        sums[at] += weight * row[at];
      }
    }
  }
  return result;
}

}  // namespace

std::string resize_flags(const ImageOptions& options) {
  const std::string fit =
      options.shorter_side > 0
          ? fmt::format("<<shorter-side {}>>", options.shorter_side)
          : fmt::format("<<resize {}>>", kResizeModeNames.at(static_cast<size_t>(options.resize)));
  return fmt::format("{} <<resize-filter {}>>", fit,
                     kResizeFilterNames.at(static_cast<size_t>(options.filter)));
}

PixelSize scaled_size(PixelSize image, PixelSize input, const ImageOptions& options) {
  if (options.shorter_side > 0) {
    // torchvision rounds the longer side down.
    const int64_t shorter = std::min(image.width, image.height);
    return {image.width * options.shorter_side / shorter,
            image.height * options.shorter_side / shorter};
  }
  const PixelSize wanted{std::max(input.width, options.resized.width),
                         std::max(input.height, options.resized.height)};
  const ResizeMode mode = options.resize;
  if (mode == ResizeMode::Stretch) {
    return wanted;
  }
  const double across = static_cast<double>(wanted.width) / static_cast<double>(image.width);
  const double down = static_cast<double>(wanted.height) / static_cast<double>(image.height);
  const double factor = mode == ResizeMode::Crop ? std::max(across, down) : std::min(across, down);
  const auto scale = [&](int64_t size) {
    return std::max<int64_t>(std::llround(static_cast<double>(size) * factor), 1);
  };
  return {scale(image.width), scale(image.height)};
}

int64_t crop_offset(int64_t scaled, int64_t wanted, const ImageOptions& options) {
  // torchvision rounds a half to the even number, as Python does.
  return options.shorter_side > 0 ? std::llrint(static_cast<double>(scaled - wanted) / 2)
                                  : (scaled - wanted) / 2;
}

std::vector<float> resample(const Image& image, int64_t width, int64_t height,
                            const ImageOptions& options) {
  const PixelSize scaled = scaled_size({image.width, image.height}, {width, height}, options);
  const std::vector<Taps> columns = axis_taps(image.width, scaled.width, width, options);
  const std::vector<Taps> rows = axis_taps(image.height, scaled.height, height, options);
  std::vector<float> result = blend_rows(image, columns, rows);
  auto value = result.begin();
  for (const Taps& down : rows) {
    for (const Taps& across : columns) {
      const bool is_bar = down.weights.empty() || across.weights.empty();
      for (int64_t channel = 0; channel < image.channels; ++channel, ++value) {
        *value = is_bar ? kLetterboxGrey : std::clamp(*value, 0.0F, 255.0F);
      }
    }
  }
  return result;
}

}  // namespace plumb
