#include "api/requests.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>

#include "api/plugins.h"
#include "report/render.h"

namespace plumb::api {
namespace {

/// The name of a value of a public enumeration, whose values are places among `names`.
template <typename Enum, typename Names>
std::string_view name_among(const Names& names, Enum value, std::string_view what) {
  const auto place = static_cast<size_t>(value);
  if (place >= names.size()) {
    fail(ErrorKind::Usage, "{} is not one of plumb's {}", static_cast<int>(value), what);
  }
  return names[place];
}

NumberFormat format_of(v1::Precision precision) {
  return NumberFormat::named(name_among(kPrecisionNames, precision, "precisions")).value();
}

PrecisionRequest precision_of(const v1::BuildOptions& options) {
  PrecisionRequest precision{.accumulator = format_of(options.accumulate).type};
  if (options.precision) {
    precision.format = format_of(*options.precision);
  }
  for (const v1::LayerPrecision& layer : options.layer_precisions) {
    precision.layers.push_back({layer.glob, format_of(layer.precision)});
  }
  return precision;
}

void add_quantizer(jobs::Request& request, const v1::QuantizerOptions& given) {
  constexpr std::array<std::string_view, 5> kTargets = {"", "tensorrt", "openvino", "onnxruntime",
                                                        "tidl"};
  request.target = name_among(kTargets, given.runtime, "runtimes");
  request.calibration = source_of(given.calibrate);
  request.quantizer = {.weight_bits = given.weight_bits,
                       .activation_bits = given.activation_bits,
                       .per_channel = given.per_channel,
                       .symmetric = given.symmetric,
                       .power_of_two = given.power_of_two ? std::optional(true) : std::nullopt,
                       .tuning = given.tuning,
                       .quantize_all = given.quantize_all};
  if (given.calibration) {
    name_among(kCalibrationNames, *given.calibration, "calibrations");
    request.quantizer.calibration = static_cast<Calibration>(*given.calibration);
  }
}

jobs::ImageRequest images_of(const v1::Pictures& given) {
  // Stretching is the default, so it does not contradict a shorter side.
  const bool crops = given.shorter_side > 0 && given.resize == v1::Resize::Stretch;
  return {given.mean,
          given.scale,
          static_cast<ChannelOrder>(given.channel_order),
          crops ? ResizeMode::Crop : static_cast<ResizeMode>(given.resize),
          given.shorter_side,
          static_cast<ResizeFilter>(given.resize_filter),
          /*may_go_unused=*/true};
}

Limits limits_of(const v1::Limits& given) {
  const auto chosen = [](int64_t value, int64_t usual) { return value == 0 ? usual : value; };
  const Limits usual;
  return {chosen(given.max_tensor, usual.tensor_bytes),
          chosen(given.max_memory, usual.memory_bytes), chosen(given.max_nesting, usual.nesting),
          chosen(given.max_iterations, usual.iterations)};
}

jobs::ModelSource model_of(const v1::Source& source) {
  return {source.path(), source.weights(), source.bytes()};
}

std::string for_program(const std::string& message) {
  return worded(message, Audience::Program);
}

}  // namespace

jobs::Request request_of(const v1::Source& source, const v1::BuildOptions& options) {
  jobs::Request request{.model = model_of(source),
                        .outputs = options.outputs,
                        .limits = limits_of(options.limits),
                        .precision = precision_of(options)};
  for (const v1::Plugin& plugin : options.plugins) {
    if (plugin.table() != nullptr) {
      add_plugin_table(request.plugins, *plugin.table());
    } else {
      add_plugin_file(request.plugins, plugin.path());
    }
  }
  if (options.pictures) {
    request.images = images_of(*options.pictures);
  }
  if (options.quantizer) {
    add_quantizer(request, *options.quantizer);
  }
  return request;
}

jobs::Request request_of(const v1::Source& source, const v1::Data& data,
                         const v1::BuildOptions& options, const v1::CheckOptions& checking) {
  jobs::Request request = request_of(source, options);
  request.data = source_of(data);
  if (checking.reference) {
    request.reference = model_of(*checking.reference);
  }
  request.min_sqnr_db = checking.min_sqnr_db;
  request.layers = checking.layers;
  request.threads = checking.threads == 0 ? std::nullopt : std::optional(checking.threads);
  request.progress = checking.progress;
  request.output.force = checking.force;
  return request;
}

v1::Engine engine_of(Report& report, const jobs::Request& request) {
  Model& model = report.engine.value();
  if (request.reference && !request.reference->bytes) {
    model.files.push_back(request.reference->path);  // It is never saved over that either.
  }
  // An engine may be saved after the program has changed its folder.
  for (std::string& file : model.files) {
    file = std::filesystem::absolute(file);
  }
  std::transform(model.notes.begin(), model.notes.end(), model.notes.begin(), for_program);
  const MemoryScope memory(report.memory);
  return v1::Engine(std::make_shared<const v1::Engine::State>(std::move(model)));
}

v1::Result result_of(Report report, const jobs::Request& request) {
  const double db = report.sqnr_db().value_or(HUGE_VAL);
  v1::Result result{{.passed = report.outcome() == Outcome::Pass,
                     .sqnr_db = std::isfinite(db) ? db : std::nan(""),
                     .text = to_text(report, Audience::Program),
                     .json = json_text(to_json(report, Audience::Program), 2) + "\n",
                     .verdict = static_cast<v1::Outcome>(report.outcome())}};
  for (const Finding& finding : report.findings()) {
    result.findings.push_back({std::string(name_of(finding.cause)), finding.node,
                               for_program(finding.message), for_program(finding.remedy),
                               finding.nodes});
  }
  for (const Doubt& doubt : report.doubts()) {
    result.doubts.push_back(
        {std::string(name_of(doubt.kind)), for_program(doubt.message), for_program(doubt.remedy)});
  }
  std::transform(report.notes.begin(), report.notes.end(), std::back_inserter(result.notes),
                 for_program);
  if (report.engine) {
    result.engine = engine_of(report, request);
  }
  return result;
}

}  // namespace plumb::api
