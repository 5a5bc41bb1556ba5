#include "requests.h"

#include <algorithm>
#include <array>

#include "results.h"

namespace plumb::python {
namespace {

template <typename Enum>
struct Choice {
  std::string_view name;
  Enum value;
};

constexpr auto kPrecisions = std::to_array<Choice<Precision>>({{"fp32", Precision::Fp32},
                                                               {"fp16", Precision::Fp16},
                                                               {"bf16", Precision::Bf16},
                                                               {"int8", Precision::Int8},
                                                               {"int12", Precision::Int12},
                                                               {"int16", Precision::Int16},
                                                               {"fp8", Precision::Fp8},
                                                               {"int4", Precision::Int4}});
constexpr auto kCalibrations =
    std::to_array<Choice<Calibration>>({{"minmax", Calibration::MinMax},
                                        {"percentile", Calibration::Percentile},
                                        {"entropy", Calibration::Entropy},
                                        {"mse", Calibration::Mse}});
constexpr auto kRuntimes = std::to_array<Choice<Runtime>>({{"plumb", Runtime::Plumb},
                                                           {"tensorrt", Runtime::TensorRt},
                                                           {"openvino", Runtime::OpenVino},
                                                           {"onnxruntime", Runtime::OnnxRuntime},
                                                           {"tidl", Runtime::Tidl},
                                                           {"litert", Runtime::LiteRt}});
constexpr auto kChannelOrders =
    std::to_array<Choice<ChannelOrder>>({{"rgb", ChannelOrder::Rgb}, {"bgr", ChannelOrder::Bgr}});
constexpr auto kResizes = std::to_array<Choice<Resize>>(
    {{"stretch", Resize::Stretch}, {"crop", Resize::Crop}, {"letterbox", Resize::Letterbox}});
constexpr auto kResizeFilters =
    std::to_array<Choice<ResizeFilter>>({{"bilinear", ResizeFilter::Bilinear},
                                         {"bicubic", ResizeFilter::Bicubic},
                                         {"opencv", ResizeFilter::OpenCv}});

std::string shown(nb::handle value) {
  return nb::cast<std::string>(nb::str("{!a:.80}").format(value));
}

[[noreturn]] void refuse(const char* name, const std::string& expected, nb::handle found) {
  throw Error(ErrorKind::Usage,
              std::string("`") + name + "` must be " + expected + "; found " + shown(found));
}

template <typename T>
T to(nb::handle value, const char* name, const char* expected) {
  T result{};
  if (!nb::try_cast(value, result)) {
    refuse(name, expected, value);
  }
  return result;
}

template <typename Enum, size_t kCount>
std::optional<Enum> to_choice(nb::handle value, const char* name,
                              const std::array<Choice<Enum>, kCount>& choices) {
  if (value.is_none()) {
    return std::nullopt;
  }
  std::string word;
  if (nb::isinstance<nb::str>(value)) {
    word = to<std::string>(value.attr("lower")(), name, "text");
  }
  std::string names;
  for (const Choice<Enum>& choice : choices) {
    if (choice.name == word) {
      return choice.value;
    }
    names += (names.empty() ? "'" : ", '") + std::string(choice.name) + "'";
  }
  refuse(name, "one of " + names, value);
}

template <typename Enum, size_t kCount>
nb::str from_choice(Enum value, const std::array<Choice<Enum>, kCount>& choices) {
  return to_text(std::find_if(choices.begin(), choices.end(), [&](const Choice<Enum>& choice) {
                   return choice.value == value;
                 })->name);
}

bool is_path(nb::handle value) {
  return nb::isinstance<nb::str>(value) || nb::hasattr(value, "__fspath__");
}

/// One value stands for a list of one, and None for an empty list.
nb::list to_list(nb::handle value) {
  nb::list list;
  if (!is_path(value) && nb::isinstance<nb::iterable>(value)) {
    list.extend(value);
  } else if (!value.is_none()) {
    list.append(value);
  }
  return list;
}

/// None stands for an empty one.
nb::dict to_dict(nb::handle value, const char* name) {
  if (!value.is_none() && !nb::hasattr(value, "keys")) {
    refuse(name, "a dict", value);
  }
  nb::dict dict;
  if (!value.is_none()) {
    dict.update(value);
  }
  return dict;
}

Pictures to_pictures(nb::handle given) {
  if (!nb::hasattr(given, "resize_filter")) {
    refuse("pictures", "a plumb.Pictures", given);
  }
  const auto numbers = [&](const char* name) {
    return to<std::vector<double>>(to_list(nb::getattr(given, name)), name, "numbers");
  };
  const auto choice = [&](const char* name, const auto& choices) {
    return to_choice(nb::getattr(given, name), name, choices).value_or(choices.front().value);
  };
  return {numbers("mean"),
          numbers("scale"),
          choice("channel_order", kChannelOrders),
          choice("resize", kResizes),
          to<int64_t>(nb::getattr(given, "shorter_side"), "shorter_side", "an integer"),
          choice("resize_filter", kResizeFilters)};
}

}  // namespace

std::string to_path(nb::handle path) {
  PyObject* encoded = nullptr;
  if (!is_path(path) || PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&encoded)) == 0) {
    PyErr_Clear();
    throw Error(ErrorKind::Usage, shown(path) + " is not a path");
  }
  return to_string(nb::steal<nb::bytes>(encoded));
}

