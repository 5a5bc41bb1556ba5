#pragma once

#include <optional>
#include <string>
#include <vector>

#include "graph/image_options.h"
#include "support/json.h"

namespace plumb::tidl {

class Config;

/// The values of quantizationStyle that plumb simulates.
inline constexpr int kFreeScales = 2;
inline constexpr int kPowerOfTwoScales = 3;
inline constexpr int kAsymmetric = 6;

/// The flags of calibrationOption.
enum CalibrationFlag : unsigned {
  kHistogramRanges = 1,
  kWeightClipping = 2,
  kBiasCalibration = 4,
  kDepthwiseByChannel = 8,
  kWideDepthwise = 16,
  kWideFirstLayer = 32,
  kBiasMaySaturate = 64,
  kTrueExtremes = 128,
};

/// What an import config or a dictionary of options says about quantizing.
struct Settings {
  int weight_bits = 8;  ///< 32 for float.
  int feature_bits = 8;
  int style = kFreeScales;
  unsigned calibration_flags = 0;
  int fold = 1;             ///< foldPreBnConv2D.
  bool pads_input = false;  ///< inDataPadInTIDL.
  std::vector<std::string> wide_features;
  std::vector<std::string> wide_weights;

  /// The normalization that the device applies itself, so that its input is raw pixels.
  ImageOptions pictures;
  bool has_byte_pixels = true;

  /// The options of edgeai-tidl-tools as they were given, if these settings come from such.
  std::optional<Json> options;

  bool has(CalibrationFlag flag) const { return (calibration_flags & flag) != 0; }
};

/// If either has more than 8 bits, TIDL uses 16-bit features, and raises 8-bit weights to 12.
void raise_to_wide_mode(int& weight_bits, int& feature_bits);

Settings settings_of(const Config& config);

}  // namespace plumb::tidl
