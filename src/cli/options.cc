#include "cli/options.h"

#include <algorithm>
#include <array>

#include "cli/values.h"
#include "data/resample.h"
#include "support/parse_number.h"
#include "targets/targets.h"

namespace plumb::cli {
namespace {

/// The groups whose options say what is checked.
constexpr std::array<std::string_view, 8> kRepeatedGroups = {
    "Model", "Precision", "Quantizer", "Data", "Verdict", "Device", "Another runtime", "Limits"};

using Words = std::vector<std::string>;

std::string as_given(const std::string& word) {
  return word;
}

/// `exec:` is only the start of its word.
Words runtime_names() {
  Words names;
  for (const Target* target : vendor_targets()) {
    if (!target->traits().runtime.empty()) {
      names.emplace_back(target->traits().runtime);
    }
  }
  names.emplace_back("exec:");
  return names;
}

}  // namespace

std::string Options::without_leading_zeros(const std::string& number) {
  const std::optional<int64_t> whole = parse_number<int64_t>(number);
  return whole ? std::to_string(*whole) : number;
}

CLI::Option* Options::declared(CLI::Option* option, const std::string& value) {
  // An unset shell variable gives an empty word, which must not count as leaving the option out.
  const auto refuse_empty = [](const std::string& word) -> std::string {
    return word.empty() ? "its value is empty; give one, or leave the option out" : "";
  };
  if (option->get_expected_min() > 0) {
    option->check(refuse_empty);
  }
  return option->group(group_)->option_text(value);
}

CLI::Option* Options::offering(Words choices, CLI::Option* option) {
  choices_[option] = std::move(choices);
  return option;
}

std::vector<OptionInfo> Options::described() const {
  std::vector<OptionInfo> options;
  for (const CLI::Option* option : app_.get_options()) {
    options.push_back({.name = option->get_name(),
                       .value = option->get_option_text(),
                       .help = option->get_description(),
                       .group = option->get_group(),
                       .choices = choices_.contains(option) ? choices_.at(option) : Words(),
                       .is_positional = option->get_positional(),
                       .is_required = option->get_required(),
                       .is_repeatable = option->get_expected_max() > 1});
  }
  return options;
}

CLI::Option* Options::flag(const std::string& name, bool& target, const std::string& help,
                           bool value) {
  return declared(app_.add_flag_callback(
                          name, [&target, value] { target = value; }, help)
                      ->disable_flag_override(),
                  "");
}

void Options::model(bool is_required) {
  group("Model");
  add("MODEL", "", request_.model.path,
      "An ONNX, TFLite, OpenVINO .xml, Caffe .prototxt, frozen TensorFlow or engine file, or a "
      "TIDL import config.")
      ->required(is_required);
  add("--weights", "FILE", request_.model.weights,
      "The .caffemodel or OpenVINO .bin. Default: the one beside MODEL.");
  add("--output", "TENSOR", request_.outputs,
      "Output this tensor instead of the model's outputs. Repeatable.");
  add("--plugin", "FILE", arguments_.plugins,
      "A shared library of operators. Loading runs its code. Repeatable.");
}

void Options::precision() {
  PrecisionRequest& precision = request_.precision;
  group("Precision");
  choice("--precision", {kPrecisionNames.begin(), kPrecisionNames.end()}, precision.format,
         NumberFormat::named,
         "What the model computes in. Its inputs and outputs keep their types. Default: the "
         "model's own types.");
  const auto add_rules = [&precision](const Words& rules) {
    std::transform(rules.begin(), rules.end(), std::back_inserter(precision.layers),
                   parse_layer_rule);
  };
  declared(app_.add_option_function<Words>("--layer-precision", add_rules,
                                           "The precision of the nodes whose names match GLOB, in "
                                           "which * is any text. Later ones win. Repeatable.")
               ->allow_extra_args(false),
           "GLOB=P");
  const auto type_named = [](const std::string& word) {
    return NumberFormat::named(word).value().type;
  };
  choice("--accumulate", {"fp32", "fp16"}, precision.accumulator, type_named,
         "The type of float16 nodes' running sums. Default: fp32.");
  choice("--arithmetic", {"fp32", "fp16"}, precision.arithmetic, type_named,
         "The type of values inside a float16 node; fp16 also flushes subnormals. Default: fp32 to "
         "run, both to check or fix.");
}

void Options::quantizer() {
  QuantizerRequest& quantizer = request_.quantizer;
  group("Quantizer");
  add("--calibrate", "[NAME=]PATH", request_.calibration.paths,
      "Typical samples to learn ranges from. Default: --input. Repeatable.");
  add("--save-calibration", "FILE", request_.save_calibration,
      "Also save what was learned from those samples.");
  add("--load-calibration", "FILE", request_.load_calibration,
      "Use a saved calibration of this model and these options, instead of --calibrate.");
  choice("--calibration", kCalibrationNames, quantizer.calibration,
         "How ranges are chosen. Default: mse, or minmax if better.");
  choice("--weight-scales", Words{"per-tensor", "per-channel"}, quantizer.per_channel,
         "How many scales a layer's weights have. Default: per-channel.");
  choice("--activations", Words{"asymmetric", "symmetric"}, quantizer.symmetric,
         "Symmetric activations have no zero point, and are unsigned where never negative. "
         "Default: asymmetric.");
  choice("--scales", Words{"any", "pow2"}, quantizer.power_of_two,
         "With pow2, scales are powers of two. Default: any.");
  add("--weight-bits", "N", quantizer.weight_bits,
      "The bits of the weights, from 4 to 16. Default: the precision's.");
  add("--block-size", "N", quantizer.block_size,
      "How many 4-bit weights share a scale. Default: 32 with int4, otherwise a channel.");
  parsed("--max-size", "SIZE", quantizer.max_bytes, parse_size,
         "With int4, the layers that gain most get 8 bits until the model has this size, such as "
         "600M. Default: until the weights have grown by a quarter.");
  add("--activation-bits", "N", quantizer.activation_bits,
      "The bits of the activations, from 4 to 16. Default: the precision's.");
  flag("--no-tuning", quantizer.tuning,
       "Skip balancing, compensated rounding and other adjustments.", false);
  flag("--quantize-all", quantizer.quantize_all,
       "Quantize all but the outputs, as integer-only accelerators do.");
  flag("--quantize-embeddings", quantizer.quantize_embeddings, "Quantize embedding tables too.");
}

void Options::target() {
  Words names;
  for (const Target* target : vendor_targets()) {
    names.emplace_back(target->traits().name);
  }
  group("Quantizer");
  choice("--for", names, request_.target, as_given,
         "The runtime that will load the model. Quantizing and repairs keep its limits, and the "
         "model is written in its form.");
  target_options();
}

void Options::target_options() {
  add("--target-options", "FILE", request_.target_options,
      "The compile options of edgeai-tidl-tools, as JSON or Python. Sets the precision and "
      "quantizer, and implies --for tidl.");
}

void Options::reference() {
  group("Verdict");
  parsed(
      "--reference", "ORIGINAL", request_.reference,
      [](const std::string& path) { return jobs::ModelSource{path}; },
      "The model that this one was converted or quantized from.");
}

void Options::verdict() {
  group("Verdict");
  add("--min-sqnr", "DB", request_.min_sqnr_db,
      "The pass mark, as signal to error on the worst sample. For integers the median counts, and "
      "no sample may be under half the mark. Default: 60 for fp32, 30 for fp16, int12 and int16, "
      "and 15 for bf16 and int8.");
  add("--min-agreement", "SHARE", request_.judging.min_agreement,
      "The share of float32's answers, such as best classes or boxes, that must survive. Default: "
      "under 0.85 fails, from 0.97 passes, and between them the pass mark decides.");
  add("--max-divergence", "NATS", request_.judging.max_divergence,
      "Judge logits and probabilities by their mean divergence from float32's, instead of those "
      "two limits. With int4, it decides which layers get 8 bits.");
  const auto add_rules = [&kinds = request_.judging.kinds](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      kinds.push_back(within("--judge", [&] { return KindRule::parse(word); }));
    }
  };
  const std::vector<std::string> kinds(kOutputKindNames.begin(), kOutputKindNames.end());
  offering(kinds, declared(app_.add_option_function<Words>(
                                   "--judge", add_rules,
                                   "What an output is: " + join(kinds, ", ") +
                                       ". OUTPUT is a glob. Default: guessed. Repeatable.")
                               ->allow_extra_args(false),
                           "[OUTPUT=]KIND[:AXIS]"));
  reference();
}

