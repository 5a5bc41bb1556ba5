#pragma once

// The keys in the dictionaries of edgeai-tidl-tools.

#include <array>
#include <optional>
#include <string>

#include "support/json.h"
#include "targets/tidl/settings.h"

namespace plumb::tidl {

inline constexpr const char* kTensorBitsKey = "tensor_bits";
inline constexpr const char* kPrecisionModeKey = "inference_precision_mode";
inline constexpr const char* kLevelKey = "accuracy_level";
inline constexpr const char* kScaleTypeKey = "advanced_options:quantization_scale_type";
inline constexpr const char* kPrequantizedKey = "advanced_options:prequantized_model";
inline constexpr const char* kFoldKey = "advanced_options:pre_batchnorm_fold";
inline constexpr const char* kFramesKey = "advanced_options:calibration_frames";
inline constexpr const char* kBiasCalibrationKey = "advanced_options:bias_calibration";
inline constexpr const char* kWideFeaturesKey = "advanced_options:output_feature_16bit_names_list";
inline constexpr const char* kWideWeightsKey = "advanced_options:params_16bit_names_list";

/// TIDL ends a name in a list at any of these.
inline constexpr const char* kNameSeparators = ", \t";

/// These are not the numbers of quantizationStyle.
enum ScaleType : int {
  kFreeType = 0,
  kPowerOfTwoType = 1,
  kQuantizedTfliteType = 3,
  kAsymmetricType = 4,
};

enum AccuracyLevel : int {
  kSimpleLevel = 0,
  kUsualLevel = 1,
  kExtremesLevel = 2,
  kCustomLevel = 9,  ///< Its flags are those of `kFlagKeys`.
};

inline constexpr unsigned kSimpleFlags = kBiasMaySaturate;
inline constexpr unsigned kUsualFlags = kHistogramRanges | kWeightClipping | kBiasCalibration;
inline constexpr unsigned kExtremesFlags = kTrueExtremes | kBiasCalibration;

struct FlagKey {
  CalibrationFlag flag;
  const char* key;  ///< By default it is 1 if the flag is among `kUsualFlags`.
};

inline constexpr std::array<FlagKey, 5> kFlagKeys = {{
    {kHistogramRanges, "advanced_options:activation_clipping"},
    {kWeightClipping, "advanced_options:weight_clipping"},
    {kBiasCalibration, kBiasCalibrationKey},
    {kDepthwiseByChannel, "advanced_options:channel_wise_quantization"},
    {kBiasMaySaturate, "advanced_options:bias_clipping"},
}};

/// What to tell the user of a key that is misspelt or unknown, or whose value changes the device's
/// results in a way that plumb does not rehearse. Nothing for any other.
std::optional<std::string> remark_on(const std::string& key, const Json& value);

}  // namespace plumb::tidl
