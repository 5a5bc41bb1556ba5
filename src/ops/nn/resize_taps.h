#pragma once

// Resizing is separable: each axis is resampled on its own, by a table of taps.

#include <cstdint>
#include <vector>

namespace plumb {

enum class Interpolation { Nearest, Linear, Cubic };

/// How an output position maps to an input coordinate.
enum class ResizeCoordinates {
  HalfPixel,
  HalfPixelSymmetric,
  PytorchHalfPixel,
  AlignCorners,
  Asymmetric,
  HalfPixelForNearest,
  CropAndResize,
};

enum class NearestRounding {
  HalfDown,
  HalfUp,
  Down,
  Up,
  ByScale,  ///< Down when enlarging, and up when shrinking, as before opset 11.
};

struct InterpolationFilter {
  Interpolation mode = Interpolation::Nearest;
  ResizeCoordinates coordinates = ResizeCoordinates::Asymmetric;
  NearestRounding rounding = NearestRounding::ByScale;
  double cubic_a = -0.75;
  bool antialias = false;
  bool exclude_outside = false;
};

/// What is asked of one axis.
struct ResizeExtent {
  int64_t input = 1;
  int64_t output = 1;
  // The scale stays a fraction, so that a coordinate that should be whole comes out whole.
  double scale_numerator = 1;
  double scale_denominator = 1;
  double crop_begin = 0;
  double crop_end = 1;

  double scale() const { return scale_numerator / scale_denominator; }
};

/// Output `i` along one axis is the sum over t < width of
/// weights[i * width + t] * input[indices[i * width + t]].
struct ResizeTaps {
  int64_t input = 1;
  int64_t output = 1;
  bool is_identity = false;      ///< The axis is left as it is. The tables are filled all the same.
  int64_t width = 1;             ///< Where this is 1, every weight is 1.
  std::vector<int64_t> indices;  ///< All within the input.
  std::vector<double> weights;
  std::vector<int64_t> outside;  ///< The outputs that take the extrapolation value instead.
};

/// `extent.input` must be positive, unless `extent.output` is zero.
ResizeTaps resize_taps(const InterpolationFilter& filter, const ResizeExtent& extent);

/// The weight of a sample at `distance` in cubic convolution with parameter `a`.
double cubic_weight(double distance, double a);

}  // namespace plumb