void Options::data() {
  jobs::ImageRequest& images = request_.images;
  group("Data");
  add("--input", "[NAME=]PATH", request_.data.paths,
      "The samples: an .npz, .npy, raw file, picture, list of files or ONNX test_data_set, a "
      "folder of those, or a TIDL inference config. NAME says which input they are for. "
      "Repeatable.");
  add("--shape", "[NAME=]1x3x224x224", request_.shapes,
      "Sizes that the model and data leave open, or new ones for Caffe. Repeatable.");
  flag("--round-inputs", request_.rounds_inputs,
       "Round wider floats for a 16-bit input, instead of refusing them.");
  parsed("--mean", "M[,M,M]", images.mean, parse_numbers,
         "A picture's pixels, from 0 to 255, become (pixel - mean) * scale. Default: 0.");
  parsed("--scale", "S[,S,S]", images.scale, parse_numbers,
         "The scale in that formula. It may be a fraction, such as 1/255. Default: 1.");
  choice("--channel-order", Words{"rgb", "bgr"}, images.channel_order,
         "The order that the model expects, which --mean and --scale follow. Default: rgb.");
  choice("--resize", kResizeModeNames, images.resize,
         "How a picture is fitted to the input. Default: stretch.");
  add("--shorter-side", "N", images.shorter_side,
      "Scale a picture's shorter side to N and crop the centre, like torchvision.");
  choice("--resize-filter", kResizeFilterNames, images.filter,
         "Pillow's filters, or OpenCV's INTER_LINEAR. Default: bilinear.");
}

