#include "ops/nn/resize_taps.h"

#include <algorithm>
#include <cmath>

#include "tensor/shape.h"

namespace plumb {
namespace {

double source_coordinate(ResizeCoordinates coordinates, const ResizeExtent& extent, double at) {
  const auto input = static_cast<double>(extent.input);
  const auto unscaled = [&](double x) {
    return x * extent.scale_denominator / extent.scale_numerator;
  };
  // The output's length before it was rounded to a whole number.
  const double length = input * extent.scale_numerator / extent.scale_denominator;
  switch (coordinates) {
    case ResizeCoordinates::HalfPixel:
      return unscaled(at + 0.5) - 0.5;
    case ResizeCoordinates::HalfPixelSymmetric:
      return input / 2 * (1 - static_cast<double>(extent.output) / length) + unscaled(at + 0.5) -
             0.5;
    case ResizeCoordinates::PytorchHalfPixel:
      return length == 1 ? -0.5 : unscaled(at + 0.5) - 0.5;
    case ResizeCoordinates::AlignCorners:
      return length == 1 ? 0 : at * (input - 1) / (length - 1);
    case ResizeCoordinates::Asymmetric:
      return unscaled(at);
    case ResizeCoordinates::HalfPixelForNearest:
      return unscaled(at + 0.5);
    case ResizeCoordinates::CropAndResize:
      break;
  }
  const double span = (extent.crop_end - extent.crop_begin) * (input - 1);
  return extent.crop_begin * (input - 1) + (length == 1 ? span / 2 : at * span / (length - 1));
}

double nearest(NearestRounding rounding, double x, double scale) {
  switch (rounding) {
    case NearestRounding::HalfDown:
      return std::ceil(x - 0.5);
    case NearestRounding::HalfUp:
      return std::floor(x + 0.5);
    case NearestRounding::Down:
      return std::floor(x);
    case NearestRounding::Up:
      return std::ceil(x);
    case NearestRounding::ByScale:
      break;
  }
  return scale < 1 ? std::ceil(x) : std::floor(x);
}

int64_t clamped_index(double position, int64_t size) {
  return static_cast<int64_t>(std::clamp(position, 0.0, static_cast<double>(size - 1)));
}

/// Appends the taps of a linear or cubic filter centred on `x`, and widened by 1 / `squeeze`.
void add_filter_taps(const InterpolationFilter& filter, double x, double squeeze,
                     ResizeTaps& taps) {
  const int64_t reach = taps.width / 2;
  const double first = std::ceil(x) - static_cast<double>(reach);
  double total = 0;
  for (int64_t tap = 0; tap < taps.width; ++tap) {
    const double position = first + static_cast<double>(tap);
    const double distance = std::abs(position - x) * squeeze;
    const double weight = filter.mode == Interpolation::Linear
                              ? std::max(0.0, 1 - distance)
                              : cubic_weight(distance, filter.cubic_a);
    const bool is_inside = position >= 0 && position < static_cast<double>(taps.input);
    taps.indices.push_back(clamped_index(position, taps.input));
    taps.weights.push_back(is_inside || !filter.exclude_outside ? weight : 0);
    total += taps.weights.back();
  }
  if (filter.antialias || filter.exclude_outside) {
    std::for_each(taps.weights.end() - taps.width, taps.weights.end(),
                  [&](double& weight) { weight /= total; });
  }
}

}  // namespace

double cubic_weight(double distance, double a) {
  const double x = std::abs(distance);
  if (x <= 1) {
    return ((a + 2) * x - (a + 3)) * x * x + 1;
  }
  return x < 2 ? ((a * x - 5 * a) * x + 8 * a) * x - 4 * a : 0;
}

ResizeTaps resize_taps(const InterpolationFilter& filter, const ResizeExtent& extent) {
  ResizeTaps taps{.input = extent.input, .output = extent.output};
  taps.is_identity = extent.input == extent.output && extent.scale() == 1 &&
                     extent.crop_begin == 0 && extent.crop_end == 1;
  const double squeeze = filter.antialias ? std::min(extent.scale(), 1.0) : 1;
  if (!taps.is_identity && filter.mode != Interpolation::Nearest && extent.output > 0) {
    const double radius = filter.mode == Interpolation::Linear ? 1 : 2;
    taps.width = 2 * static_cast<int64_t>(std::ceil(radius / squeeze));
  }
  taps.indices.reserve(element_count(Shape{taps.output, taps.width}));
  for (int64_t at = 0; at < extent.output; ++at) {
    const auto position = static_cast<double>(at);
    double x =
        taps.is_identity ? position : source_coordinate(filter.coordinates, extent, position);
    const bool is_inside = x >= 0 && x <= static_cast<double>(extent.input - 1);
    if (filter.coordinates == ResizeCoordinates::CropAndResize && !is_inside) {
      taps.outside.push_back(at);
      x = 0;
    }
    if (taps.width > 1) {
      add_filter_taps(filter, x, squeeze, taps);
    } else {
      taps.indices.push_back(
          clamped_index(nearest(filter.rounding, x, extent.scale()), taps.input));
      taps.weights.push_back(1);
    }
  }
  return taps;
}

}  // namespace plumb
