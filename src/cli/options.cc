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
      "An ONNX or TFLite file, an OpenVINO .xml, a Caffe .prototxt, a frozen TensorFlow graph, an "
      "engine file or a TIDL import config.")
      ->required(is_required);
  add("--weights", "FILE", request_.model.weights,
      "The .caffemodel of a .prototxt, or the .bin of an .xml.");
  add("--output", "TENSOR", request_.outputs,
      "Take this tensor as an output, in place of the model's own. Repeatable.");
  add("--plugin", "FILE", arguments_.plugins,
      "A shared library that supplies operators. Loading it runs its code. Repeatable.");
}

void Options::precision() {
  PrecisionRequest& precision = request_.precision;
  group("Precision");
  choice("--precision", {kPrecisionNames.begin(), kPrecisionNames.end()}, precision.format,
         NumberFormat::named,
         "What the model computes in. Its inputs and outputs keep their types. Default: as it is "
         "typed.");
  const auto add_rules = [&precision](const Words& rules) {
    std::transform(rules.begin(), rules.end(), std::back_inserter(precision.layers),
                   parse_layer_rule);
  };
  declared(app_.add_option_function<Words>("--layer-precision", add_rules,
                                           "The precision of the nodes whose names match; * is any "
                                           "text. Later ones win. Repeatable.")
               ->allow_extra_args(false),
           "GLOB=P");
  const auto type_named = [](const std::string& word) {
    return NumberFormat::named(word).value().type;
  };
  choice("--accumulate", {"fp32", "fp16"}, precision.accumulator, type_named,
         "The type in which float16 nodes keep running sums. Default: fp32.");
  choice(
      "--arithmetic", {"fp32", "fp16"}, precision.arithmetic, type_named,
      "How the device computes inside a float16 node. With fp16, intermediate values are half too, "
      "and subnormals are zero. Default: fp32 to run a model, and both to check or fix it.");
}

void Options::quantizer() {
  QuantizerRequest& quantizer = request_.quantizer;
  group("Quantizer");
  add("--calibrate", "[NAME=]PATH", request_.calibration.paths,
      "Typical samples, from which ranges are learned. Default: those of --input. Repeatable.");
  add("--save-calibration", "FILE", request_.save_calibration,
      "Also write what was learned from those samples, for --load-calibration.");
  add("--load-calibration", "FILE", request_.load_calibration,
      "A calibration of this model with these options, in place of --calibrate.");
  choice("--calibration", kCalibrationNames, quantizer.calibration,
         "How ranges are chosen. Default: mse, or minmax if tuning finds that better.");
  choice("--weight-scales", Words{"per-tensor", "per-channel"}, quantizer.per_channel,
         "One scale for a layer's weights, or one for each channel. Default: per-channel.");
  choice("--activations", Words{"asymmetric", "symmetric"}, quantizer.symmetric,
         "Whether activations have a zero point. Symmetric ones are unsigned where never negative. "
         "Default: asymmetric.");
  choice("--scales", Words{"any", "pow2"}, quantizer.power_of_two,
         "Whether scales must be powers of two. Default: any.");
  add("--weight-bits", "N", quantizer.weight_bits,
      "The bits of the weights, from 4 to 16. Default: the precision's.");
  add("--block-size", "N", quantizer.block_size,
      "So many 4-bit weights along a matrix product's sum share a scale. Default: 32 with "
      "--precision int4, and otherwise a whole channel's.");
  parsed("--max-size", "SIZE", quantizer.max_bytes, parse_size,
         "With int4, the layers that gain most get 8 bits until the model has this size, as in "
         "600M. By default, the weights grow by a quarter.");
  add("--activation-bits", "N", quantizer.activation_bits,
      "The bits of the activations, from 4 to 16. Default: the precision's.");
  flag("--no-tuning", quantizer.tuning, "No balancing, compensated rounding or other adjustment.",
       false);
  flag("--quantize-all", quantizer.quantize_all,
       "Round every tensor but the outputs, as an integer-only accelerator does.");
  flag("--quantize-embeddings", quantizer.quantize_embeddings,
       "Round embedding tables too, with a scale for each row.");
}

void Options::target() {
  Words names;
  for (const Target* target : vendor_targets()) {
    names.emplace_back(target->traits().name);
  }
  group("Quantizer");
  choice("--for", names, request_.target, as_given,
         "The runtime that will load the model. The quantizer and the repairs keep its limits, and "
         "a model is written in its form, with advice on loading it.");
  target_options();
}