void Options::runtime(bool is_required) {
  RuntimeOptions& runtime = request_.runtime;
  group("Another runtime");
  offering(
      runtime_names(),
      add("--on", "RUNTIME", runtime.choice,
          "Run the model there: " + runtime_choices() +
              ". COMMAND gets MODEL.onnx IN_DIR OUT_DIR, and writes an .npz for each in IN_DIR."))
      ->required(is_required);
  add("--python", "PROGRAM", runtime.python,
      "The Python that has the runtime. Default: that of plumb's virtual environment, or python3.");
  add("--runtime-option", "OPTION", runtime.settings,
      "A flag of trtexec, such as --useDLACore=0, or NAME=VALUE for another runtime. The word tf32 "
      "leaves TF32 on. Repeatable.");
  add("--timeout", "SECONDS", runtime.timeout_seconds,
      "After this long, the runtime counts as hanging. Default: 1800.");
}

void Options::device() {
  group("Device");
  offering({"cpu", "vulkan"}, add("--device", "cpu|vulkan[:N]", request_.device,
                                  "Where plumb runs the model. Without N, it takes the best GPU; "
                                  "`plumb inspect` lists them. Default: cpu."));
}

void Options::dumps() {
  group("Dumps");
  add("--layer-info", "FILE", request_.dumps.layer_info,
      "TIDL's layer_info.txt. Default: beside or above the traces.");
  add("--runner", "NAME", request_.dumps.runner,
      "The Polygraphy runner to judge. Default: the first but ONNX Runtime.");
}

