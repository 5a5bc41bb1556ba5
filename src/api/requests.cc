#include "api/requests.h"

#include <fmt/format.h>

#include <array>

#include "api/plugins.h"
#include "api/results.h"
#include "jobs/writing.h"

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
  if (options.arithmetic) {
    precision.arithmetic = format_of(*options.arithmetic).type;
  }
  for (const v1::LayerPrecision& layer : options.layer_precisions) {
    precision.layers.push_back({layer.glob, format_of(layer.precision)});
  }
  return precision;
}

void add_quantizer(jobs::Request& request, const v1::QuantizerOptions& given) {
  constexpr std::array<std::string_view, 6> kTargets = {
      "", "tensorrt", "openvino", "onnxruntime", "tidl", "litert"};
  request.target = name_among(kTargets, given.runtime, "runtimes");
  request.target_options = given.target_options;
  request.calibration = source_of(given.calibrate);
  request.quantizer = {.weight_bits = given.weight_bits,
                       .activation_bits = given.activation_bits,
                       .per_channel = given.per_channel,
                       .symmetric = given.symmetric,
                       .power_of_two = given.power_of_two ? std::optional(true) : std::nullopt,
                       .tuning = given.tuning,
                       .quantize_all = given.quantize_all,
                       .block_size = given.block_size,
                       .quantize_embeddings = given.quantize_embeddings,
                       .max_bytes = given.max_size};
  request.save_calibration = given.save_calibration;
  request.load_calibration = given.load_calibration;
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

Module module_of(const v1::Module& given) {
  return [given](const NamedTensors& inputs, bool with_layers) {
    v1::Tensors named;
    for (const NamedTensor& input : inputs) {
      named.add(input.name, published(input.tensor));
    }
    std::vector<ModuleTensor> tensors;
    for (const v1::ModuleTensor& each : given(named, with_layers)) {
      Tensor values = borrowed(each.values).clone();
      tensors.push_back({each.name, each.layer, each.type, std::move(values)});
    }
    return tensors;
  };
}

jobs::ModelSource model_of(const v1::Source& source) {
  return {source.path(), source.weights(), source.bytes(),
          source.module() ? module_of(source.module()) : nullptr};
}

/// `kind_named` gives nothing for a word that it does not know.
template <typename Lookup>
auto chosen_kind(const std::string& word, Lookup kind_named, std::string_view option,
                 std::string_view choices) {
  const auto kind = kind_named(word);
  if (!kind && !word.empty()) {
    fail(ErrorKind::Usage, "{} must be {}; found '{}'", option, choices, word);
  }
  return kind;
}

v1::Tensors published_copies(const NamedTensors& tensors) {
  v1::Tensors copies;
  for (const auto& [name, tensor] : tensors) {
    copies.add(name, published(tensor.clone()));
  }
  return copies;
}

Judging judging_of(const v1::JudgeOptions& given) {
  Judging judging{.min_agreement = given.min_agreement, .max_divergence = given.max_divergence};
  for (const auto& rule : given.kinds) {
    judging.kinds.push_back(
        within("<<judge>>", [&] { return KindRule::parse(rule.first + "=" + rule.second); }));
  }
  if (given.metric) {
    judging.metric = [metric = given.metric](const NamedTensors& expected,
                                             const NamedTensors& actual) {
      return metric(published_copies(expected), published_copies(actual));
    };
  }
  if (given.decode) {
    judging.decode = [decode = given.decode](const NamedTensors& outputs) {
      return decode(published_copies(outputs));
    };
  }
  return judging;
}

}  // namespace

Limits limits_of(const v1::Limits& given) {
  const auto chosen = [](int64_t value, int64_t usual) { return value == 0 ? usual : value; };
  const Limits usual;
  return {chosen(given.max_tensor, usual.tensor_bytes),
          chosen(given.max_memory, usual.memory_bytes), chosen(given.max_nesting, usual.nesting),
          chosen(given.max_iterations, usual.iterations)};
}

jobs::Request request_of(const v1::Source& source, const v1::BuildOptions& options) {
  jobs::Request request{.model = model_of(source),
                        .outputs = options.outputs,
                        .limits = limits_of(options.limits),
                        .rounds_inputs = options.round_inputs,
                        .precision = precision_of(options),
                        .device = options.device};
  for (const auto& [name, shape] : options.shapes) {
    add_shape(request, name, shape);
  }
  for (const v1::Plugin& plugin : options.plugins) {
    if (plugin.table() != nullptr) {
      add_plugin_table(request.plugins, *plugin.table());
    } else {
      request.guard->will_read(plugin.path());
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
  request.judging = judging_of(checking.judge);
  request.layers = checking.layers;
  request.threads = checking.threads == 0 ? std::nullopt : std::optional(checking.threads);
  request.time_limit = checking.time_limit;
  request.listener = {.progress = checking.progress, .should_stop = checking.should_stop};
  if (checking.on_report) {
    request.listener.on_report = [listener = checking.on_report](const Report& so_far) {
      listener(result_of(so_far, jobs::Request()));
    };
  }
  request.output.force = checking.force;
  request.runtime = {checking.on.name, checking.on.python, checking.on.timeout, checking.on.options,
                     checking.on.default_python};
  request.generate = checking.generate;
  request.traces = checking.traces;
  add_scoring(request, checking.scoring);
  request.dumps = {checking.dumps.layer_info, checking.dumps.runner};
  return request;
}

void add_shape(jobs::Request& request, const std::string& name, const Shape& shape) {
  request.shapes.push_back((name.empty() ? "" : name + "=") + to_string(shape));
}

void add_scoring(jobs::Request& request, const v1::ScoringOptions& given) {
  if (!given.labels.empty() && !given.label_values.empty()) {
    fail(ErrorKind::Usage, "give the labels as a file or as values, and not both");
  }
  request.ignores_labels = !given.use_labels;
  request.scoring = {.labels = given.labels,
                     .label_values = given.label_values,
                     .classes = given.classes,
                     .numbering = chosen_kind(given.numbering, numbering_named, "<<numbering>>",
                                              "ids, sorted or coco80"),
                     .label_offset = given.label_offset,
                     .head = chosen_kind(given.head, head_named, "<<head>>",
                                         fmt::format("one of {}", fmt::join(kHeadNames, ", "))),
                     .nms_overlap = given.nms_iou};
  request.scoring.min_score = given.min_score.value_or(request.scoring.min_score);
}

void add_page(jobs::Request& request, const v1::PageOptions& page) {
  request.draws_outline = true;
  request.draws_charts = page.charts;
  request.draws_images = page.pictures;
  if (!page.path.empty()) {
    jobs::prepare_page_file(request, page.path);
  }
}

}  // namespace plumb::api
