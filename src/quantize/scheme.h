#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/tidl/settings.h"

namespace plumb {

/// The width of a tensor that is not rounded to integers at all.
inline constexpr int kFloatBits = 32;
inline constexpr int kFewestBits = 4;
inline constexpr int kMostBits = 16;

enum class Calibration {
  MinMax,
  Percentile,
  Entropy,
  Mse,
  MeanExtremes,  ///< TIDL's default: the mean of each sample's least and greatest value.
};

/// Whose limits the quantizer keeps.
enum class Profile { Plumb, TensorRt, OpenVino, OnnxRuntime, Tidl };

/// Nodes whose user's name matches `glob` work on that many bits.
struct WidthRule {
  std::string glob;
  int bits = kFloatBits;
};

/// Integer precision as the user asks for it. What is left open, the profile decides.
struct SchemeRequest {
  std::optional<int> bits;  ///< By default the config's, or 8.
  std::optional<int> weight_bits;
  std::optional<int> activation_bits;
  std::optional<Calibration> calibration;
  std::optional<bool> per_channel;
  std::optional<bool> symmetric;
  std::optional<bool> power_of_two;
  bool tuning = true;
  bool quantize_all = false;
  Profile profile = Profile::Plumb;
  /// The scales will be used with the untouched float model, so no tensor may be rescaled.
  bool keeps_tensors = false;
  std::vector<WidthRule> layers;  ///< Later rules win.

  /// With TIDL's profile, the import config to rehearse. What is asked for above wins.
  std::optional<tidl::Settings> config;
};

struct Scheme {
  int weight_bits = 8;
  int activation_bits = 8;
  Calibration calibration = Calibration::Mse;
  bool may_change_calibration = true;  ///< The user named no method.
  bool per_channel = true;             ///< Of weights. An activation always has one scale.
  bool symmetric = false;              ///< Of activations. Weights always are.
  bool allows_unsigned = true;         ///< For symmetric activations that are never negative.
  bool allows_16_bits = true;
  bool power_of_two = false;
  bool tuning = true;
  bool quantize_all = false;
  Profile profile = Profile::Plumb;
  bool keeps_tensors = false;
  std::vector<WidthRule> layers;

  /// The same data calibrates and judges, so the samples that `is_held_out` names only judge.
  bool holds_out = false;

  /// If there is one, only what TIDL itself would do with it is done, and none of plumb's tuning.
  std::optional<tidl::Settings> config;

  /// Results are rescaled by plain shifts, and biases are rounded.
  bool has_tidl_arithmetic() const { return profile == Profile::Tidl && symmetric; }

  /// "int8", "int12" or "int16", by the narrower of weights and activations.
  std::string name() const;
  double default_pass_mark() const;
};

/// Fails if the request asks for what its profile's runtime cannot do.
Scheme resolve(const SchemeRequest& request);

/// How a config's calibrationOption has ranges chosen.
Calibration calibration_of(const tidl::Settings& config);

}  // namespace plumb