void Options::scoring() {
  ScoringOptions& scoring = request_.scoring;
  group("Accuracy");
  add("--labels", "FILE", scoring.labels,
      "Lines of file and class, COCO JSON, or a folder of masks. Default: --input's label column "
      "or class folders.");
  flag("--no-labels", request_.ignores_labels, "Treat the float model's answers as the labels.");
  add("--classes", "FILE", scoring.classes, "The model's class names, one a line.");
  add("--label-offset", "N", scoring.label_offset,
      "A label plus N is the model's class. Default: 0, or 1 for a detector's sorted categories "
      "after a background class.");
  choice("--numbering", {"ids", "sorted", "coco80"}, scoring.numbering, numbering_named,
         "How a detector numbers COCO categories. Default: sorted, or ids with --label-offset.");
  const Words heads(kHeadNames.begin(), kHeadNames.end());
  choice("--head", heads, scoring.head,
         "How the outputs are decoded: " + join(heads, ", ") + ". Default: guessed.")
      ->option_text("KIND");
  add("--min-score", "S", scoring.min_score,
      "The lowest box score for precision and recall. Default: 0.5.");
  add("--nms-iou", "IOU", scoring.nms_overlap,
      "The overlap that suppresses a box. Default: the head's usual one.");
}

void Options::generation(const std::string& help) {
  group("Data").add("--generate", "N", request_.generate, help);
}

void Options::product(const std::string& file, const std::string& more_help) {
  group("Result");
  add("-o", file, request_.output.path, "The model to write." + more_help)->required();
  add("--opset", "N", request_.output.opset,
      "The ONNX opset. Default: the source's, raised if needed.");
  add("--calibration-cache", "FILE", request_.output.calibration_cache,
      "With --for tensorrt and int8, also write the scales as a calibration cache for the float "
      "model.");
}

void Options::force() {
  flag("--force", request_.output.force, "Write even a failing model, and exit with 0.");
}

void Options::threads() {
  group("Resources")
      .add("--threads", "N", request_.threads,
           "How many threads to run on. Default: one for each available CPU.");
}

void Options::time_limit() {
  group("Resources")
      .add("--time-limit", "SECONDS", request_.time_limit,
           "Stop by then with what has been found, like Ctrl-C.");
}

void Options::page(bool has_images) {
  group("Reporting")
      .add("--html", "FILE", arguments_.html, "Also write an offline web page, with charts.");
  if (has_images) {
    flag("--html-pictures", request_.draws_images, "Put thumbnails of your pictures in the page.");
  }
}

void Options::limits_and_reporting() {
  Limits& limits = request_.limits;
  group("Limits");
  parsed("--max-tensor", "SIZE", limits.tensor_bytes, parse_size,
         fmt::format("The largest tensor, such as 512M. Default: {}.",
                     readable_size(limits.tensor_bytes)));
  parsed("--max-memory", "SIZE", limits.memory_bytes, parse_size,
         "The memory of the whole job. Default: the machine's.");
  add("--max-nesting", "N", limits.nesting,
      fmt::format("The depth of subgraphs, functions and blocks. Default: {}.", limits.nesting));
  add("--max-iterations", "N", limits.iterations,
      fmt::format("The steps of a recurrent layer, or of a loop with those inside it. Default: {}.",
                  with_commas(limits.iterations)));
  group("Reporting")
      .add("--json", "FILE", arguments_.json,
           "Also write the result or error as JSON. With '-', it goes to standard output, and text "
           "to standard error.");
}

std::string repeated_words(const CLI::App& app) {
  Words words;
  for (const CLI::Option* option : app.get_options()) {
    if (std::count(kRepeatedGroups.begin(), kRepeatedGroups.end(), option->get_group()) == 0) {
      continue;
    }
    for (const std::string& value : option->results()) {
      if (option->nonpositional()) {
        words.push_back(option->get_name());
      }
      if (option->get_expected() != 0) {
        words.push_back(shell_word(value));
      }
    }
  }
  return join(words, " ");
}

}  // namespace plumb::cli
