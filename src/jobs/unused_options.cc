#include "jobs/unused_options.h"

#include <fmt/core.h>

namespace plumb::jobs {
namespace {

void note_unused(std::initializer_list<std::pair<std::string_view, bool>> options,
                 std::string_view why, std::vector<std::string>& notes) {
  for (const auto& [option, is_given] : options) {
    if (is_given) {
      notes.push_back(fmt::format("<<{}>> had no effect, since {}", option, why));
    }
  }
}

void note_unused_with_floats(std::string_view command, const Request& given,
                             std::vector<std::string>& notes) {
  // In jobs that check the model, the calibration data is used if no other data is given.
  const bool judges = command == "check" || command == "fix" || command == "build" ||
                      command == "reduce" || (command == "convert" && given.precision.format);
  const bool stands_in =
      judges && (!given.data.is_given() || given.data.paths == given.calibration.paths);
  // In jobs that write a model, the target also decides the repairs, export form and advice.
  const bool makes_model = command == "fix" || command == "convert" || command == "build" ||
                           !given.runtime.choice.empty();
  note_unused({{"calibrate", given.calibration.is_given() && !stands_in},
               {"for", !given.target.empty() && !makes_model},
               {"target-options", !given.target_options.empty() && given.precision.format}},
              "nothing was quantized", notes);
  const PrecisionRequest& precision = given.precision;
  if (precision.format && precision.format->type != DType::Float16 && precision.layers.empty()) {
    note_unused({{"accumulate", precision.accumulator != DType::Float32},
                 {"arithmetic", precision.arithmetic == DType::Float16}},
                "no node computes in float16", notes);
  }
}

}  // namespace

std::vector<std::string> notes_on_unused_options(std::string_view command, const Request& given,
                                                 const Request& request) {
  std::vector<std::string> notes;
  if (!request.precision.is_quantized()) {
    note_unused_with_floats(command, given, notes);
  } else if (!request.traces.empty()) {
    note_unused({{"for", !given.target.empty()}}, "<<traces>> judges a run that is already over",
                notes);
  }
  // Other jobs refuse these without images, or record them in an engine.
  const ImageRequest& images = given.images;
  if (!request.data.is_given() && !request.calibration.is_given() && !images.may_go_unused &&
      (command == "inspect" || command == "convert")) {
    note_unused({{"round-inputs", given.rounds_inputs},
                 {"mean", images.mean.has_value()},
                 {"scale", images.scale.has_value()},
                 {"channel-order", images.channel_order.has_value()},
                 {"resize", images.resize.has_value()},
                 {"shorter-side", images.shorter_side.has_value()},
                 {"resize-filter", images.filter.has_value()}},
                "no data was read", notes);
  }
  note_unused(
      {{"html-pictures", given.draws_images && !given.draws_charts && !given.draws_outline}},
      "no page was written", notes);
  return notes;
}

}  // namespace plumb::jobs
