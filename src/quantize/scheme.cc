#include "quantize/scheme.h"

#include <algorithm>

#include "support/error.h"

namespace plumb {
namespace {

void require_width(int bits) {
  if (bits < kFewestBits || bits > kMostBits) {
    fail(ErrorKind::Usage, "integers may have {} to {} bits; found {}", kFewestBits, kMostBits,
         bits);
  }
}

void forbid(bool is_asked, std::string_view runtime, std::string_view what) {
  if (is_asked) {
    fail(ErrorKind::Usage, "{} has no {}; leave that out, or the choice of runtime", runtime, what);
  }
}

void limit_to_tensorrt(const SchemeRequest& request, Scheme& scheme) {
  const auto is_wide_integer = [](const WidthRule& rule) {
    return rule.bits > 8 && rule.bits != kFloatBits;
  };
  forbid(request.symmetric == false, "TensorRT", "asymmetric activations");
  forbid(std::max(scheme.weight_bits, scheme.activation_bits) > 8 ||
             std::any_of(scheme.layers.begin(), scheme.layers.end(), is_wide_integer),
         "TensorRT", "integers of more than 8 bits");
  scheme.symmetric = true;
  scheme.allows_unsigned = false;
  scheme.allows_16_bits = false;
}

/// Gives the config the flags for what the request overrides, so that its lines stay true.
void follow_config(const SchemeRequest& request, tidl::Settings config, Scheme& scheme) {
  if (!request.bits) {
    scheme.weight_bits = request.weight_bits.value_or(config.weight_bits);
    scheme.activation_bits = request.activation_bits.value_or(config.feature_bits);
  }
  unsigned& flags = config.calibration_flags;
  if (request.calibration) {
    flags &= ~(tidl::kHistogramRanges | tidl::kTrueExtremes);
    flags |= request.calibration == Calibration::Percentile ? tidl::kHistogramRanges : 0U;
    flags |= request.calibration == Calibration::MinMax ? tidl::kTrueExtremes : 0U;
  }
  flags &= ~(request.tuning ? 0U : tidl::kBiasCalibration);
  flags &= ~(request.per_channel == false ? tidl::kDepthwiseByChannel : 0U);
  scheme.calibration = request.calibration.value_or(calibration_of(config));
  scheme.may_change_calibration = false;
  scheme.power_of_two = request.power_of_two.value_or(config.style == tidl::kPowerOfTwoScales);
  scheme.symmetric = request.symmetric.value_or(config.style != tidl::kAsymmetric);
  scheme.per_channel = request.per_channel.value_or(!scheme.symmetric);
  scheme.config = std::move(config);
}

void limit_to_tidl(const SchemeRequest& request, Scheme& scheme) {
  if (request.config) {
    follow_config(request, *request.config, scheme);
  } else {
    forbid(request.symmetric == false, "TIDL's default style", "asymmetric activations");
    scheme.symmetric = true;
    scheme.per_channel = request.per_channel.value_or(false);
  }
  forbid(scheme.symmetric && scheme.per_channel, "TIDL's symmetric style",
         "per-channel weight scales, but for depthwise layers with calibrationOption 8");
  scheme.quantize_all = true;
  // Weights of more than 8 bits take features to 16, and wide features take weights to 12.
  if (std::max(scheme.weight_bits, scheme.activation_bits) > 8) {
    scheme.activation_bits = kMostBits;
    scheme.weight_bits = scheme.weight_bits > 8 ? scheme.weight_bits : 12;
  }
}

}  // namespace

std::string Scheme::name() const {
  return fmt::format("int{}", std::min(weight_bits, activation_bits));
}

double Scheme::default_pass_mark() const {
  return std::min(weight_bits, activation_bits) > 8 ? 30 : 15;
}

Calibration calibration_of(const tidl::Settings& config) {
  if (config.has(tidl::kHistogramRanges)) {
    return Calibration::Percentile;
  }
  return config.has(tidl::kTrueExtremes) ? Calibration::MinMax : Calibration::MeanExtremes;
}

Scheme resolve(const SchemeRequest& request) {
  Scheme scheme{.weight_bits = request.weight_bits.value_or(request.bits.value_or(8)),
                .activation_bits = request.activation_bits.value_or(request.bits.value_or(8)),
                .calibration = request.calibration.value_or(Calibration::Mse),
                .may_change_calibration = !request.calibration,
                .per_channel = request.per_channel.value_or(true),
                .symmetric = request.symmetric.value_or(false),
                .power_of_two = request.power_of_two.value_or(false),
                .tuning = request.tuning,
                .quantize_all = request.quantize_all,
                .profile = request.profile,
                .keeps_tensors = request.keeps_tensors,
                .layers = request.layers};
  require_width(scheme.weight_bits);
  require_width(scheme.activation_bits);
  if (request.profile == Profile::TensorRt) {
    limit_to_tensorrt(request, scheme);
  } else if (request.profile == Profile::Tidl) {
    limit_to_tidl(request, scheme);
  }
  return scheme;
}

}  // namespace plumb