nb::dict from_pictures(const Pictures& pictures) {
  nb::dict fields;
  fields["mean"] = nb::tuple(nb::cast(pictures.mean));
  fields["scale"] = nb::tuple(nb::cast(pictures.scale));
  fields["channel_order"] = from_choice(pictures.channel_order, kChannelOrders);
  fields["resize"] = from_choice(pictures.resize, kResizes);
  fields["shorter_side"] = pictures.shorter_side;
  fields["resize_filter"] = from_choice(pictures.resize_filter, kResizeFilters);
  return fields;
}

nb::object Keywords::get(const char* name) const {
  return given_.contains(name) ? nb::object(given_[name]) : nb::none();
}

std::optional<bool> Keywords::flag(const char* name) const {
  const nb::object value = get(name);
  return value.is_none() ? std::nullopt : std::optional(static_cast<bool>(nb::bool_(value)));
}

template <typename Integer>
std::optional<Integer> Keywords::integer(const char* name) const {
  return to<std::optional<Integer>>(get(name), name, "an integer of a usual size");
}

std::optional<double> Keywords::number(const char* name) const {
  return to<std::optional<double>>(get(name), name, "a number");
}

std::string Keywords::text(const char* name) const {
  return to<std::optional<std::string>>(get(name), name, "text").value_or("");
}

std::vector<std::string> Keywords::texts(const char* name) const {
  return to<std::vector<std::string>>(to_list(get(name)), name, "text");
}

std::string Keywords::path(const char* name) const {
  const nb::object value = get(name);
  return value.is_none() ? "" : to_path(value);
}

int Keywords::threads() const {
  return integer<int>("threads").value_or(0);
}

std::vector<std::pair<std::string, Shape>> Keywords::shapes() const {
  const nb::object given = get("shapes");
  if (!given.is_none() && !nb::hasattr(given, "keys")) {
    return {{"", to<Shape>(to_list(given), "shapes", "integers")}};
  }
  std::vector<std::pair<std::string, Shape>> shapes;
  for (const auto [name, sizes] : to_dict(given, "shapes")) {
    shapes.emplace_back(to<std::string>(name, "shapes", "keyed by names"),
                        to<Shape>(to_list(sizes), "shapes", "integers"));
  }
  return shapes;
}

Source Keywords::to_source(nb::handle model, nb::handle weights) {
  if (nb::isinstance<nb::bytes>(model)) {
    if (!weights.is_none()) {
      throw Error(ErrorKind::Usage,
                  "weights go with the path of a Caffe .prototxt, and not with bytes");
    }
    const auto contents = nb::borrow<nb::bytes>(model);
    return Source::from_bytes(contents.c_str(), contents.size());
  }
  return {to_path(model), weights.is_none() ? "" : to_path(weights)};
}

std::optional<Source> Keywords::reference() const {
  const nb::object given = get("reference");
  if (PyCallable_Check(given.ptr()) != 0) {
    return Source::from_module([call = nb::handle(given)](const Tensors& inputs, bool with_layers) {
      const nb::gil_scoped_acquire gil;
      std::vector<ModuleTensor> tensors;
      for (const nb::handle each : call(pack_named(inputs), with_layers)) {
        tensors.push_back({nb::cast<std::string>(each[0]), nb::cast<std::string>(each[1]),
                           nb::cast<std::string>(each[2]), unpack(each[3])});
      }
      return tensors;
    });
  }
  return given.is_none() ? std::nullopt : std::optional(to_source(given, nb::none()));
}

