#pragma once

#include <algorithm>
#include <cctype>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace plumb {

enum class Cause {
  Overflow,           ///< A computed value leaves the format's range.
  Underflow,          ///< A value or small constant rounds to zero, or nearly.
  ConstantRange,      ///< A constant is too large for the format.
  PrecisionLoss,      ///< In range, but too coarsely spaced.
  ChannelRange,       ///< One weight scale spans channels of very different size.
  RangeMismatch,      ///< Tensors of very different size share a scale.
  Outliers,           ///< A few values, or one sample, set an activation's scale.
  Calibration,        ///< A stored range does not fit the data.
  BadShape,           ///< Sizes do not fit.
  Miscompute,         ///< Another runtime computes a node wrongly.
  RuntimeFailure,     ///< Another runtime refuses a node, crashes or hangs on it.
  ElementType,        ///< A buffer holds another type than it should.
  WrongLayout,        ///< Its elements are in another order.
  WrongChannelOrder,  ///< Its channels are in another order.
  WrongScale,         ///< Its values are multiplied, or offset.
  Padding,            ///< It holds more than the tensor.
  Binding,            ///< Inputs or outputs are in each other's places.
  ModelDifference,    ///< The model computes something other than its reference.
  Unexplained,        ///< It differs, and no cause could be confirmed.
};

/// The word that reports use, such as "constant-range".
constexpr std::string_view name_of(Cause cause) {
  switch (cause) {
    case Cause::Overflow:
      return "overflow";
    case Cause::Underflow:
      return "underflow";
    case Cause::ConstantRange:
      return "constant-range";
    case Cause::PrecisionLoss:
      return "precision-loss";
    case Cause::ChannelRange:
      return "channel-range";
    case Cause::RangeMismatch:
      return "range-mismatch";
    case Cause::Outliers:
      return "outliers";
    case Cause::Calibration:
      return "calibration";
    case Cause::BadShape:
      return "shape";
    case Cause::Miscompute:
      return "miscompute";
    case Cause::RuntimeFailure:
      return "runtime-failure";
    case Cause::ElementType:
      return "element-type";
    case Cause::WrongLayout:
      return "layout";
    case Cause::WrongChannelOrder:
      return "channel-order";
    case Cause::WrongScale:
      return "scale";
    case Cause::Padding:
      return "padding";
    case Cause::Binding:
      return "binding";
    case Cause::ModelDifference:
      return "model-difference";
    case Cause::Unexplained:
      break;
  }
  return "unexplained";
}

/// One root cause.
struct Finding {
  Cause cause = Cause::Unexplained;
  std::string node;     ///< The user's name for the node to blame.
  std::string detail;   ///< Its operator and result, such as "Exp, 1x196x32".
  std::string message;  ///< Sentences. Each line of it is printed as a paragraph.
  std::string remedy;   ///< What to do about it.
  std::string command;  ///< The command to run next, if there is one.
  std::string sample;   ///< The sample that shows it, if data is involved.

  /// The nodes that it concerns: those that recover the outputs when they run in float32, or the
  /// trail from a wrong size to the failure.
  std::vector<std::string> nodes;

  bool is_repairable = true;  ///< False if `fix` is known to be of no use.
  /// It needs half arithmetic, which the device may not have, so it raises a doubt and fails
  /// nothing.
  bool depends_on_device = false;

  /// For a difference between two models: the reference's node or submodule, and a line for each
  /// node that either side has there.
  std::string counterpart;
  std::vector<std::string> model_side;
  std::vector<std::string> reference_side;
};

/// Whether any of the findings holds on every device.
inline bool has_certain(const std::vector<Finding>& findings) {
  return std::any_of(findings.begin(), findings.end(),
                     [](const Finding& finding) { return !finding.depends_on_device; });
}

/// Told of each finding once it is confirmed and nothing more can be merged into it.
using FindingListener = std::function<void(const Finding&)>;

/// For a sentence that starts with what something is called, such as "the runtime".
inline std::string capitalized(std::string words) {
  if (!words.empty()) {
    words[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(words[0])));
  }
  return words;
}

}  // namespace plumb
