#include "targets/tidl/scheme.h"

#include <fmt/core.h>

#include <algorithm>

#include "support/text.h"
#include "targets/target.h"
#include "targets/tidl/arithmetic.h"
#include "targets/tidl/folding.h"
#include "targets/tidl/wide_layers.h"

namespace plumb::tidl {
namespace {

/// In the symmetric styles, results are rescaled by plain shifts and biases are rounded.
class Device final : public DeviceQuantizer {
 public:
  explicit Device(std::optional<Settings> config) : config_(std::move(config)) {}

  const std::optional<Settings>& config() const { return config_; }

  Graph prepare(Graph graph) const override {
    return config_ ? fold_normalizations(graph, *config_).graph : graph;
  }

  Interval extent(const IntegerPlan& plan, size_t tensor, Interval calibrated) const override {
    return plan.scheme.symmetric ? device_extent(plan, tensor, calibrated) : calibrated;
  }

  void configure(IntegerPlan& plan) const override {
    if (!config_) {
      return;
    }
    for (size_t i = 0; i < plan.weights.size(); ++i) {
      const Node& node = plan.graph().node(plan.layout().layers[i].node);
      WeightChoice& choice = plan.weights[i];
      if (config_->has(kDepthwiseByChannel) && is_depthwise(plan.graph(), node)) {
        choice.format.scales = Granularity::Channel;
      }
      if (config_->has(kWeightClipping)) {
        choice.limit = clipping_limit(plan.graph().constant(node.inputs[1]), choice.format.bits);
      }
    }
    widen_as_configured(plan);
  }

  void fuse(IntegerPlan& plan) const override {
    spare_fused_sums(plan);
    if (config_) {
      spare_folded_inputs(plan);
    }
  }

  void fit(const IntegerPlan& plan, PlanParams& params) const override {
    if (plan.scheme.symmetric) {
      fit_params(plan, params);
    }
  }

  void round_bias(const IntegerPlan& plan, const PlanParams& params, size_t layer,
                  std::span<float> bias) const override {
    tidl::round_bias(plan, params, layer, bias);
  }

  std::vector<std::string> notes(const IntegerPlan& plan) const override {
    std::vector<std::string> notes = {
        "this is a rehearsal of TIDL's arithmetic: it is not bit-exact with the device, and has "
        "not been compared with one"};
    if (!config_) {
      notes.emplace_back(
          "TIDL calibrates a float model in its own way, without plumb's tuning; to rehearse that, "
          "give its dictionary as the target's options, or the import config as the model");
    }
    if (!config_ && !plan.scheme.symmetric) {
      notes.emplace_back("TDA4VM and AM68PA have no asymmetric activations");
    }
    auto [features, names] = unmatched_names(plan);
    names.insert(names.end(), features.begin(), features.end());
    if (!names.empty()) {
      notes.push_back(
          fmt::format("the lists of 16-bit layers name {}, which the model lacks; <<plumb "
                      "inspect>> with <<csv>> gives the layers' names",
                      listed(names)));
    }
    return notes;
  }

 private:
  std::optional<Settings> config_;
};

/// Updates the config's flags to match the request's overrides, so that the config lines that plumb
/// prints describe what it simulated.
Scheme configured(Scheme scheme, const QuantizerRequest& request, Settings config) {
  unsigned& flags = config.calibration_flags;
  if (request.calibration) {
    flags &= ~(kHistogramRanges | kTrueExtremes);
    flags |= request.calibration == Calibration::Percentile ? kHistogramRanges : 0U;
    flags |= request.calibration == Calibration::MinMax ? kTrueExtremes : 0U;
  }
  flags &= ~(request.tuning ? 0U : kBiasCalibration);
  flags &= ~(request.per_channel == false ? kDepthwiseByChannel : 0U);
  scheme.calibration = request.calibration.value_or(calibration_of(config));
  scheme.may_change_calibration = false;
  scheme.power_of_two = request.power_of_two.value_or(config.style == kPowerOfTwoScales);
  scheme.symmetric = request.symmetric.value_or(config.style != kAsymmetric);
  return with_config(std::move(scheme), std::move(config));
}

}  // namespace

Scheme scheme_for(const PrecisionRequest& precision, const QuantizerRequest& request,
                  std::optional<Settings> config) {
  refuse_if(precision.is_weights_only(), "TIDL", "int4 weights with float activations");
  Scheme scheme = make_scheme(precision, request);
  if (config && !precision.format) {
    scheme.weight_bits = request.weight_bits.value_or(config->weight_bits);
    scheme.activation_bits = request.activation_bits.value_or(config->feature_bits);
  }
  if (config) {
    scheme = configured(std::move(scheme), request, std::move(*config));
  } else {
    scheme.symmetric = request.symmetric.value_or(true);
    scheme.device = std::make_shared<Device>(std::nullopt);
  }
  scheme.per_channel = request.per_channel.value_or(!scheme.symmetric);
  refuse_if(scheme.symmetric && scheme.per_channel, "TIDL's symmetric style",
            "per-channel weight scales, but for depthwise layers with calibrationOption 8 or "
            "channel_wise_quantization");
  refuse_if(std::any_of(scheme.layers.begin(), scheme.layers.end(),
                        [](const LayerRule& rule) { return rule.format.is_narrow_float(); }),
            "TIDL", "float16 or bfloat16 layers");
  refuse_if(scheme.is_float8 ||
                std::any_of(scheme.layers.begin(), scheme.layers.end(),
                            [](const LayerRule& rule) { return rule.format.is_float8(); }),
            "TIDL", "FP8");
  refuse_if(scheme.block_size > 0, "TIDL", "block scales");
  refuse_if(scheme.quantize_embeddings, "TIDL", "quantized embedding tables");
  raise_to_wide_mode(scheme.weight_bits, scheme.activation_bits);
  scheme.quantize_all = true;
  scheme.allows_float = false;
  scheme.allows_4_bit_type = false;
  scheme.sums_may_saturate = false;
  scheme.rounds_ties_away = true;
  scheme.saturates_range_end = scheme.symmetric;
  scheme.rounds_biases = scheme.symmetric;
  scheme.widens_weights_with_result = true;
  return scheme;
}

const std::optional<Settings>& config_of(const Scheme& scheme) {
  return dynamic_cast<const Device&>(*scheme.device).config();
}

Scheme with_config(Scheme scheme, Settings config) {
  scheme.is_prescribed = true;
  scheme.corrects_biases = config.has(kBiasCalibration);
  scheme.device = std::make_shared<Device>(std::move(config));
  return scheme;
}

Calibration calibration_of(const Settings& config) {
  if (config.has(kHistogramRanges)) {
    return Calibration::Percentile;
  }
  return config.has(kTrueExtremes) ? Calibration::MinMax : Calibration::MeanExtremes;
}

}  // namespace plumb::tidl
