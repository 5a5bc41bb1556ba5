#include "targets/tidl/advice.h"

#include <fmt/core.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "data/paths.h"
#include "targets/tidl/dict_text.h"
#include "targets/tidl/option_keys.h"
#include "targets/tidl/prequantized.h"
#include "targets/tidl/scheme.h"
#include "targets/tidl/wide_layers.h"
#include "targets/tidl/write_options.h"

namespace plumb::tidl {
namespace {

void add_dictionary(Advice& advice, std::string text, const char* key, const Json& dict) {
  advice.instructions.push_back({std::move(text), dict_lines(dict)});
  advice.json[key] = dict;
}

/// For the quantized ONNX file itself.
void advise_on_stored(const Export& model, Advice& advice) {
  const std::optional<int> bits = stored_feature_bits(model.graph);
  if (!bits || extension_of(model.path) != ".onnx") {
    return;
  }
  if (*bits > 8) {
    advice.notes.push_back(
        fmt::format("TIDL takes a Q/DQ file only at 8 bits, and {} has 16-bit tensors; compile the "
                    "float model instead",
                    model.path));
    return;
  }
  add_dictionary(advice,
                 fmt::format("For edgeai-tidl-tools, to compile {} with the scales that it holds:",
                             model.path),
                 "tidl_prequantized_options",
                 Json::object({{kTensorBitsKey, 8}, {kPrequantizedKey, 1}}));
}

void note_unlistable(const std::vector<std::string>& names, Advice& advice) {
  for (const std::string& name : names) {
    if (name.find_first_of(kNameSeparators) != std::string::npos) {
      advice.notes.push_back(
          fmt::format("TIDL splits its lists at commas and blanks, so it will not give 16 bits to "
                      "'{}'; rename that tensor in the model",
                      name));
    }
  }
}

void advise_on_plan(const IntegerPlan& plan, Advice& advice) {
  const std::optional<Settings>& config = config_of(plan.scheme);
  const WideNames wide = wide_names(plan);
  note_unlistable(wide.features, advice);
  note_unlistable(wide.weights, advice);
  if (!config || !config->options) {
    const std::vector<std::string> lines = config_lines(plan);
    advice.instructions.push_back({"For TIDL's import config:", lines});
    advice.json["tidl"] = lines;
  }
  if (config && !config->options) {
    return;
  }
  if (const std::optional<std::string> beyond = beyond_options(plan.scheme)) {
    advice.notes.push_back(
        fmt::format("the options of edgeai-tidl-tools cannot ask for {}", *beyond));
  } else {
    add_dictionary(advice, "For edgeai-tidl-tools, to compile the float model:", "tidl_options",
                   options_of(plan));
  }
}

}  // namespace

Advice advise(const Export& model) {
  Advice advice;
  if (model.plan != nullptr) {
    advise_on_plan(*model.plan, advice);
  }
  // The rehearsal of a config or a dictionary is for study: TIDL makes its own from the float
  // model.
  if (model.plan == nullptr || !config_of(model.plan->scheme)) {
    advise_on_stored(model, advice);
  }
  return advice;
}

}  // namespace plumb::tidl
