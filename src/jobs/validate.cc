#include "jobs/validate.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "data/resample.h"
#include "formats/node_limits.h"
#include "jobs/jobs.h"
#include "kernels/thread_pool.h"
#include "support/error.h"
#include "support/text.h"
#include "targets/targets.h"

namespace plumb::jobs {
namespace {

constexpr int kLargestBlock = 65536;
/// Above any SQNR that float32 can tell from an exact match.
constexpr double kHighestMarkDb = 180;
constexpr double kMostHeadroom = 256;
constexpr int64_t kMostRuns = 10'000'000;
constexpr int64_t kLongestTimeoutSeconds = int64_t{7} * 24 * 3600;

/// An option, and whether the user has given it.
using Options = std::vector<std::pair<std::string_view, bool>>;

void refuse(const Options& options, std::string_view why) {
  for (const auto& [option, is_given] : options) {
    if (is_given) {
      fail(ErrorKind::Usage, "<<{}>> {}", option, why);
    }
  }
}

void require_whole(std::string_view option, std::optional<int64_t> value, int64_t least,
                   int64_t most) {
  if (value && (*value < least || *value > most)) {
    fail(ErrorKind::Usage, "<<{}>>: expected a whole number from {} to {}, found {}", option,
         with_commas(least), with_commas(most), *value);
  }
}

void require_number(std::string_view option, std::optional<double> value, double least,
                    double most) {
  if (value && !(*value >= least && *value <= most)) {
    fail(ErrorKind::Usage, "<<{}>>: expected a number from {} to {}, found {}", option, least, most,
         *value);
  }
}

void require_ranges(const Request& request) {
  require_number("min-sqnr", request.min_sqnr_db, -kHighestMarkDb, kHighestMarkDb);
  if (request.time_limit && !(*request.time_limit > 0 && std::isfinite(*request.time_limit))) {
    fail(ErrorKind::Usage, "<<time-limit>>: expected a number of seconds above 0, found {}",
         *request.time_limit);
  }
  require_number("min-agreement", request.judging.min_agreement, 0, 1);
  if (request.judging.metric && request.judging.decode) {
    fail(ErrorKind::Usage, "`metric` and `decode` each judge the answers; give one of them");
  }
  if (const std::optional<double> nats = request.judging.max_divergence;
      nats && !(*nats > 0 && std::isfinite(*nats))) {
    fail(ErrorKind::Usage, "<<max-divergence>>: expected a number of nats above 0, found {}",
         *nats);
  }
  require_whole("generate", request.generate, 1, request.limits.iterations);
  require_whole("max-size", request.quantizer.max_bytes, 1, INT64_MAX);
  require_number("headroom", request.repair.headroom, 1, kMostHeadroom);
  require_number("max-drop", request.repair.max_drop, 0, 100);
  require_number("min-score", request.scoring.min_score, 0, 1);
  require_number("nms-iou", request.scoring.nms_overlap, 0, 1);
  require_whole("label-offset", request.scoring.label_offset, -kMaxElements, kMaxElements);
  require_whole("weight-bits", request.quantizer.weight_bits, NumberFormat::kFewestBits,
                NumberFormat::kMostBits);
  require_whole("activation-bits", request.quantizer.activation_bits, NumberFormat::kFewestBits,
                NumberFormat::kMostBits);
  require_whole("block-size", request.quantizer.block_size, 2, kLargestBlock);
  require_whole("opset", request.output.opset, node_limits::kEarliestOpset, kLatestOpset);
  require_whole("threads", request.threads, 1, ThreadPool::kMaxThreads);
  require_whole("runs", request.runs, 1, kMostRuns);
  require_whole("warm-up", request.warm_up, 0, kMostRuns);
  require_whole("timeout", request.runtime.timeout_seconds, 1, kLongestTimeoutSeconds);
  require_whole("max-tensor", request.limits.tensor_bytes, 1, INT64_MAX);
  require_whole("max-memory", request.limits.memory_bytes, 1, INT64_MAX);
  require_whole("max-nesting", request.limits.nesting, 1, Limits::kDeepestNesting);
  require_whole("max-iterations", request.limits.iterations, 1, INT64_MAX);
}

void require_sound_images(const ImageRequest& images) {
  for (const auto& [option, numbers] : {std::pair("mean", images.mean), {"scale", images.scale}}) {
    for (const double number : numbers.value_or(std::vector<double>())) {
      refuse({{option, !std::isfinite(number)}}, "must be finite");
    }
  }
  require_whole("shorter-side", images.shorter_side, 0, kLongestShorterSide);
  if (images.shorter_side > 0 && images.resize && images.resize != ResizeMode::Crop) {
    fail(ErrorKind::Usage,
         "<<shorter-side>> crops, and so contradicts <<resize {}>>; drop one of them",
         kResizeModeNames.at(static_cast<size_t>(*images.resize)));
  }
}

/// Leaves out `weight-bits`, which also applies to a dump and to a table of layers.
Options quantizer_options(const Request& request) {
  const QuantizerRequest& asked = request.quantizer;
  return {{"calibration", asked.calibration.has_value()},
          {"weight-scales", asked.per_channel.has_value()},
          {"activations", asked.symmetric.has_value()},
          {"scales", asked.power_of_two.has_value()},
          {"activation-bits", asked.activation_bits.has_value()},
          {"no-tuning", !asked.tuning},
          {"quantize-all", asked.quantize_all},
          {"block-size", asked.block_size.has_value()},
          {"max-size", asked.max_bytes.has_value()},
          {"quantize-embeddings", asked.quantize_embeddings},
          {"load-calibration", !request.load_calibration.empty()},
          {"save-calibration", !request.save_calibration.empty()}};
}

bool has_rule(const PrecisionRequest& precision, bool (NumberFormat::*test)() const) {
  return std::any_of(precision.layers.begin(), precision.layers.end(),
                     [&](const LayerRule& rule) { return (rule.format.*test)(); });
}

void require_sound_weights_only(const Request& request) {
  constexpr int kSmallestBlock = 16;
  constexpr int kLargestPackedBlock = 256;
  const QuantizerRequest& asked = request.quantizer;
  refuse({{"weight-bits", asked.weight_bits.has_value()},
          {"weight-scales", asked.per_channel.has_value()},
          {"calibration", asked.calibration.has_value()},
          {"activations", asked.symmetric.has_value()},
          {"quantize-all", asked.quantize_all},
          {"calibration-cache", !request.output.calibration_cache.empty()}},
         "does not go with <<precision int4>>, which has blocks of 4-bit weights and float "
         "activations; for integer activations, use <<precision int8>> with <<weight-bits 4>>");
  refuse({{"activation-bits", asked.activation_bits.value_or(8) != 8}},
         "can only be 8 with <<precision int4>>, which lets each product round its rows in blocks");
  const int block = asked.block_size.value_or(kSmallestBlock);
  refuse({{"block-size", !std::has_single_bit(static_cast<unsigned>(block)) ||
                             block < kSmallestBlock || block > kLargestPackedBlock}},
         "must be 16, 32, 64, 128 or 256 with <<precision int4>>, as runtimes need");
  refuse({{"layer-precision", has_rule(request.precision, &NumberFormat::is_float8)}},
         "names fp8, which does not go with <<precision int4>>");
}

void require_sound_quantizer(const Request& request) {
  const QuantizerRequest& asked = request.quantizer;
  if (request.precision.format.value_or(NumberFormat()).is_float8()) {
    refuse({{"weight-bits", asked.weight_bits.has_value()},
            {"activation-bits", asked.activation_bits.has_value()},
            {"activations asymmetric", asked.symmetric == false},
            {"calibration-cache", !request.output.calibration_cache.empty()}},
           "is for integers; leave it out with <<precision fp8>>");
  }
  refuse({{"block-size", asked.block_size && asked.per_channel == false}},
         "contradicts <<weight-scales per-tensor>>; drop one of them");
  if (request.precision.is_weights_only()) {
    require_sound_weights_only(request);
  } else {
    refuse({{"block-size", asked.block_size && asked.weight_bits != NumberFormat::kFewestBits}},
           "is for 4-bit weights; add <<weight-bits 4>>, or use <<precision int4>>");
    const std::vector<LayerRule>& rules = request.precision.layers;
    const auto is_int4 = [](const LayerRule& rule) { return is_4_bit(rule.format.type); };
    refuse({{"max-size", asked.max_bytes.has_value()},
            {"layer-precision GLOB=int4", std::any_of(rules.begin(), rules.end(), is_int4)}},
           "needs <<precision int4>>");
  }
  if (!request.load_calibration.empty()) {
    refuse(
        {{"calibrate", request.calibration.is_given()},
         {"save-calibration", !request.save_calibration.empty()}},
        "does not go with <<load-calibration>>, which takes the place of calibrating; samples to "
        "check on are given with <<input>>");
  }
}

void require_sound_precision(const Request& request) {
  const PrecisionRequest& precision = request.precision;
  if (precision.accumulator != DType::Float32 && precision.accumulator != DType::Float16) {
    fail(ErrorKind::Usage, "<<accumulate>>: sums are kept in fp32 or fp16, and not in {}",
         NumberFormat(precision.accumulator).name());
  }
  const DType arithmetic = precision.arithmetic.value_or(DType::Float32);
  if (arithmetic != DType::Float32 && arithmetic != DType::Float16) {
    fail(ErrorKind::Usage, "<<arithmetic>>: float16 nodes compute in fp32 or fp16, and not in {}",
         NumberFormat(arithmetic).name());
  }
  const TargetTraits target = target_named(request.target).traits();
  if (precision.is_quantized()) {
    require_sound_quantizer(request);
    refuse({{"arithmetic",
             arithmetic != DType::Float32 && !has_rule(precision, &NumberFormat::is_narrow_float)}},
           "is for float16; integer arithmetic is exact");
    refuse({{"accumulate", precision.accumulator != DType::Float32 &&
                               !has_rule(precision, &NumberFormat::is_narrow_float)}},
           "is for float16; integer sums are exact");
    const TargetTraits caching = target_with(&TargetTraits::takes_calibration_cache).traits();
    refuse({{"calibration-cache",
             !request.output.calibration_cache.empty() && !target.takes_calibration_cache}},
           fmt::format("is {}'s; add <<for {}>>", caching.title, caching.name));
    return;
  }
  constexpr std::string_view kWhy =
      "needs an integer precision or fp8; add <<precision int8>>, int12, int16 or fp8";
  refuse(quantizer_options(request), kWhy);
  refuse({{"weight-bits", request.quantizer.weight_bits.has_value()},
          {"calibration-cache", !request.output.calibration_cache.empty()},
          {"max-drop", request.repair.max_drop.has_value()},
          {"for " + request.target, !target.has_floats && precision.format}},
         kWhy);
  refuse({{"layer-precision", has_rule(precision, &NumberFormat::is_quantized)}},
         "names a quantized format, which needs <<precision int8>>, int12, int16 or fp8; a first "
         "rule for * can then make the other layers fp16");
}

void require_sound_runtime(const Request& request) {
  const RuntimeOptions& runtime = request.runtime;
  const Target* target = target_running(runtime);
  refuse({{"python", runtime.python && (target == nullptr || !target->traits().runs_in_python)}},
         "has no effect without <<on RUNTIME>> for one that runs in Python");
  if (runtime.choice.empty()) {
    refuse({{"timeout", runtime.timeout_seconds.has_value()},
            {"runtime-option", !runtime.settings.empty()}},
           "has no effect without <<on RUNTIME>>");
    return;
  }
  refuse({{"on", !request.traces.empty()}},
         "runs the model, and <<traces>> reads an earlier run; choose one");
  refuse({{"opset", request.output.opset.has_value()},
          {"max-drop", request.repair.max_drop.has_value()},
          {"calibration-cache", !request.output.calibration_cache.empty()}},
         "does not go with <<on>>; fix the model with it first, and then give the result to "
         "<<plumb fix>> with <<on>>");
}

void require_sound_device(std::string_view command, const Request& request) {
  if (request.device.empty()) {
    return;
  }
  refuse({{"on", !request.runtime.choice.empty()}, {"traces", !request.traces.empty()}},
         "judges another runtime, and <<device>> says where plumb itself runs; drop one of them");
  const bool runs_nothing = command == "convert" || command == "inspect" || command == "reduce";
  refuse({{"device", runs_nothing && request.device != "cpu"}},
         fmt::format("is for <<plumb check>>, fix, eval, run and bench, and does not go with "
                     "<<plumb {}>>",
                     command));
}

void require_sound_generation(std::string_view command, const Request& request) {
  const bool generates =
      command == "run" || command == "bench" || command == "check" || command == "fix";
  refuse(
      {{"generate", !generates}},
      fmt::format("is for <<plumb check>>, fix, run and bench, and does not go with <<plumb {}>>",
                  command));
  refuse({{"output", !request.outputs.empty()},
          {"trace", !request.output.trace_folder.empty()},
          {"traces", !request.traces.empty()},
          {"max-drop", request.repair.max_drop.has_value()},
          {"labels", request.scoring.is_given()}},
         "does not go with <<generate>>; leave one of them out");
  refuse({{"generate", command == "bench" && request.generate == 1}},
         "needs at least 2 tokens here, since the first comes from the prompt");
}

void require_sound_traces(const Request& given) {
  constexpr std::string_view kWhy =
      "does not go with <<traces>>, which judges a run that is already over";
  refuse({{"reference", given.reference.has_value()},
          {"labels", given.scoring.is_given()},
          {"layer-precision", !given.precision.layers.empty()},
          {"accumulate", given.precision.accumulator != DType::Float32},
          {"arithmetic", given.precision.arithmetic.has_value()},
          {"calibrate", given.calibration.is_given()}},
         kWhy);
  refuse(quantizer_options(given), kWhy);
}

void require_sound_repair(const Request& request) {
  const ScoringOptions& scoring = request.scoring;
  if (!request.repair.max_drop) {
    refuse({{"labels", scoring.has_labels()},
            {"no-labels", request.ignores_labels},
            {"classes", !scoring.classes.empty()},
            {"label-offset", scoring.label_offset.has_value()},
            {"numbering", scoring.numbering.has_value()},
            {"head", scoring.head.has_value()},
            {"min-score", scoring.min_score != ScoringOptions().min_score},
            {"nms-iou", scoring.nms_overlap.has_value()}},
           "has no effect without <<max-drop POINTS>>");
  }
  if (request.precision.is_quantized()) {
    // `reference` is allowed with an external runtime, whose results can be compared with it.
    refuse({{"keep-constants", !request.repair.allows_edits},
            {"headroom", request.repair.headroom.has_value()},
            {"reference", request.reference && request.runtime.choice.empty()}},
           "is for float16 and bfloat16; leave it out at an integer precision");
  }
}

}  // namespace

void validate(std::string_view command, const Request& given, const Request& request) {
  require_ranges(request);
  require_sound_images(request.images);
  // The command line has no such flags, but the library's options serve several jobs.
  const bool takes_runtime =
      command == "check" || command == "fix" || command == "reduce" || command == "eval";
  refuse({{"on", !request.runtime.choice.empty() && !takes_runtime},
          {"time-limit", request.time_limit && !can_be_cut_short(command)},
          {"labels", request.scoring.is_given() && (command == "build" || command == "reduce")},
          {"traces", !request.traces.empty() && command != "check"}},
         fmt::format("is for <<plumb check>>, and does not go with <<plumb {}>>", command));
  if (request.listener.should_stop && !can_be_cut_short(command)) {
    fail(ErrorKind::Usage, "<<plumb {}>> cannot stop halfway; to cancel it, throw from `progress`",
         command);
  }
  require_sound_runtime(request);
  require_sound_device(command, request);
  if (request.generate) {
    require_sound_generation(command, request);
  }
  refuse({{"labels", request.scoring.has_labels() && request.ignores_labels}},
         "and <<no-labels>> contradict each other; drop one of them");
  if (!request.traces.empty()) {
    require_sound_traces(given);
  } else if (command == "inspect") {
    refuse({{"weight-bits", request.quantizer.weight_bits && request.output.listing.empty()}},
           "has no effect without <<csv FILE>>");
  } else if (command != "diff") {
    refuse({{"runner", !request.dumps.runner.empty()},
            {"layer-info", !request.dumps.layer_info.empty()}},
           "has no effect without <<traces PATH>>");
    require_sound_precision(request);
  }
  if (command == "fix") {
    require_sound_repair(request);
  }
}

}  // namespace plumb::jobs
