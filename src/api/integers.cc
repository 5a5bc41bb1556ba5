#include "api/integers.h"

#include "diagnose/runtimes/tensorrt_form.h"

namespace plumb::api {
namespace {

Calibration inner_calibration(v1::Calibration method) {
  switch (method) {
    case v1::Calibration::MinMax:
      return Calibration::MinMax;
    case v1::Calibration::Percentile:
      return Calibration::Percentile;
    case v1::Calibration::Entropy:
      return Calibration::Entropy;
    case v1::Calibration::Mse:
      return Calibration::Mse;
  }
  fail(ErrorKind::Usage, "{} is not one of plumb's calibrations", static_cast<int>(method));
}

Profile profile_of(v1::Runtime runtime) {
  switch (runtime) {
    case v1::Runtime::Plumb:
      return Profile::Plumb;
    case v1::Runtime::TensorRt:
      return Profile::TensorRt;
    case v1::Runtime::OpenVino:
      return Profile::OpenVino;
    case v1::Runtime::OnnxRuntime:
      return Profile::OnnxRuntime;
    case v1::Runtime::Tidl:
      return Profile::Tidl;
  }
  fail(ErrorKind::Usage, "{} is not one of plumb's runtimes", static_cast<int>(runtime));
}

WidthRule width_rule_of(const v1::LayerPrecision& layer) {
  const std::optional<int> bits = integer_bits_of(layer.precision);
  if (!bits && layer.precision != v1::Precision::Fp32) {
    fail(ErrorKind::Usage,
         "at an integer precision, the layers '{}' must be int8, int12, int16 or fp32", layer.glob);
  }
  return {layer.glob, bits.value_or(kFloatBits)};
}

/// Whether anything is set but the runtime, which bears on float repairs too.
bool shapes_quantizer(const v1::QuantizerOptions& given) {
  return is_given(given.calibrate) || given.calibration || given.per_channel || given.symmetric ||
         given.power_of_two || given.weight_bits || given.activation_bits || !given.tuning ||
         given.quantize_all;
}

}  // namespace

std::optional<int> integer_bits_of(std::optional<v1::Precision> precision) {
  switch (precision.value_or(v1::Precision::Fp32)) {
    case v1::Precision::Int8:
      return 8;
    case v1::Precision::Int12:
      return 12;
    case v1::Precision::Int16:
      return 16;
    default:
      return std::nullopt;
  }
}

std::optional<Scheme> scheme_of(const v1::BuildOptions& options,
                                const std::optional<ConfiguredJob>& job) {
  const std::optional<int> bits = integer_bits_of(options.precision);
  if (!bits && (options.precision || !job || !job->precision_bits)) {
    if (options.quantizer && shapes_quantizer(*options.quantizer)) {
      fail(ErrorKind::Usage, "the quantizer's options need the precision int8, int12 or int16");
    }
    return std::nullopt;
  }
  if (options.accumulate != v1::Precision::Fp32) {
    fail(ErrorKind::Usage, "accumulate is for float16; integer sums are exact");
  }
  const v1::QuantizerOptions given = options.quantizer.value_or(v1::QuantizerOptions());
  SchemeRequest request{.bits = bits,
                        .weight_bits = given.weight_bits,
                        .activation_bits = given.activation_bits,
                        .per_channel = given.per_channel,
                        .symmetric = given.symmetric,
                        .power_of_two = given.power_of_two ? std::optional(true) : std::nullopt,
                        .tuning = given.tuning,
                        .quantize_all = given.quantize_all,
                        .profile = profile_of(given.runtime)};
  if (given.calibration) {
    request.calibration = inner_calibration(*given.calibration);
  }
  for (const v1::LayerPrecision& layer : options.layer_precisions) {
    request.layers.push_back(width_rule_of(layer));
  }
  return scheme_for(request, job);
}

bool is_given(const v1::Data& data) {
  return data.loader() || data.count() > 0 || !data.paths().empty();
}

Building::Building(const v1::Source& source, const v1::BuildOptions& options) {
  std::optional<ConfiguredJob> job = configured_job(source.path());
  if (job && options.pictures) {
    job->settings.pictures = {.mean = options.pictures->mean, .scale = options.pictures->scale};
  }
  scheme = scheme_of(options, job);
  profile = options.quantizer ? profile_of(options.quantizer->runtime) : Profile::Plumb;
  if (options.quantizer && is_given(options.quantizer->calibrate)) {
    calibration = options.quantizer->calibrate;
  } else if (job && job->has_frames) {
    calibration = source.path();
  }
}

Graph Building::in_runtime_form(Graph typed) const {
  return profile == Profile::TensorRt ? in_tensorrt_form(typed) : std::move(typed);
}

std::unique_ptr<Calibrator> Building::calibrator(const Model& model, const v1::Data& data,
                                                 ThreadPool& pool, const v1::Progress& progress,
                                                 FileGuard* guard) const {
  if (!scheme) {
    return nullptr;
  }
  const auto open = [&](const v1::Data& chosen) {
    return samples_of(model.graph, model.pictures, chosen, guard);
  };
  const bool is_apart = is_given(data) && is_given(calibration);
  return std::make_unique<Calibrator>(
      model.graph, *scheme,
      is_apart ? within("the calibration data", [&] { return open(calibration); })
               : open(judged(data)),
      /*also_judges=*/!is_apart, pool, progress);
}

}  // namespace plumb::api
