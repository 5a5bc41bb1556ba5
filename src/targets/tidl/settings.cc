#include "targets/tidl/settings.h"

#include "targets/tidl/frames.h"
#include "targets/tidl/load_network.h"

namespace plumb::tidl {
namespace {

constexpr int kFloatBits = 32;

int bits_of(const Config& config, std::string_view key) {
  const int bits = config.integer(key, 8, 4, kFloatBits);
  if (bits > 16 && bits != kFloatBits) {
    config.refuse(key, "from 4 to 16, or 32 for float");
  }
  return bits;
}

int style_of(const Config& config) {
  const int style = config.integer("quantizationStyle", kFreeScales, 0, kAsymmetric);
  if (style > kPowerOfTwoScales && style != kAsymmetric) {
    config.refuse("quantizationStyle", "2, 3 or 6 to be rehearsed");
  }
  // TI does not describe the legacy styles, 0 and 1.
  return std::max(style, kFreeScales);
}

}  // namespace

void raise_to_wide_mode(int& weight_bits, int& feature_bits) {
  if (weight_bits > 8 || feature_bits > 8) {
    feature_bits = 16;
    weight_bits = weight_bits > 8 ? weight_bits : 12;
  }
}

Settings settings_of(const Config& config) {
  Settings settings{
      .weight_bits = bits_of(config, "numParamBits"),
      .feature_bits = bits_of(config, "numFeatureBits"),
      .style = style_of(config),
      .calibration_flags = static_cast<unsigned>(config.integer("calibrationOption", 0, 0, 255)),
      .fold = config.integer("foldPreBnConv2D", 1, 0, 2),
      .pads_input = config.integer("inDataPadInTIDL", 0, 0, 1) == 1,
      .wide_features = split_list(config.text("outputFeature16bitNamesList")),
      .wide_weights = split_list(config.text("params16bitNamesList")),
      .pictures = pictures_of(config),
      .has_byte_pixels = pixel_type_of(config) == DType::UInt8};
  raise_to_wide_mode(settings.weight_bits, settings.feature_bits);
  return settings;
}

}  // namespace plumb::tidl