void Options::target_options() {
  add("--target-options", "FILE", request_.target_options,
      "The dictionary of options with which edgeai-tidl-tools compiles the model, as JSON or as a "
      "Python literal. It sets the precision and the quantizer, and implies --for tidl.");
}

void Options::reference() {
  group("Verdict");
  parsed(
      "--reference", "ORIGINAL", request_.reference,
      [](const std::string& path) { return jobs::ModelSource{path}; },
      "The model from which this one was converted or quantized, in any format.");
}

void Options::verdict() {
  group("Verdict");
  add("--min-sqnr", "DB", request_.min_sqnr_db,
      "The pass mark, as signal to error on the worst sample. Default: 30 for fp16, int12 and "
      "int16, 15 for bf16 and int8, 60 for fp32. For integers, the median sample counts, and none "
      "may be under half the mark.");
  add("--min-agreement", "SHARE", request_.judging.min_agreement,
      "The share of float32's answers (best classes, boxes) that must survive, from 0 to 1. By "
      "default, under 0.85 fails, from 0.97 passes, and in between the pass mark decides.");
  add("--max-divergence", "NATS", request_.judging.max_divergence,
      "Judge logits and probabilities by their mean divergence from float32's, in place of those "
      "two. With int4, the fewest layers get 8 bits that keep it so low.");
  const auto add_rules = [&kinds = request_.judging.kinds](const std::vector<std::string>& words) {
    for (const std::string& word : words) {
      kinds.push_back(within("--judge", [&] { return KindRule::parse(word); }));
    }
  };
  const std::vector<std::string> kinds(kOutputKindNames.begin(), kOutputKindNames.end());
  declared(app_.add_option_function<std::vector<std::string>>(
                   "--judge", add_rules,
                   "What an output is, where plumb takes it for something else: " +
                       join(kinds, ", ") + ". OUTPUT may have * and ?. Repeatable.")
               ->allow_extra_args(false),
           "[OUTPUT=]KIND[:AXIS]");
  reference();
}

void Options::data() {
  jobs::ImageRequest& images = request_.images;
  group("Data");
  add("--input", "[NAME=]PATH", request_.data.paths,
      "Samples: an .npz, .npy, raw file, picture, list of files or ONNX test_data_set folder, a "
      "folder of them, or a TIDL inference config. NAME says which input they are for. "
      "Repeatable.");
  add("--shape", "[NAME=]1x3x224x224", request_.shapes,
      "Sizes that neither the model nor the data give, or new ones for a Caffe network. "
      "Repeatable.");
  flag("--round-inputs", request_.rounds_inputs,
       "Round wider floats for a float16 or bfloat16 input, instead of refusing them.");
  parsed("--mean", "M[,M,M]", images.mean, parse_numbers,
         "Pictures become (pixel - mean) * scale, from pixels of 0 to 255. Default: 0.");
  parsed("--scale", "S[,S,S]", images.scale, parse_numbers,
         "The scale in that formula. It may be a fraction, such as 1/255. Default: 1.");
  choice("--channel-order", Words{"rgb", "bgr"}, images.channel_order,
         "The order that the model wants, and that --mean and --scale follow. Default: rgb.");
  choice("--resize", kResizeModeNames, images.resize,
         "How a picture is fitted to the input. Default: stretch.");
  add("--shorter-side", "N", images.shorter_side,
      "Scale a picture until its shorter side is N and keep the centre, as torchvision's Resize(N) "
      "and CenterCrop do.");
  choice("--resize-filter", kResizeFilterNames, images.filter,
         "Pillow's bilinear or bicubic filter, or OpenCV's INTER_LINEAR. Default: bilinear.");
}

void Options::runtime(bool is_required) {
  RuntimeOptions& runtime = request_.runtime;
  group("Another runtime");
  add("--on", "RUNTIME", runtime.choice,
      "Run the model there: " + runtime_choices() +
          ". COMMAND gets three more words, MODEL.onnx IN_DIR OUT_DIR, and for each .npz in IN_DIR "
          "writes one in OUT_DIR.")
      ->required(is_required);
  add("--python", "PROGRAM", runtime.python,
      "The Python that has ONNX Runtime, OpenVINO or LiteRT. Default: python3.");
  add("--runtime-option", "OPTION", runtime.settings,
      "A flag of trtexec, such as --useDLACore=0, or NAME=VALUE for a provider of ONNX Runtime, "
      "a device of OpenVINO or a delegate of LiteRT. The word tf32 leaves TF32 on. Repeatable.");
  add("--timeout", "SECONDS", runtime.timeout_seconds,
      "After this long, a build counts as hanging. Default: 1800.");
}

