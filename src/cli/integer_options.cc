#include "cli/integer_options.h"

#include "cli/export_options.h"
#include "cli/options.h"
#include "cli/page_details.h"
#include "cli/precision_options.h"
#include "data/paths.h"
#include "kernels/thread_pool.h"
#include "precision/tensorrt.h"
#include "quantize/lower.h"
#include "quantize/vendor_files.h"
#include "report/progress.h"
#include "support/error.h"
#include "support/files.h"
#include "support/text.h"

namespace plumb::cli {
namespace {

template <typename T>
std::optional<T> chosen(const Arguments& arguments, const std::string& option,
                        std::initializer_list<std::pair<std::string_view, T>> meanings) {
  for (const auto& [word, meaning] : meanings) {
    if (arguments.text(option) == word) {
      return meaning;
    }
  }
  return std::nullopt;
}

std::optional<int> chosen_bits(const Arguments& arguments, const std::string& option) {
  const std::optional<int64_t> bits = arguments.integer(option, kFewestBits, kMostBits);
  return bits ? std::optional(static_cast<int>(*bits)) : std::nullopt;
}

WidthRule parse_width_rule(const std::string& text) {
  const size_t equals = text.rfind('=');
  const std::string name = equals == std::string::npos ? "" : lowercase(text.substr(equals + 1));
  const std::optional<int> bits = name == "fp32" ? kFloatBits : integer_bits_named(name);
  if (!bits || equals == 0) {
    fail(ErrorKind::Usage,
         "at an integer precision, --layer-precision needs GLOB=int8, int12, int16 or fp32; found "
         "'{}'",
         text);
  }
  return {text.substr(0, equals), *bits};
}

void forbid_quantizer_flags(const Arguments& arguments) {
  for (const Option& option : quantizer_options().options) {
    if (arguments.has(option.name) && option.name != "--calibrate") {
      fail_without_integers(option.name);
    }
  }
  if (arguments.has("--calibration-cache")) {
    fail_without_integers("--calibration-cache");
  }
  if (arguments.text("--for") == "tidl") {
    fail_without_integers("--for tidl");
  }
}

/// A config is repaired by another config.
std::string usual_fixed_path(const Arguments& arguments, const std::optional<Scheme>& scheme,
                             DType format) {
  const std::string stem = stem_of(arguments.text("MODEL"));
  if (scheme && scheme->config) {
    return stem + ".fixed.txt";
  }
  return fmt::format("{}.{}.onnx", stem,
                     scheme ? scheme->name() : std::string(flag_name_of(format)));
}

}  // namespace

OptionGroup quantizer_options() {
  return {
      "Quantizer",
      {{.name = "--calibrate",
        .value = "[NAME=]PATH",
        .help = "Typical samples, from which ranges are learned. Default: those of --input.",
        .repeatable = true},
       {.name = "--calibration",
        .help = "How ranges are chosen. Default: mse, or minmax if tuning finds that better.",
        .choices = {"minmax", "percentile", "entropy", "mse"}},
       {.name = "--weight-scales",
        .help = "One scale for a layer's weights, or one for each channel. Default: per-channel.",
        .choices = {"per-tensor", "per-channel"}},
       {.name = "--activations",
        .help = "Whether activations have a zero point. Symmetric ones are unsigned where never "
                "negative. Default: asymmetric.",
        .choices = {"symmetric", "asymmetric"}},
       {.name = "--scales",
        .help = "Whether scales must be powers of two. Default: any.",
        .choices = {"any", "pow2"}},
       {.name = "--weight-bits",
        .value = "N",
        .help = "The bits of the weights, from 4 to 16. Default: the precision's."},
       {.name = "--activation-bits",
        .value = "N",
        .help = "The bits of the activations, from 4 to 16. Default: the precision's."},
       {.name = "--no-tuning", .help = "No equalization, bias correction or other adjustment."},
       {.name = "--quantize-all",
        .help = "Round every tensor but the outputs, as an integer-only accelerator does."}}};
}

OptionGroup quantizer_options_with_runtime() {
  OptionGroup group = quantizer_options();
  group.options.push_back({.name = "--for",
                           .help = "The runtime whose limits the quantizer keeps.",
                           .choices = {"tensorrt", "openvino", "onnxruntime", "tidl"}});
  return group;
}

std::optional<int> integer_bits_named(std::string_view name) {
  for (const int bits : {8, 12, 16}) {
    if (lowercase(name) == fmt::format("int{}", bits)) {
      return bits;
    }
  }
  return std::nullopt;
}

void fail_without_integers(std::string_view option) {
  fail(ErrorKind::Usage, "{} needs an integer precision; add --precision int8, int12 or int16",
       option);
}

void fail_without_calibration() {
  fail(ErrorKind::Usage,
       "integer ranges are learned from real data; name some with --calibrate PATH");
}

std::optional<Scheme> chosen_scheme(const Arguments& arguments) {
  const std::optional<int> bits = integer_bits_named(arguments.text("--precision"));
  if (!bits) {
    forbid_quantizer_flags(arguments);
    return std::nullopt;
  }
  if (arguments.has("--accumulate")) {
    fail(ErrorKind::Usage, "--accumulate is for float16; integer sums are exact");
  }
  if (arguments.has("--calibration-cache") && arguments.text("--for") != "tensorrt") {
    fail(ErrorKind::Usage, "--calibration-cache is TensorRT's; add --for tensorrt");
  }
  SchemeRequest request{
      .bits = arguments.is_implied("--precision") ? std::nullopt : bits,
      .weight_bits = chosen_bits(arguments, "--weight-bits"),
      .activation_bits = chosen_bits(arguments, "--activation-bits"),
      .calibration = chosen<Calibration>(arguments, "--calibration",
                                         {{"minmax", Calibration::MinMax},
                                          {"percentile", Calibration::Percentile},
                                          {"entropy", Calibration::Entropy},
                                          {"mse", Calibration::Mse}}),
      .per_channel = chosen<bool>(arguments, "--weight-scales",
                                  {{"per-channel", true}, {"per-tensor", false}}),
      .symmetric =
          chosen<bool>(arguments, "--activations", {{"symmetric", true}, {"asymmetric", false}}),
      .power_of_two = chosen<bool>(arguments, "--scales", {{"pow2", true}, {"any", false}}),
      .tuning = !arguments.has("--no-tuning"),
      .quantize_all = arguments.has("--quantize-all"),
      .profile = chosen<Profile>(arguments, "--for",
                                 {{"tensorrt", Profile::TensorRt},
                                  {"openvino", Profile::OpenVino},
                                  {"onnxruntime", Profile::OnnxRuntime},
                                  {"tidl", Profile::Tidl}})
                     .value_or(Profile::Plumb),
      .keeps_tensors = arguments.has("--calibration-cache")};
  for (const std::string& rule : arguments.all("--layer-precision")) {
    request.layers.push_back(parse_width_rule(rule));
  }
  std::optional<ConfiguredJob> job = configured_job(arguments.text("MODEL"));
  if (job) {
    Model configured;
    configured.pictures = job->settings.pictures;
    job->settings.pictures = chosen_pictures(arguments, configured);
  }
  return scheme_for(request, job);
}

Calibrator open_calibrator(const Model& model, const Scheme& scheme, const Arguments& arguments,
                           ThreadPool& pool, ProgressCallback progress) {
  DataOptions data = chosen_data(arguments, model);
  const bool also_judges = data.inputs.empty() || !arguments.has("--calibrate") ||
                           data.inputs == arguments.all("--calibrate");
  if (arguments.has("--calibrate")) {
    data.inputs = arguments.all("--calibrate");
  }
  if (data.inputs.empty() && arguments.has("-o")) {
    fail_without_calibration();
  }
  return {model.graph, scheme, open_samples(model.graph, data),
          also_judges, pool,   std::move(progress)};
}

Quantized quantize_chosen(Model& model, const Scheme& scheme, const Invocation& invocation,
                          const Samples* judged) {
  ThreadPool pool(chosen_threads(invocation.arguments));
  Progress progress;
  return open_calibrator(model, scheme, invocation.arguments, pool,
                         std::bind_front(&Progress::update, &progress))
      .quantize(model, invocation.report, judged);
}

Checked check_chosen(Model& model, const Samples& samples, const CheckOptions& options,
                     const std::optional<std::string>& fixed_path, const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  const std::optional<Scheme> scheme = chosen_scheme(arguments);
  std::optional<Quantized> quantized;
  if (scheme) {
    quantized = quantize_chosen(model, *scheme, invocation, &samples);
  }
  ThreadPool pool(chosen_threads(arguments));
  Progress progress;
  Workspace workspace(model.graph, samples, pool, std::bind_front(&Progress::update, &progress));
  Checked checked = check_model(model.graph, std::move(quantized), workspace, options);
  progress.clear();

  CheckResult& result = checked.check.result;
  if (fixed_path && !checked.is_stored) {
    suggest_fix(
        result, arguments,
        fixed_path->empty() ? usual_fixed_path(arguments, scheme, result.format) : *fixed_path);
  }
  report_check(invocation.out, invocation.report, checked, samples);
  draw_check(invocation, model.graph, checked.quantized ? &checked.quantized->plan : nullptr,
             options, result, workspace);
  return checked;
}

void apply_chosen_precision(Model& model, const Invocation& invocation, const Samples* judged) {
  const std::optional<Scheme> scheme = chosen_scheme(invocation.arguments);
  if (!scheme) {
    model.graph = with_chosen_precision(std::move(model.graph), invocation.arguments);
    return;
  }
  const IntegerPlan plan = quantize_chosen(model, *scheme, invocation, judged).plan;
  if (judged != nullptr && plan.scheme.holds_out) {
    model.notes.emplace_back(
        "three quarters of these samples calibrated it, which flatters it; calibrate on others");
  }
  model.graph = lower(plan);
}

void write_quantized(Model& model, const IntegerPlan& plan, const Invocation& invocation) {
  const std::optional<int64_t> opset = invocation.arguments.integer("--opset", 1, kLatestOpset);
  if (opset || kind_to_write(invocation.arguments.text("-o")) == FileKind::Onnx) {
    adopt_for_export(model, plan, opset ? std::optional(static_cast<int>(*opset)) : std::nullopt);
  } else {
    adopt(model, plan);
  }
  write_model(model, invocation);
  invocation.report["precision"] = plan.scheme.name();
}

void advise_on_integers(Model& model, const IntegerPlan& plan, const Invocation& invocation) {
  const Arguments& arguments = invocation.arguments;
  advise_on_loading(model, plan, arguments.text("-o"), invocation.out, invocation.report);
  if (arguments.has("--calibration-cache")) {
    write_file(arguments.text("--calibration-cache"), tensorrt_calibration_cache(plan));
    invocation.out.line("TensorRT 8 to 10, from the float model and the calibration cache:");
    std::string floats = arguments.text("MODEL");
    if (extension_of(floats) != ".onnx") {
      const std::string converted = stem_of(floats) + ".float.onnx";
      invocation.out.line(
          fmt::format("plumb convert {}{} -o {}", shell_word(floats),
                      repeat_options(model_options(), arguments), shell_word(converted)),
          2);
      floats = converted;
    }
    invocation.out.line(
        trtexec_command(floats, model.graph,
                        {"--int8", "--calib=" + arguments.text("--calibration-cache")}),
        2);
  }
}

}  // namespace plumb::cli
