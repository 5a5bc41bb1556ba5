#include "compare/meaning.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>
#include "compare/rows.h"
#include "measure/figures.h"
#include "support/error.h"
#include "support/text.h"

namespace plumb {
namespace {

using Basis = Meaning::Basis;

/// An axis this long is taken for a vocabulary, however many rows there are.
constexpr int64_t kSmallestVocabulary = 1000;

bool mentions(std::string_view name, std::initializer_list<std::string_view> words) {
  return std::any_of(words.begin(), words.end(), [&](std::string_view word) {
    return name.find(word) != std::string_view::npos;
  });
}

/// Caches, and the states of recurrent layers: "present.0.key", "stateN", "h0" or "c_out".
bool is_named_like_state(const std::string& name) {
  const std::vector<std::string> words = split(name, "_.:/0123456789");
  const bool is_cell = std::any_of(words.begin(), words.end(), [](const std::string& word) {
    return word == "h" || word == "c" || word == "hn" || word == "cn";
  });
  return mentions(name, {"past", "present", "cache"}) || (is_cell && words.size() <= 2) ||
         (mentions(name, {"state"}) && !mentions(name, {"hidden_state"}));
}

bool passes_values_on(const Op& op) {
  const Traits traits = op.traits();
  return traits.role == Role::Rearranges || traits.role == Role::Picks || traits.quantizes ||
         traits.dequantizes || op.is_any({"Cast", "Identity", "Dropout"});
}

/// The node that computes a tensor's values, behind those that only move or convert them. Null for
/// an input or a constant.
const Node* origin_of(const Graph& graph, ValueId id) {
  for (NodeId at = graph.producer(id); at != kNone;) {
    const Node& node = graph.node(at);
    if (!passes_values_on(*node.op)) {
      return &node;
    }
    at = graph.producer(node.inputs.front());
  }
  return nullptr;
}

/// Whether the node is a layer with weights, or adds its bias, or pools its result.
bool projects(const Graph& graph, const Node* node) {
  for (; node != nullptr && !node->op->traits().layer;) {
    const bool adds_bias =
        node->op->is("Add") && (graph.constant(node->inputs[0]) || graph.constant(node->inputs[1]));
    if (!adds_bias && !node->op->is_any({"GlobalAveragePool", "AveragePool", "ReduceMean"})) {
      return false;
    }
    node = origin_of(graph, node->inputs[adds_bias && graph.constant(node->inputs[0]) ? 1 : 0]);
  }
  return node != nullptr;
}

/// The axis of a Softmax, or of a layer's channels, as far as the last `depth` nodes show it.
std::optional<int64_t> channel_axis_of(const Graph& graph, ValueId id, int depth = 8) {
  if (graph.producer(id) == kNone) {
    return std::nullopt;
  }
  const Node& node = graph.node(graph.producer(id));
  const Op& op = *node.op;
  const Traits traits = op.traits();
  if (traits.layer) {
    return traits.layer->result_channel_axis;
  }
  if (op.is_any({"Softmax", "LogSoftmax"})) {
    return op.attribute<int64_t>("axis", -1);
  }
  const auto order = op.attribute<std::vector<int64_t>>("perm", {});
  const bool keeps_axes = traits.role == Role::Pointwise || traits.quantizes ||
                          traits.dequantizes ||
                          op.is_any({"Cast", "Identity", "Resize", "Upsample", "Slice"});
  const auto is_computed = [&](ValueId input) { return input != kNone && !graph.constant(input); };
  const auto source = std::find_if(node.inputs.begin(), node.inputs.end(), is_computed);
  if ((!keeps_axes && order.empty()) || source == node.inputs.end() || depth == 0) {
    return std::nullopt;
  }
  const std::optional<int64_t> axis = channel_axis_of(graph, *source, depth - 1);
  if (!axis || order.empty()) {
    return axis;
  }
  return std::find(order.begin(), order.end(), *axis < 0 ? *axis + std::ssize(order) : *axis) -
         order.begin();
}

void add_origin(const Graph& graph, const Node& origin, const std::vector<bool>& is_scores,
                Clues& clues) {
  const Op& op = *origin.op;
  clues.is_logarithm = op.is("LogSoftmax") || (op.is("Log") && is_scores[origin.inputs.front()]);
  clues.is_normalized = op.traits().normalizes;
  clues.is_projected = projects(graph, &origin);
  clues.is_upsampled =
      op.is_any({"Resize", "Upsample"}) && projects(graph, origin_of(graph, origin.inputs.front()));
}

/// Whether it has a height and a width besides its channels.
bool is_spatial(const Shape& shape) {
  return shape.size() >= 4 &&
         std::count_if(shape.begin() + 1, shape.end(), [](int64_t size) { return size > 1; }) >= 2;
}

/// The channels of a map, and otherwise the last axis that is longer than 1.
size_t class_axis(const Shape& shape) {
  size_t last = shape.size() - 1;
  if (is_spatial(shape)) {
    const bool is_square_at_end = shape[last] == shape[last - 1];
    return !is_square_at_end && (shape[1] == shape[2] || shape[last] < shape[1]) ? last : 1;
  }
  while (shape.size() >= 4 && last > 1 && shape[last] == 1) {
    --last;
  }
  return last;
}

/// Nothing, if neither the user nor the graph has named one that the tensor has.
std::optional<size_t> known_axis(const Clues& clues, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  if (clues.axis && *clues.axis >= -rank && *clues.axis < rank) {
    return static_cast<size_t>((*clues.axis + rank) % rank);
  }
  if (clues.is_axis_stated) {
    fail(ErrorKind::Usage, "it has {}, and so no axis {}",
         rank == 1 ? "1 axis" : fmt::format("{} axes", rank), clues.axis.value());
  }
  return std::nullopt;
}

/// Whether neighbours along the axis are nearly equal, as in a curve and unlike classes.
bool is_smooth(const Tensor& values, size_t axis) {
  constexpr int64_t kShortestCurve = 16;
  constexpr double kSmoothSteps = 0.3;  // Unrelated neighbours give 2.
  double steps = 0;
  double spread = 0;
  for_each_row(values, values, axis, [&](Row row, Row /*same*/) {
    const double mean =
        std::accumulate(row.begin(), row.end(), 0.0) / static_cast<double>(row.size());
    for (size_t i = 1; i < row.size(); ++i) {
      steps += std::pow(row[i] - row[i - 1], 2);
      spread += std::pow(row[i] - mean, 2);
    }
  });
  return values.shape()[axis] >= kShortestCurve && steps < kSmoothSteps * spread;
}

bool sums_to_one(const Tensor& values, size_t axis) {
  constexpr double kSlack = 0.02;
  bool is_so = values.shape()[axis] > 1;
  for_each_row(values, values, axis, [&](Row row, Row /*same*/) {
    is_so = is_so && std::abs(std::accumulate(row.begin(), row.end(), 0.0) - 1) < kSlack;
  });
  return is_so;
}

/// The widths of embeddings are round in binary, and counts of classes seldom are. Vocabularies can
/// be, but they are larger.
bool is_embedding_width(int64_t width) {
  return width % 64 == 0 && width <= 4096;
}

Meaning meaning_of_map(const Clues& clues, int64_t channels) {
  constexpr int64_t kColours = 3;
  if (channels > 1 && (clues.is_logarithm || mentions(clues.name, {"logit", "seg"}))) {
    return {OutputKind::Segmentation};
  }
  if (clues.is_upsampled && channels > 1 && channels != kColours && !is_embedding_width(channels)) {
    return {OutputKind::Segmentation, Basis::Guessed};
  }
  return {};
}

Meaning meaning_of_rows(const Clues& clues, const Tensor& values, size_t axis, const Range& range) {
  constexpr int64_t kNarrowestEmbedding = 8;
  const int64_t width = values.shape()[axis];
  if (width > 1 && (clues.is_logarithm || mentions(clues.name, {"logit"}))) {
    return {OutputKind::Logits};
  }
  if (values.rank() >= 2 && width >= kNarrowestEmbedding &&
      (clues.is_normalized || mentions(clues.name, {"embed", "hidden", "pool", "feat"}))) {
    return {OutputKind::Embeddings};
  }
  if (!clues.is_projected || values.rank() < 2 || width < 2) {
    return {};
  }
  if (is_embedding_width(width)) {
    return {OutputKind::Embeddings, Basis::Guessed};
  }
  // Coordinates and sizes come from such a layer too, but they are not negative.
  const bool is_one_row_each = values.size() == values.shape().front() * width;
  return range.min() < 0 && (is_one_row_each || width >= kSmallestVocabulary) &&
                 !is_smooth(values, axis)
             ? Meaning{OutputKind::Logits, Basis::Guessed}
             : Meaning{};
}

Meaning meaning_of_floats(const Clues& clues, const Tensor& values, size_t axis,
                          const Range& range) {
  // A matrix product, unlike a convolution, gives rows at any rank.
  const bool is_map = is_spatial(values.shape()) && !(clues.axis == -1 && !clues.is_scores);
  if (clues.is_state) {
    return {OutputKind::State};
  }
  if (range.min() >= 0 && !clues.feeds_a_layer && sums_to_one(values, axis)) {
    return {.kind = is_map ? OutputKind::Segmentation : OutputKind::Probabilities,
            .is_bounded = true};
  }
  if (clues.is_scores) {
    return {.kind = OutputKind::Scores, .is_bounded = true};
  }
  return is_map ? meaning_of_map(clues, values.shape()[axis])
                : meaning_of_rows(clues, values, axis, range);
}

Meaning stated_meaning(OutputKind kind, const Tensor& values, size_t axis, const Range& range) {
  const bool may_be_scores = kind == OutputKind::Scores || kind == OutputKind::Probabilities ||
                             kind == OutputKind::Segmentation;
  Meaning meaning{kind, Basis::Stated, axis, may_be_scores && range.min() >= 0 && range.max() <= 1};
  const bool is_one_channel = values.rank() == 0 || values.shape()[axis] < 2;
  if (kind == OutputKind::Segmentation && !is_float(values.dtype())) {
    meaning.kind = OutputKind::Indices;
  } else if (kind == OutputKind::Segmentation && (is_one_channel || values.rank() < 4)) {
    meaning.kind = OutputKind::Scores;
  } else if ((meaning.has_classes() || kind == OutputKind::Embeddings) && is_one_channel) {
    fail(ErrorKind::Usage,
         "it is {}, and {} have two or more values in a row; a single one is of the kind 'scores'",
         values.rank() == 0 ? "a scalar" : to_string(values.shape()), name_of(kind));
  }
  return meaning;
}

}  // namespace

std::vector<bool> find_scores(const Graph& graph) {
  std::vector<bool> is_scores(graph.values().size());
  const auto holds_scores = [&](ValueId id) { return id != kNone && is_scores[id]; };
  for (const Node& node : graph.nodes()) {
    const Op& op = *node.op;
    bool is_so = op.is_any({"Sigmoid", "HardSigmoid", "Softmax"});
    if (op.is("Mul") || op.traits().role == Role::Joins) {
      is_so = std::all_of(node.inputs.begin(), node.inputs.end(), holds_scores);
    } else if (passes_values_on(op) ||
               op.is_any({"Clip", "MaxPool", "ReduceMax", "ReduceMean", "Resize", "TopK"})) {
      is_so = holds_scores(node.inputs.front());
    }
    for (const ValueId output : node.outputs) {
      is_scores[output] = is_so && (output == node.outputs.front() || op.is("Split"));
    }
  }
  return is_scores;
}

std::vector<Clues> find_clues(const Graph& graph, const std::vector<Probe>& probes,
                              const Judging& judging) {
  const auto is_state = [&](ValueId id) {
    return is_float(graph.value(id).dtype) && is_named_like_state(lowercase(graph.value(id).name));
  };
  const bool takes_state = std::any_of(graph.inputs().begin(), graph.inputs().end(), is_state);
  const bool gives_more = !std::all_of(graph.outputs().begin(), graph.outputs().end(), is_state);
  const std::vector<bool> is_scores = find_scores(graph);
  std::vector<Clues> all;
  for (const Probe& probe : probes) {
    const ValueId id = graph.find_value(probe.tensor);
    Clues& clues = all.emplace_back(
        Clues{.name = lowercase(probe.tensor), .axis = channel_axis_of(graph, id)});
    if (graph.is_output(id)) {
      if (const std::optional<KindRule> rule = judging.rule_for(probe.tensor)) {
        clues.stated = rule->kind;
        clues.axis = rule->axis ? rule->axis : clues.axis;
        clues.is_axis_stated = rule->axis.has_value();
      }
      clues.is_state =
          gives_more && is_state(id) && (takes_state || clues.name.starts_with("present"));
    }
    clues.is_scores = is_scores[id];
    clues.feeds_a_layer = std::any_of(
        graph.consumers(id).begin(), graph.consumers(id).end(),
        [&](NodeId reader) { return graph.node(reader).op->traits().layer.has_value(); });
    if (const Node* origin = origin_of(graph, id)) {
      add_origin(graph, *origin, is_scores, clues);
    }
  }
  return all;
}

Meaning deduce_meaning(const Clues& clues, const Tensor& values) {
  const std::optional<size_t> known = known_axis(clues, values.shape());
  const size_t axis = known.value_or(values.rank() == 0 ? 0 : class_axis(values.shape()));
  const Tensor floats = values.converted(DType::Float32);
  const Range range = range_of(floats);
  if (clues.stated) {
    return stated_meaning(*clues.stated, values, axis, range);
  }
  if (!is_float(values.dtype())) {
    return {mentions(clues.name, {"length", "_len", "duration"}) ? OutputKind::Lengths
                                                                 : OutputKind::Tensor};
  }
  if (values.rank() == 0 || values.size() == 0) {
    return {.kind = clues.is_scores ? OutputKind::Scores : OutputKind::Tensor,
            .is_bounded = clues.is_scores};
  }
  Meaning meaning = meaning_of_floats(clues, floats, axis, range);
  meaning.axis = axis;
  const int64_t width = values.shape()[axis];
  const bool is_axis_plain = known || meaning.is_bounded || width >= kSmallestVocabulary ||
                             values.size() == values.shape().front() * width;
  if (meaning.has_classes() && !is_axis_plain) {
    meaning.basis = Basis::Guessed;
  }
  return meaning;
}

}  // namespace plumb