Data Keywords::data(const char* name) const {
  const nb::object given = get(name);
  if (nb::isinstance<nb::tuple>(given)) {
    const auto [count, loader] = nb::cast<std::pair<size_t, nb::handle>>(given);
    return {count, [load = loader](size_t index) {
              const nb::gil_scoped_acquire gil;
              return unpack_named(nb::cast<nb::dict>(load(index)));
            }};
  }
  std::vector<std::string> paths;
  for (const nb::handle each : to_list(given)) {
    paths.push_back(to_path(each));
  }
  return paths;
}

/// Python handles a signal only when asked to, so this is also where Ctrl-C ends a long job.
Progress Keywords::progress() const {
  const nb::object given = get("progress");
  return [callback = nb::handle(given)](std::string_view stage, size_t done, size_t total) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    if (!callback.is_none()) {
      callback(to_text(stage), done, total);
    }
  };
}

/// No progress is made while another runtime is at work, so Ctrl-C is looked for here too.
std::function<bool()> Keywords::should_stop() const {
  const nb::object given = get("should_stop");
  if (given.is_none() && get("on").is_none()) {
    return {};
  }
  return [callback = nb::handle(given)] {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    return !callback.is_none() && static_cast<bool>(nb::bool_(callback()));
  };
}

std::function<void(const Report&)> Keywords::on_report() const {
  const nb::object given = get("on_report");
  if (given.is_none()) {
    return {};
  }
  return [callback = nb::handle(given)](const Report& so_far) {
    const nb::gil_scoped_acquire gil;
    callback(from_result(so_far));
  };
}

Limits Keywords::limits() const {
  return {integer("max_tensor").value_or(0), integer("max_memory").value_or(0),
          integer("max_nesting").value_or(0), integer("max_iterations").value_or(0)};
}

QuantizerOptions Keywords::quantizer() const {
  return {.calibrate = data("calibrate"),
          .calibration = to_choice(get("calibration"), "calibration", kCalibrations),
          .per_channel = flag("per_channel"),
          .symmetric = flag("symmetric"),
          .power_of_two = flag("power_of_two").value_or(false),
          .weight_bits = integer<int>("weight_bits"),
          .activation_bits = integer<int>("activation_bits"),
          .tuning = flag("tuning").value_or(true),
          .quantize_all = flag("quantize_all").value_or(false),
          .runtime = to_choice(get("runtime"), "runtime", kRuntimes).value_or(Runtime::Plumb),
          .target_options = path("target_options"),
          .block_size = integer<int>("block_size"),
          .quantize_embeddings = flag("quantize_embeddings").value_or(false),
          .save_calibration = path("save_calibration"),
          .load_calibration = path("load_calibration"),
          .max_size = integer("max_size")};
}

ScoringOptions Keywords::scoring() const {
  ScoringOptions options{.use_labels = flag("use_labels").value_or(true),
                         .classes = path("classes"),
                         .label_offset = integer("label_offset"),
                         .numbering = text("numbering"),
                         .head = text("head"),
                         .min_score = number("min_score"),
                         .nms_iou = number("nms_iou")};
  if (const nb::object labels = get("labels"); labels.is_none() || is_path(labels)) {
    options.labels = path("labels");
  } else if (!nb::try_cast(to_list(labels), options.label_values) || options.label_values.empty()) {
    refuse("labels", "a path, or one integer for each sample", labels);
  }
  return options;
}

PageOptions Keywords::page() const {
  const bool is_switch = nb::isinstance<nb::bool_>(get("html"));
  return {is_switch ? "" : path("html"), is_switch && flag("html").value_or(false),
          flag("html_pictures").value_or(false)};
}

BuildOptions Keywords::building() const {
  BuildOptions options{
      .precision = to_choice(get("precision"), "precision", kPrecisions),
      .accumulate =
          to_choice(get("accumulate"), "accumulate", kPrecisions).value_or(Precision::Fp32),
      .outputs = texts("outputs"),
      .quantizer = quantizer(),
      .limits = limits(),
      .shapes = shapes(),
      .round_inputs = flag("round_inputs").value_or(false),
      .arithmetic = to_choice(get("arithmetic"), "arithmetic", kPrecisions),
      .device = text("device")};
  constexpr const char* kLayers = "layer_precisions";
  for (const auto [glob, name] : to_dict(get(kLayers), kLayers)) {
    const std::optional<Precision> precision = to_choice(name, kLayers, kPrecisions);
    if (!precision) {
      refuse(kLayers, "a precision for each glob", name);
    }
    options.layer_precisions.push_back(
        {to<std::string>(glob, kLayers, "keyed by text"), *precision});
  }
  if (const nb::object pictures = get("pictures"); !pictures.is_none()) {
    options.pictures = to_pictures(pictures);
  }
  for (const nb::handle plugin : to_list(get("plugins"))) {
    options.plugins.push_back(nb::hasattr(plugin, "core") ? to_plugin(nb::getattr(plugin, "core"))
                                                          : Plugin(to_path(plugin)));
  }
  return options;
}

