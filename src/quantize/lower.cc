#include "quantize/lower.h"

#include <cmath>
#include <map>

#include "graph/rewrite.h"
#include "ops/registry.h"
#include "precision/lower.h"

namespace plumb {
namespace {

template <typename Integer>
void round_weights(const Tensor& weights, size_t axis, const std::vector<QuantParams>& all_params,
                   bool ties_away, Tensor& rounded) {
  const std::span<const float> reals = weights.values<float>();
  const std::span<Integer> integers = rounded.mutable_values<Integer>();
  const auto run = static_cast<size_t>(strides_of(weights.shape())[axis]);
  for (size_t first = 0; first < reals.size(); first += run) {
    const QuantParams& params = all_params[first / run % all_params.size()];
    for (size_t i = first; i < first + run; ++i) {
      const float steps = reals[i] / params.scale;
      const auto nearest = static_cast<int>(ties_away ? std::lround(steps) : std::lrint(steps));
      integers[i] = static_cast<Integer>(std::clamp(nearest, params.least, params.most));
    }
  }
}

bool fills_its_type(const QuantParams& params) {
  return params.most - params.least + 1 == 1 << (8 * size_of(params.type));
}

class IntegerLowering {
 public:
  explicit IntegerLowering(const IntegerPlan& plan)
      : plan_(plan),
        graph_(plan.graph()),
        all_params_(params_of(plan)),
        rewrite_(graph_),
        nodes_(graph_.nodes()) {}

  Graph run() && {
    std::map<ValueId, ValueId> rounded;
    for (size_t i = 0; i < plan_.tensors.size(); ++i) {
      const RoundedTensor& tensor = plan_.layout().tensors[i];
      if (plan_.tensors[i].format.is_float() || plan_.tensors[i].is_skipped) {
        continue;
      }
      const Parameters parameters =
          add_parameters(graph_.value(tensor.root).name, {all_params_.tensors[i]}, false);
      rounded[tensor.root] = add_pair(tensor.root, all_params_.tensors[i], parameters,
                                      !fills_its_type(all_params_.tensors[i]));
      for (const ValueId copy : tensor.copies) {
        rounded[copy] = add_pair(copy, all_params_.tensors[i], parameters, false);
      }
    }
    for (size_t i = 0; i < plan_.weights.size(); ++i) {
      lower_weights(i);
      lower_bias(i);
    }
    for (NodeId id = 0; id < nodes_.size(); ++id) {
      for (ValueId& input : nodes_[id].inputs) {
        const auto found = rounded.find(input);
        input = found == rounded.end() ? input : found->second;
      }
      rewrite_.replace({id}, {std::move(nodes_[id])});
    }
    return std::move(rewrite_).finish();
  }

 private:
  struct Parameters {
    ValueId scale;
    ValueId zero_point;
  };

  OpPtr op(const char* type, Attributes attributes = {}) const {
    return make_op({.type = type, .attributes = std::move(attributes), .opset = graph_.opset()});
  }

  Parameters add_parameters(const std::string& name, const std::vector<QuantParams>& all_params,
                            bool is_vector) {
    std::vector<float> scales;
    std::vector<int64_t> zero_points;
    for (const QuantParams& params : all_params) {
      scales.push_back(params.scale);
      zero_points.push_back(params.zero_point);
    }
    const Shape shape = is_vector ? Shape{std::ssize(all_params)} : Shape{};
    return {
        rewrite_.add_constant(name + "_scale", Tensor::of(shape, scales)),
        rewrite_.add_constant(name + "_zero_point",
                              Tensor::of(shape, zero_points).converted(all_params.front().type))};
  }

  /// Returns the value that readers get in place of `id`.
  ValueId add_pair(ValueId id, const QuantParams& params, const Parameters& parameters,
                   bool needs_clip) {
    const std::string& name = graph_.value(id).name;
    const NodeId position = graph_.producer(id) == kNone ? 0 : graph_.producer(id) + 1;
    ValueId real = id;
    if (needs_clip) {
      real = rewrite_.add_value(name + "_clipped", DType::Float32);
      const ValueId low = rewrite_.add_constant(name + "_low", Tensor::scalar(params.low()));
      const ValueId high = rewrite_.add_constant(name + "_high", Tensor::scalar(params.high()));
      rewrite_.insert_before(position,
                             {.op = op("Clip"), .inputs = {id, low, high}, .outputs = {real}});
    }
    const ValueId integer = rewrite_.add_value(name + "_quantized", params.type);
    const ValueId restored = rewrite_.add_copy(id, DType::Float32);
    rewrite_.insert_before(position, {.op = op("QuantizeLinear"),
                                      .inputs = {real, parameters.scale, parameters.zero_point},
                                      .outputs = {integer}});
    rewrite_.insert_before(position, {.op = op("DequantizeLinear"),
                                      .inputs = {integer, parameters.scale, parameters.zero_point},
                                      .outputs = {restored}});
    return restored;
  }