void Options::device() {
  group("Device").add(
      "--device", "cpu|vulkan[:N]", request_.device,
      "Where plumb runs the model. Without N, a real GPU is preferred to a software driver. "
      "`plumb inspect --devices` lists them. Default: cpu.");
}

void Options::dumps() {
  group("Dumps");
  add("--layer-info", "FILE", request_.dumps.layer_info,
      "TIDL's layer_info.txt. Default: one among the traces, or in the folder above.");
  add("--runner", "NAME", request_.dumps.runner,
      "Which of Polygraphy's runners to judge. Default: the first but ONNX Runtime.");
}

void Options::scoring() {
  ScoringOptions& scoring = request_.scoring;
  group("Accuracy");
  add("--labels", "FILE", scoring.labels,
      "Lines of a file and its class, COCO JSON, or a folder of masks. Default: the label column "
      "or class folders of --input, if it has any.");
  flag("--no-labels", request_.ignores_labels,
       "Go by float's answers, whatever labels --input has.");
  add("--classes", "FILE", scoring.classes,
      "The model's classes, one name a line, for labels that are names.");
  add("--label-offset", "N", scoring.label_offset,
      "A label plus N is the model's class: 1 if class 0 is the background. Default: 0, or 1 for "
      "the sorted categories of a head with a background.");
  choice("--numbering", {"ids", "sorted", "coco80"}, scoring.numbering, numbering_named,
         "What a detector's classes count through: the categories' ids, the categories in the "
         "order of their ids, or COCO's 80. Default: sorted, or ids with --label-offset.");
  choice("--head", kHeadNames, scoring.head,
         "How the outputs are read. Default: by their shapes and values.");
  add("--min-score", "S", scoring.min_score,
      "The score from which a box counts for precision and recall. Default: 0.5.");
  add("--nms-iou", "IOU", scoring.nms_overlap,
      "The overlap above which a box suppresses another. Default: what the head's authors measure "
      "with.");
}

void Options::generation(const std::string& help) {
  group("Data").add("--generate", "N", request_.generate, help);
}

void Options::product(const std::string& file, const std::string& more_help) {
  group("Result");
  add("-o", file, request_.output.path, "The model to write." + more_help)->required();
  add("--opset", "N", request_.output.opset,
      "The ONNX opset. Default: the source's, raised only if the precision needs it.");
  add("--calibration-cache", "FILE", request_.output.calibration_cache,
      "With --for tensorrt and int8, also write the scales as a calibration cache for the float "
      "model.");
}

void Options::force() {
  flag("--force", request_.output.force,
       "Write the model even if it fails its check, and exit with 0.");
}

void Options::threads() {
  group("Threads").add("--threads", "N", request_.threads,
                       "How many to run on. Default: one for each available CPU.");
}

void Options::time_limit() {
  group("Time").add("--time-limit", "SECONDS", request_.time_limit,
                    "Stop by then, and give what has been found so far, as Ctrl-C does.");
}

void Options::page(bool has_images) {
  group("Reporting")
      .add("--html", "FILE", arguments_.html,
           "Also write the result, with charts, as one web page that works offline.");
  if (has_images) {
    flag("--html-pictures", request_.draws_images,
         "Put small copies of your pictures in that page.");
  }
}

void Options::limits_and_reporting() {
  Limits& limits = request_.limits;
  group("Limits");
  parsed("--max-tensor", "SIZE", limits.tensor_bytes, parse_size,
         fmt::format("For one tensor, as in 512M or 8G. Default: {}.",
                     readable_size(limits.tensor_bytes)));
  parsed("--max-memory", "SIZE", limits.memory_bytes, parse_size,
         "For the whole job. Caches are given up first. Default: the machine's.");
  add("--max-nesting", "N", limits.nesting,
      fmt::format("Of subgraphs, functions and blocks. Default: {}.", limits.nesting));
  add("--max-iterations", "N", limits.iterations,
      fmt::format("Of a recurrent layer, or of a loop with those inside it. Default: {}.",
                  with_commas(limits.iterations)));
  group("Reporting")
      .add("--json", "FILE", arguments_.json,
           "Also write the result, or the error, as JSON. With '-', JSON goes to standard output "
           "and text to standard error.");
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