JudgeOptions Keywords::judging() const {
  JudgeOptions options{.min_agreement = number("min_agreement"),
                       .max_divergence = number("max_divergence")};
  if (nb::isinstance<nb::str>(get("judge"))) {
    options.kinds.emplace_back("*", text("judge"));
  } else {
    for (const auto [glob, kind] : to_dict(get("judge"), "judge")) {
      options.kinds.emplace_back(to<std::string>(glob, "judge", "keyed by text"),
                                 to<std::string>(kind, "judge", "a kind for each output"));
    }
  }
  if (const nb::object given = get("metric"); !given.is_none()) {
    options.metric = [metric = nb::handle(given)](const Tensors& expected, const Tensors& actual) {
      const nb::gil_scoped_acquire gil;
      return nb::cast<double>(metric(pack_named(expected), pack_named(actual)));
    };
  }
  if (const nb::object given = get("decode"); !given.is_none()) {
    options.decode = [decode = nb::handle(given)](const Tensors& outputs) {
      const nb::gil_scoped_acquire gil;
      return nb::cast<std::vector<std::string>>(decode(pack_named(outputs)));
    };
  }
  return options;
}

CheckOptions Keywords::checking() const {
  return {.reference = reference(),
          .min_sqnr_db = number("min_sqnr_db"),
          .layers = flag("layers").value_or(false),
          .threads = threads(),
          .progress = progress(),
          .force = flag("force").value_or(false),
          .on = {.name = text("on"),
                 .options = texts("runtime_options"),
                 .python = get("python").is_none() ? std::nullopt : std::optional(path("python")),
                 .timeout = integer("timeout"),
                 .default_python = path("default_python")},
          .traces = path("traces"),
          .dumps = dumps(),
          .html = page(),
          .time_limit = number("time_limit"),
          .should_stop = should_stop(),
          .on_report = on_report(),
          .judge = judging(),
          .generate = integer("generate"),
          .junit = path("junit")};
}

RepairOptions Keywords::repairing() const {
  return {.allow_float32 = flag("allow_float32").value_or(true),
          .allow_edits = flag("allow_edits").value_or(true),
          .headroom = number("headroom").value_or(RepairOptions().headroom),
          .path = path(),
          .opset = integer<int>("opset"),
          .calibration_cache = path("calibration_cache"),
          .max_drop = number("max_drop"),
          .scoring = scoring()};
}

ConvertOptions Keywords::converting() const {
  ConvertOptions options{.added_outputs = texts("add_outputs"),
                         .inputs = texts("inputs"),
                         .fold = flag("fold").value_or(false),
                         .opset = integer<int>("opset"),
                         .data = data(),
                         .min_sqnr_db = number("min_sqnr_db"),
                         .threads = threads(),
                         .progress = progress(),
                         .reference = reference(),
                         .force = flag("force").value_or(false),
                         .calibration_cache = path("calibration_cache"),
                         .judge = judging()};
  for (const auto [pattern, op] : to_dict(get("replace"), "replace")) {
    options.replacements.push_back(to<std::string>(pattern, "replace", "keyed by text") + "=" +
                                   to<std::string>(op, "replace", "an operator for each pattern"));
  }
  return options;
}

DiffOptions Keywords::diffing() const {
  DiffOptions options{.min_sqnr_db = number("min_sqnr_db").value_or(DiffOptions().min_sqnr_db),
                      .layers = flag("layers").value_or(false),
                      .dumps = dumps(),
                      .html = page(),
                      .limits = limits()};
  for (const auto& [name, shape] : shapes()) {
    options.shape = shape;
  }
  if (const std::optional<int> type = integer<int>("dtype")) {
    options.dtype = static_cast<ElementType>(*type);
  }
  return options;
}

EvalOptions Keywords::evaluating() const {
  return {scoring(), reference(), page(), threads(), progress(), checking().on};
}

BenchOptions Keywords::timing() const {
  return {integer("runs"), integer("warm_up"), flag("layers").value_or(false),
          threads(),       progress(),         integer("generate")};
}

RunOptions Keywords::running() const {
  return {path("trace"), text("trace_format"), threads(), progress(), integer("generate")};
}

}  // namespace plumb::python
