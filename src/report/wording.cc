#include "report/wording.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "support/text.h"

namespace plumb {
namespace {

struct OptionName {
  std::string_view flag;  ///< Without its dashes. With a value, it stands for that choice alone.
  std::string_view
      keyword;              ///< Python's, which C++ mirrors. Empty if it is the flag in snake case.
  bool takes_dict = false;  ///< Where the flag takes KEY=VALUE.
};

constexpr auto kOptionNames = std::to_array<OptionName>({
    {"accumulate"},
    {"activation-bits"},
    {"activations", "symmetric"},
    {"add-output", "add_outputs"},
    {"arithmetic"},
    {"block-size"},
    {"calibrate"},
    {"calibration"},
    {"calibration-cache"},
    {"channel-order"},
    {"classes"},
    {"csv"},
    {"device"},
    {"dtype"},
    {"fold"},
    {"for", "runtime"},
    {"force"},
    {"from", "inputs"},
    {"generate"},
    {"head"},
    {"headroom"},
    {"html"},
    {"html-pictures"},
    {"input", "data"},
    {"judge", "", true},
    {"junit"},
    {"keep-constants", "allow_edits=False"},
    {"label-offset"},
    {"labels"},
    {"layer-info"},
    {"layer-precision", "layer_precisions", true},
    {"layers"},
    {"load-calibration"},
    {"max-divergence"},
    {"max-drop"},
    {"max-iterations"},
    {"max-memory"},
    {"max-nesting"},
    {"max-size"},
    {"max-tensor"},
    {"mean"},
    {"min-agreement"},
    {"min-score"},
    {"min-sqnr", "min_sqnr_db"},
    {"nms-iou"},
    {"no-fp32", "allow_float32=False"},
    {"no-labels", "use_labels=False"},
    {"no-tuning", "tuning=False"},
    {"numbering"},
    {"o", "path"},
    {"on"},
    {"opset"},
    {"output", "outputs"},
    {"plugin", "plugins"},
    {"precision"},
    {"python"},
    {"quantize-all"},
    {"quantize-embeddings"},
    {"real-weights"},
    {"reference"},
    {"replace"},
    {"resize"},
    {"resize-filter"},
    {"round-inputs"},
    {"runner"},
    {"runs"},
    {"runtime-option", "runtime_options"},
    {"save-calibration"},
    {"scale"},
    {"scales", "power_of_two"},
    {"shape", "shapes", true},
    {"shorter-side"},
    {"target-options"},
    {"threads"},
    {"time-limit"},
    {"timeout"},
    {"trace"},
    {"trace-format"},
    {"traces"},
    {"warm-up"},
    {"weight-bits"},
    {"weight-scales", "per_channel"},
    {"weight-scales per-channel", "per_channel=True"},
    {"weight-scales per-tensor", "per_channel=False"},
    {"weights"},
});

const OptionName* find_option(std::string_view flag) {
  const auto* found = std::find_if(kOptionNames.begin(), kOptionNames.end(),
                                   [&](const OptionName& name) { return name.flag == flag; });
  return found == kOptionNames.end() ? nullptr : found;
}

/// A flag's value as Python writes it: a number, a tuple of them, or a string.
std::string as_literal(std::string_view value) {
  if (value.find_first_not_of("0123456789-./,x") != std::string_view::npos ||
      value.find_first_of("0123456789-") != 0) {
    return fmt::format("\"{}\"", value);
  }
  const std::string numbers = replaced(replaced(value, ",", ", "), "x", ", ");
  return numbers == value ? numbers : "(" + numbers + ")";
}

/// Whether the value is a placeholder, such as PATH or GLOB=P, which is left off a keyword.
bool is_placeholder(std::string_view value) {
  return value.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ_=") == std::string_view::npos;
}

std::string as_keyword(const OptionName& option, std::string_view value) {
  const std::string keyword = option.keyword.empty() ? replaced(std::string(option.flag), "-", "_")
                                                     : std::string(option.keyword);
  if (is_placeholder(value)) {
    return fmt::format("`{}`", keyword);
  }
  const size_t equals = value.rfind('=');
  if (option.takes_dict && equals != std::string_view::npos) {
    const std::string_view entry = value.substr(equals + 1);
    return is_placeholder(entry) ? fmt::format("`{}`", keyword)
                                 : fmt::format("`{}={{\"{}\": {}}}`", keyword,
                                               value.substr(0, equals), as_literal(entry));
  }
  return fmt::format("`{}={}`", keyword, as_literal(value));
}

std::optional<std::string> spell(std::string_view mention, Audience audience) {
  const std::string_view name = mention.substr(0, mention.find(' '));
  const std::string_view value = mention.substr(std::min(mention.size(), name.size() + 1));
  if (name == "plumb" && !value.empty()) {
    return fmt::format("`{}`", audience == Audience::Shell ? mention : value);
  }
  const OptionName* option = find_option(name);
  if (option == nullptr) {
    return std::nullopt;
  }
  if (audience == Audience::Shell) {
    return fmt::format("{}{}", name.size() == 1 ? "-" : "--", mention);
  }
  const OptionName* choice = find_option(mention);
  return choice != nullptr ? as_keyword(*choice, "") : as_keyword(*option, value);
}

}  // namespace

std::string worded(std::string_view message, Audience audience) {
  std::string text;
  for (size_t close = 0; (close = message.find(">>")) != std::string_view::npos;
       message.remove_prefix(close + 2)) {
    const size_t open = message.rfind("<<", close);
    const std::optional<std::string> spelled =
        open == std::string_view::npos
            ? std::nullopt
            : spell(message.substr(open + 2, close - open - 2), audience);
    text += message.substr(0, spelled ? open : close + 2);
    text += spelled.value_or("");
  }
  return text += message;
}

}  // namespace plumb
