#include "generation/length_probe.h"

#include "data/decoder_inputs.h"

namespace plumb {
namespace {

/// The second has a longer past than the first, and the third more tokens. The last tests the rule.
std::vector<StepLengths> lengths_to_probe(StepKind kind) {
  if (kind == StepKind::First) {
    return {{2, 0}, {2, 0}, {3, 0}, {5, 0}};
  }
  if (kind == StepKind::OneToken) {
    return {{1, 2}, {1, 3}, {1, 2}, {1, 6}};
  }
  return {{2, 2}, {2, 3}, {3, 2}, {5, 6}};
}

std::vector<Operand> probing_inputs(const DecoderBindings& decoder, Tensors sequence,
                                    StepLengths lengths) {
  const int64_t batch = batch_of(decoder, sequence);
  for (size_t input = 0; input < sequence.size(); ++input) {
    if (input == decoder.tokens || std::ranges::count(decoder.by_token, input) > 0) {
      sequence[input] = Tensor(sequence[input].dtype(), {batch, lengths.total()});
    } else if (decoder.supplies(input)) {
      sequence[input] = {};
    }
  }
  Tensors inputs =
      step_of(decoder, complete_inputs(decoder, sequence), lengths.past, lengths.total());
  std::vector<Operand> operands;
  for (const Tensor& input : inputs) {
    operands.push_back({input.dtype(), input.shape(), input});
  }
  for (const CachePair& pair : decoder.caches) {
    const bool is_cross = pair.kind == CachePair::Kind::Cross && decoder.encoder_states != kNone;
    Operand& past = operands[pair.past];
    past.value = {};
    if (pair.length_axis != kNone) {
      past.shape[pair.length_axis] =
          is_cross ? inputs[decoder.encoder_states].shape().at(1) : lengths.past;
    }
  }
  operands[decoder.tokens].value = {};
  return operands;
}

}  // namespace

Shape ShapeRule::at(StepLengths lengths) const {
  Shape shape;
  for (const Size& size : sizes) {
    shape.push_back(size.fixed + size.per_token * lengths.tokens + size.per_past * lengths.past);
  }
  return shape;
}

LengthProbe::LengthProbe(const Graph& graph, const DecoderBindings& decoder,
                         const Tensors& sequence, StepKind kind)
    : graph_(graph), batch_(batch_of(decoder, sequence)), lengths_(lengths_to_probe(kind)) {
  for (const StepLengths lengths : lengths_) {
    walks_.emplace_back(graph, probing_inputs(decoder, sequence, lengths));
  }
  classify(decoder);
}

std::optional<ShapeRule> LengthProbe::rule_of(ValueId id) const {
  const Shape& first = walks_[0][id].shape;
  const auto has_rank = [&](const ShapeWalk& walk, StepLengths /*lengths*/) {
    return walk[id] && walk[id].rank() == first.size();
  };
  if (!always(has_rank)) {
    return std::nullopt;
  }
  ShapeRule rule;
  for (size_t axis = 0; axis < first.size(); ++axis) {
    const int64_t per_past = walks_[1][id].shape[axis] - first[axis];
    const int64_t per_token = walks_[2][id].shape[axis] - first[axis];
    rule.sizes.push_back(
        {first[axis] - per_token * lengths_[0].tokens - per_past * lengths_[0].past, per_token,
         per_past});
  }
  return rule.at(lengths()) == (*this)[id].shape ? std::optional(rule) : std::nullopt;
}

std::optional<double> LengthProbe::steady_number(ValueId id) const {
  const auto number_in = [&](const ShapeWalk& walk) {
    const Tensor& value = walk[id].value;
    return value && value.size() == 1 ? std::optional(value.to_double()) : std::nullopt;
  };
  const std::optional<double> number = number_in(walks_.back());
  const auto is_same = [&](const ShapeWalk& walk, StepLengths /*lengths*/) {
    return number_in(walk) == number;
  };
  return !is_activation(id) && always(is_same) ? number : std::nullopt;
}

bool LengthProbe::grows(ValueId id) const {
  return walks_[0][id].shape != walks_[1][id].shape;
}

bool LengthProbe::switches(const Node& node) const {
  const auto is_single = [&](const ShapeWalk& walk, StepLengths /*lengths*/) {
    return walk[node.outputs[0]].value.size() == 1;
  };
  const auto varies = [&](ValueId id) { return !is_activation(id) && !steady_number(id); };
  return node.op->is_any({"Greater", "GreaterOrEqual", "Less", "LessOrEqual"}) &&
         always(is_single) && std::ranges::any_of(node.inputs, varies);
}

void LengthProbe::classify(const DecoderBindings& decoder) {
  is_switched_.resize(graph_.values().size());
  is_activation_.resize(graph_.values().size());
  follows_length_.resize(graph_.values().size());
  for (size_t input = 0; input < graph_.inputs().size(); ++input) {
    const ValueId id = graph_.inputs()[input];
    const bool is_mask = input == decoder.mask || input == decoder.encoder_mask;
    is_activation_[id] = input == decoder.tokens || (is_float(graph_.value(id).dtype) && !is_mask);
    follows_length_[id] = input == decoder.mask;
  }
  for (const Node& node : graph_.nodes()) {
    const bool reads_shape = node.op->traits().role == Role::ReadsShape;
    bool computes = false;
    bool follows = false;
    bool is_after_switch = switches(node);
    for (const ValueId id : node.inputs) {
      computes = computes || (is_activation(id) && !reads_shape);
      follows = follows || follows_length(id) || (is_activation(id) && grows(id));
      is_after_switch = is_after_switch || is_switched(id);
    }
    for (const ValueId id : node.outputs) {
      is_activation_[id] = computes;
      follows_length_[id] = follows && !computes;
      is_switched_[id] = is_after_switch && !computes;
    }
  }
}

}  // namespace plumb
