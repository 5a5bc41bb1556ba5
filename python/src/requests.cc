#include "requests.h"

namespace plumb::python {
namespace {

template <typename T>
T field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

Pictures to_pictures(nb::handle pictures) {
  return {.mean = field<std::vector<double>>(pictures, "mean"),
          .scale = field<std::vector<double>>(pictures, "scale"),
          .channel_order = static_cast<ChannelOrder>(field<int>(pictures, "channel_order")),
          .resize = static_cast<Resize>(field<int>(pictures, "resize")),
          .shorter_side = field<int64_t>(pictures, "shorter_side"),
          .resize_filter = static_cast<ResizeFilter>(field<int>(pictures, "resize_filter"))};
}

Data to_data(nb::handle given) {
  const nb::object loader = given.attr("load");
  if (loader.is_none()) {
    std::vector<std::string> paths;
    for (const nb::bytes& path : field<std::vector<nb::bytes>>(given, "paths")) {
      paths.push_back(to_string(path));
    }
    return paths;
  }
  return {field<size_t>(given, "size"), [load = nb::handle(loader)](size_t index) {
            const nb::gil_scoped_acquire gil;
            return unpack_named(nb::cast<nb::dict>(load(index)));
          }};
}

QuantizerOptions to_quantizer(nb::handle given) {
  QuantizerOptions options{.calibrate = to_data(nb::object(given.attr("calibrate"))),
                           .per_channel = field<std::optional<bool>>(given, "per_channel"),
                           .symmetric = field<std::optional<bool>>(given, "symmetric"),
                           .power_of_two = field<bool>(given, "power_of_two"),
                           .weight_bits = field<std::optional<int>>(given, "weight_bits"),
                           .activation_bits = field<std::optional<int>>(given, "activation_bits"),
                           .tuning = field<bool>(given, "tuning"),
                           .quantize_all = field<bool>(given, "quantize_all"),
                           .runtime = static_cast<Runtime>(field<int>(given, "runtime"))};
  if (const auto method = field<std::optional<int>>(given, "calibration")) {
    options.calibration = static_cast<Calibration>(*method);
  }
  return options;
}

Limits to_limits(nb::handle given) {
  return {field<int64_t>(given, "max_tensor"), field<int64_t>(given, "max_memory"),
          field<int64_t>(given, "max_nesting"), field<int64_t>(given, "max_iterations")};
}

/// Python handles a signal only when asked to, so this is also where Ctrl-C ends a long job.
Progress to_progress(nb::handle callback) {
  return [callback](std::string_view stage, size_t done, size_t total) {
    const nb::gil_scoped_acquire gil;
    if (PyErr_CheckSignals() != 0) {
      throw nb::python_error();
    }
    if (!callback.is_none()) {
      callback(to_text(stage), done, total);
    }
  };
}

CheckOptions to_checking(nb::handle given) {
  CheckOptions options{.min_sqnr_db = field<std::optional<double>>(given, "min_sqnr_db"),
                       .layers = field<bool>(given, "layers"),
                       .threads = field<int>(given, "threads"),
                       .progress = to_progress(nb::object(given.attr("progress"))),
                       .force = field<bool>(given, "force")};
  if (const nb::object reference = given.attr("reference"); !reference.is_none()) {
    options.reference = to_source(reference);
  }
  return options;
}

}  // namespace

Source to_source(nb::handle source) {
  if (const auto contents = field<std::optional<nb::bytes>>(source, "contents")) {
    return Source::from_bytes(contents->c_str(), contents->size());
  }
  return {to_string(field<nb::bytes>(source, "path")),
          to_string(field<nb::bytes>(source, "weights"))};
}

BuildOptions to_building(nb::handle given) {
  BuildOptions options{.accumulate = static_cast<Precision>(field<int>(given, "accumulate")),
                       .outputs = field<std::vector<std::string>>(given, "outputs"),
                       .limits = to_limits(nb::object(given.attr("limits")))};
  if (const auto precision = field<std::optional<int>>(given, "precision")) {
    options.precision = static_cast<Precision>(*precision);
  }
  for (const auto& [glob, precision] :
       field<std::vector<std::pair<std::string, int>>>(given, "layer_precisions")) {
    options.layer_precisions.push_back({glob, static_cast<Precision>(precision)});
  }
  if (const nb::object pictures = given.attr("pictures"); !pictures.is_none()) {
    options.pictures = to_pictures(pictures);
  }
  for (const nb::handle plugin : field<nb::list>(given, "plugins")) {
    options.plugins.push_back(to_plugin(plugin));
  }
  if (const nb::object quantizer = given.attr("quantizer"); !quantizer.is_none()) {
    options.quantizer = to_quantizer(quantizer);
  }
  return options;
}

Job::Job(nb::handle job)
    : source(to_source(nb::object(job.attr("source")))),
      data(to_data(nb::object(job.attr("data")))),
      building(to_building(nb::object(job.attr("building")))),
      checking(to_checking(nb::object(job.attr("checking")))) {}

ConvertOptions to_conversion(nb::handle edits, const Job& job) {
  return {.added_outputs = field<std::vector<std::string>>(edits, "added_outputs"),
          .inputs = field<std::vector<std::string>>(edits, "inputs"),
          .shapes = field<std::vector<std::pair<std::string, Shape>>>(edits, "shapes"),
          .replacements = field<std::vector<std::string>>(edits, "replacements"),
          .fold = field<bool>(edits, "fold"),
          .opset = field<std::optional<int>>(edits, "opset"),
          .data = job.data,
          .min_sqnr_db = job.checking.min_sqnr_db,
          .threads = job.checking.threads,
          .progress = job.checking.progress,
          .reference = job.checking.reference,
          .force = job.checking.force};
}

}  // namespace plumb::python
