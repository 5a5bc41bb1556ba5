#include "quantize/lower.h"

#include <map>

#include "graph/rewrite.h"
#include "measure/channels.h"
#include "ops/builder.h"
#include "ops/registry.h"
#include "precision/lower.h"
#include "precision/quantized.h"
#include "quantize/weights/packed_form.h"

namespace plumb {
namespace {

bool fills_its_type(const QuantParams& params) {
  return params == QuantParams::of(params.type, params.scale, params.zero_point);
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
          add_parameters(graph_.value(tensor.root).name, {all_params_.tensors[i]}, {});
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
        input = found != rounded.end() && reads_rounded(id, input) ? found->second : input;
      }
      rewrite_.replace({id}, {std::move(nodes_[id])});
    }
    return std::move(rewrite_).finish();
  }

 private:
  struct Parameters {
    ValueId scale;
    ValueId zero_point;  // kNone if it is left out

    ValueIds after(ValueId first) const {
      return zero_point == kNone ? ValueIds{first, scale} : ValueIds{first, scale, zero_point};
    }
  };

  bool reads_rounded(NodeId reader, ValueId id) const {
    const Layout& layout = plan_.layout();
    return layout.tensors[layout.tensor_of[id]].is_only_rounded ||
           layout.integer_results.contains(graph_.node(reader).outputs.front());
  }

  OpPtr op(const char* type, Attributes attributes = {}) const {
    return make_op({.type = type, .attributes = std::move(attributes), .opset = graph_.opset()});
  }

  Parameters add_parameters(const std::string& name, const std::vector<QuantParams>& all_params,
                            const Shape& shape) {
    std::vector<float> scales;
    std::vector<int64_t> zero_points;
    for (const QuantParams& params : all_params) {
      scales.push_back(params.scale);
      zero_points.push_back(params.zero_point);
    }
    const DType type = all_params.front().type;
    const ValueId scale = rewrite_.add_constant(name + "_scale", Tensor::of(shape, scales));
    if ((is_float8(type) && !plan_.scheme.needs_float8_zero_points) ||
        plan_.scheme.is_weights_only) {
      return {scale, kNone};
    }
    return {scale, rewrite_.add_constant(name + "_zero_point",
                                         Tensor::of(shape, zero_points).converted(type))};
  }

  /// Returns the value that readers get in place of `id`.
  ValueId add_pair(ValueId id, const QuantParams& params, const Parameters& parameters,
                   bool needs_clip) {
    const std::string& name = graph_.value(id).name;
    const NodeId position = graph_.producer(id) == kNone ? 0 : graph_.producer(id) + 1;
    // Where the range does the work of a balanced ReLU6's bounds they go, since runtimes fuse only
    // the ReLU.
    const RoundedTensor& tensor = plan_.layout().tensors[plan_.layout().tensor_of[id]];
    const bool drops_bounds = tensor.has_channel_bounds && tensor.root == id &&
                              params.high() <= least_bound(graph_, id) * kBoundSlack;
    const ValueId unrounded = drops_bounds ? graph_.node(graph_.producer(id)).inputs.front() : id;
    ValueId real = unrounded;
    if (needs_clip) {
      real = rewrite_.add_value(name + "_clipped", DType::Float32);
      const ValueId low = rewrite_.add_constant(name + "_low", Tensor::scalar(params.low()));
      const ValueId high = rewrite_.add_constant(name + "_high", Tensor::scalar(params.high()));
      rewrite_.insert_before(
          position, {.op = op("Clip"), .inputs = {unrounded, low, high}, .outputs = {real}});
    }
    const ValueId integer = rewrite_.add_value(name + "_quantized", params.type);
    const ValueId restored = rewrite_.add_copy(id, DType::Float32);
    const Attributes type = parameters.zero_point == kNone
                                ? Attributes{{"output_dtype", static_cast<int64_t>(params.type)}}
                                : Attributes();
    rewrite_.insert_before(
        position,
        {.op = op("QuantizeLinear", type), .inputs = parameters.after(real), .outputs = {integer}});
    rewrite_.insert_before(
        position,
        {.op = op("DequantizeLinear"), .inputs = parameters.after(integer), .outputs = {restored}});
    return restored;
  }

  /// Null unless the layer has compensated weights, and they are for the scales that it has now.
  const CompensatedWeights* compensated(size_t index) const {
    const WeightChoice& choice = plan_.weights[index];
    return choice.compensated && !choice.is_skipped &&
                   choice.compensated->scales == scales_of(all_params_.weights[index])
               ? choice.compensated.get()
               : nullptr;
  }

  Tensor levels_of(size_t index) const {
    const CompensatedWeights* known = compensated(index);
    return known != nullptr ? known->levels
                            : plan_.source->weights[index]->levels(
                                  graph_, plan_.layout().layers[index], plan_.weight_rule(index),
                                  all_params_.weights[index]);
  }

  /// Gives the scales and zero points of a layer's weights, and sets the attributes that place
  /// them.
  Parameters add_weight_parameters(size_t index, const std::string& name, Attributes& attributes) {
    const std::vector<QuantParams>& listed = all_params_.weights[index];
    const WeightedLayer& layer = plan_.layout().layers[index];
    const Granularity scales = plan_.weights[index].format.scales;
    const auto axis = static_cast<int64_t>(layer.weight_axis);
    if (scales == Granularity::Tensor) {
      return add_parameters(name, listed, {});
    }
    if (scales == Granularity::Channel) {
      // Runtimes disagree on the default axis, so it is always written.
      attributes = {{"axis", axis}};
      return add_parameters(name, listed, {std::ssize(listed)});
    }
    attributes = {{"axis", 1 - axis}, {"block_size", int64_t{plan_.scheme.block_size}}};
    const int64_t channels = weights_of(graph_, layer).shape()[layer.weight_axis];
    const int64_t blocks = std::ssize(listed) / channels;
    if (axis == 1) {
      return add_parameters(name, listed, {blocks, channels});
    }
    std::vector<QuantParams> by_channel;
    for (int64_t i = 0; i < std::ssize(listed); ++i) {
      by_channel.push_back(listed[static_cast<size_t>(i % blocks * channels + i / blocks)]);
    }
    return add_parameters(name, by_channel, {channels, blocks});
  }

  void lower_weights(size_t index) {
    const WeightChoice& choice = plan_.weights[index];
    if (choice.format.is_float() || choice.is_skipped) {
      return;
    }
    const WeightedLayer& layer = plan_.layout().layers[index];
    const ValueId weights = graph_.node(layer.node).inputs[layer.weight_input()];
    const std::string& name = graph_.value(weights).name;
    const ValueId levels = rewrite_.add_constant(name + "_quantized", levels_of(index));
    Attributes attributes;
    const Parameters parameters = add_weight_parameters(index, name, attributes);
    const ValueId restored = rewrite_.add_copy(weights, DType::Float32);
    // A tied table also gives the logits.
    const std::vector<NodeId> readers = layer.is_table && plan_.scheme.is_weights_only
                                            ? graph_.consumers(weights)
                                            : std::vector<NodeId>{layer.node};
    for (const NodeId reader : readers) {
      ValueIds& inputs = nodes_[reader].inputs;
      std::replace(inputs.begin(), inputs.end(), weights, restored);
    }
    rewrite_.insert_before(readers.front(), {.op = op("DequantizeLinear", attributes),
                                             .inputs = parameters.after(levels),
                                             .outputs = {restored}});
  }

  /// What is to be taken from each channel's bias. May be empty.
  std::vector<float> bias_errors(size_t index) const {
    std::vector<float> errors = plan_.weights[index].bias_error;
    if (const CompensatedWeights* known = compensated(index)) {
      errors.resize(std::max(errors.size(), known->mean_errors.size()));
      for (size_t i = 0; i < known->mean_errors.size(); ++i) {
        errors[i] += known->mean_errors[i];
      }
    }
    return errors;
  }

  void lower_bias(size_t index) {
    const std::vector<float> errors = bias_errors(index);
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
  if (std::any_of(plan.weights.begin(), plan.weights.end(),
                  [](const WeightChoice& choice) { return choice.format.is_float(); })) {
    quantized = with_float_layers_kept(quantized);
  }
  if (plan.scheme.is_weights_only && plan.scheme.packs_weights) {
    quantized = with_packed_weights(quantized, plan.scheme.rounds_inputs_in_blocks);
  }
  return plan.floats.by_node.empty() ? quantized : lower(quantized, plan.floats);
}

}  // namespace plumb