  Tensor rounded_weights(size_t index, const Tensor& weights) const {
    const std::vector<QuantParams>& all_params = all_params_.weights[index];
    const WeightChoice& choice = plan_.weights[index];
    double scales = 0;
    for (const QuantParams& params : all_params) {
      scales += params.scale;
    }
    CachedTensor& kept =
        plan_.source->rounded_weights[{index, choice.format.bits, choice.format.scales, scales}];
    Tensor rounded = kept.get();
    if (!rounded) {
      rounded = Tensor::uninitialized(all_params.front().type, weights.shape());
      dispatch<int8_t, int16_t>(rounded.dtype(), [&]<typename T>(T /*type*/) {
        round_weights<T>(weights, plan_.layout().layers[index].weight_axis, all_params,
                         plan_.scheme.rounds_ties_away, rounded);
      });
      kept = {rounded, Remaking::Cheap};
    }
    return rounded;
  }

  void lower_weights(size_t index) {
    if (plan_.weights[index].format.is_float() || plan_.weights[index].is_skipped) {
      return;
    }
    const WeightedLayer& layer = plan_.layout().layers[index];
    ValueId& weights = nodes_[layer.node].inputs[1];
    const std::string& name = graph_.value(weights).name;
    const bool per_channel = plan_.weights[index].format.scales == Granularity::Channel;
    const Parameters parameters = add_parameters(name, all_params_.weights[index], per_channel);
    const ValueId integers = rewrite_.add_constant(
        name + "_quantized", rounded_weights(index, graph_.constant(weights)));
    // Runtimes disagree on the default axis, so it is always written.
    const Attributes axis =
        per_channel ? Attributes{{"axis", static_cast<int64_t>(layer.weight_axis)}} : Attributes();
    weights = rewrite_.add_copy(weights, DType::Float32);
    rewrite_.insert_before(layer.node,
                           {.op = op("DequantizeLinear", axis),
                            .inputs = {integers, parameters.scale, parameters.zero_point},
                            .outputs = {weights}});
  }

  void lower_bias(size_t index) {
    const std::vector<float>& errors = plan_.weights[index].bias_error;
    const WeightedLayer& layer = plan_.layout().layers[index];
    const Tensor& original = bias_of(graph_, layer);
    const bool is_rounded = plan_.scheme.rounds_biases && !plan_.weights[index].is_skipped;
    if (errors.empty() && !(is_rounded && original)) {
      return;
    }
    Tensor bias = original ? original.clone() : Tensor(DType::Float32, {std::ssize(errors)});
    const auto round = [&] {
      if (is_rounded) {
        plan_.scheme.device->round_bias(plan_, all_params_, index, bias.mutable_values<float>());
      }
    };
    round();
    // The errors were measured with the rounded bias, so subtract them from that, then round again.
    if (!errors.empty()) {
      subtract_from_channels(bias, bias.rank() - 1, errors);
      round();
    }
    Node& node = nodes_[layer.bias_node];
    node.inputs.resize(std::max(node.inputs.size(), layer.bias_input + 1), kNone);
    node.inputs[layer.bias_input] = rewrite_.add_constant(
        node.name + (errors.empty() ? "_rounded_bias" : "_corrected_bias"), bias);
  }

  const IntegerPlan& plan_;
  const Graph& graph_;
  PlanParams all_params_;
  Rewrite rewrite_;
  std::vector<Node> nodes_;
};

}  // namespace

Graph lower(const IntegerPlan& plan) {
  Graph quantized = IntegerLowering(plan).run();
  return plan.floats.by_node.empty() ? quantized : lower(quantized, plan.floats);
}

}  // namespace plumb
