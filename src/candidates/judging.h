#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "data/npz.h"

namespace plumb {

/// What an output means to its user, which decides how it is compared.
enum class OutputKind : uint8_t {
  Tensor,
  Logits,
  Probabilities,
  Scores,
  Segmentation,
  Boxes,
  Indices,
  Lengths,
  Embeddings,
  State,
};

/// As options and JSON spell them.
inline constexpr std::array<std::string_view, 10> kOutputKindNames = {
    "tensor", "logits",  "probabilities", "scores",     "segmentation",
    "boxes",  "indices", "lengths",       "embeddings", "state"};

constexpr std::string_view name_of(OutputKind kind) {
  return kOutputKindNames.at(static_cast<size_t>(kind));
}

/// The outputs whose names match `glob` are of this kind.
struct KindRule {
  /// From "OUTPUT=KIND", or from "KIND" for all outputs, either with an optional ":AXIS".
  static KindRule parse(std::string_view text);

  std::string glob;
  OutputKind kind = OutputKind::Tensor;
  std::optional<int64_t> axis;  ///< Of the classes. A negative one counts from the end.
};

/// What the user has said about how a model's outputs are to be judged.
struct Judging {
  std::vector<KindRule> kinds;  ///< Later rules win.
  std::optional<double> min_agreement;
  std::optional<double> max_divergence;  ///< In nats, for logits and probabilities.

  /// How much of one sample's result survives, from 0 to 1.
  std::function<double(const NamedTensors& expected, const NamedTensors& actual)> metric;

  /// One sample's answers, in order.
  std::function<std::vector<std::string>(const NamedTensors& outputs)> decode;

  std::optional<KindRule> rule_for(std::string_view output) const;
  bool has_own_judge() const { return metric || decode; }
};

}  // namespace plumb
