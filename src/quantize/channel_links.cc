#include "quantize/channel_links.h"

#include <cmath>

#include "ops/builder.h"
#include "precision/edit_constants.h"

namespace plumb {
namespace {

bool is_editable_conv(const Graph& graph, const WeightedLayer& layer) {
  return graph.node(layer.node).op->is("Conv") && layer.bias_node == layer.node;
}

bool is_clip_from_zero(const Graph& graph, const Node& node) {
  return node.op->is("Clip") && node.inputs.size() == 3 &&
         graph.constant(node.inputs[1]).size() == 1 &&
         graph.constant(node.inputs[1]).to_double() == 0 &&
         graph.constant(node.inputs[2]).size() == 1;
}

/// Whether a positive factor for each channel passes through the node unchanged.
bool passes_factors(const Graph& graph, const Node& node) {
  if (node.op->is("Pad")) {
    const Tensor& pads = graph.constant(node.inputs[1]);
    const std::vector<int64_t> sizes = pads ? pads.to_int64s() : std::vector<int64_t>();
    return node.inputs.size() == 2 && sizes.size() > 4 && sizes[1] == 0 &&
           sizes[sizes.size() / 2 + 1] == 0;
  }
  return node.op->is("Relu") || node.op->is("LeakyRelu") ||
         (node.op->is("MaxPool") && node.outputs.size() == 1);
}

class LinkFinder {
 public:
  explicit LinkFinder(const CalibratedGraph& source)
      : graph_(source.graph), layout_(source.layout) {
    for (size_t i = 0; i < layout_.layers.size(); ++i) {
      if (is_editable_conv(graph_, layout_.layers[i])) {
        convs_[layout_.layers[i].node] = i;
      }
    }
  }

  std::vector<ChannelLink> find() const {
    std::vector<ChannelLink> links;
    for (const auto& [node, layer] : convs_) {
      ChannelLink link{.writer = layer, .tensor = layout_.tensor_of[layout_.layers[layer].result]};
      if (link.tensor != kNone && follow(graph_.node(node).outputs.front(), link) &&
          !link.readers.empty()) {
        link.factors.assign(
            static_cast<size_t>(graph_.constant(graph_.node(node).inputs[1]).shape()[0]), 1);
        links.push_back(std::move(link));
      }
    }
    return links;
  }

 private:
  /// False if the value reaches anything but convolutions.
  bool follow(ValueId id, ChannelLink& link) const {
    const auto is_followed = [&](NodeId reader) {
      const Node& node = graph_.node(reader);
      if (node.inputs.front() != id) {
        return false;
      }
      if (const auto conv = convs_.find(reader); conv != convs_.end()) {
        link.readers.push_back(conv->second);
        return layout_.tensor_of[id] == link.tensor;
      }
      const bool is_bound = link.bound == kNone && is_clip_from_zero(graph_, node);
      link.bound = is_bound ? reader : link.bound;
      return (is_bound || passes_factors(graph_, node)) && follow(node.outputs.front(), link);
    };
    return !graph_.is_output(id) &&
           std::all_of(graph_.consumers(id).begin(), graph_.consumers(id).end(), is_followed);
  }

  const Graph& graph_;
  const Layout& layout_;
  std::map<NodeId, size_t> convs_;
};

void bound_by_channel(Rewrite& rewrite, const Graph& graph, const ChannelLink& link, size_t rank) {
  const Node& clip = graph.node(link.bound);
  std::vector<float> bounds;
  for (const double factor : link.factors) {
    bounds.push_back(static_cast<float>(factor * graph.constant(clip.inputs[2]).to_double()));
  }
  Shape shape(rank - 1, 1);
  shape.front() = std::ssize(bounds);
  Patch patch(rewrite, clip.name + "_");
  const ValueId positive =
      patch.apply_as(clip.name + "_positive", patch.make("Relu"), {clip.inputs[0]});
  patch.apply("Min", {positive, patch.constant(Tensor::of(shape, bounds), "bounds")});
  patch.name_node(clip.name);
  patch.replace({link.bound});
}

}  // namespace

double peak_of(std::span<const float> taps) {
  float peak = 0;
  for (const float tap : taps) {
    peak = std::max(peak, std::abs(tap));
  }
  return peak;
}

Filters::Filters(const Graph& graph, const Node& conv)
    : weights_(graph.weights(conv).clone()),
      bias_(conv.inputs.size() > 2 ? graph.constant(conv.inputs[2]).clone() : Tensor()),
      outputs_(static_cast<size_t>(weights_.shape()[0])),
      per_group_(static_cast<size_t>(weights_.shape()[1])),
      taps_(static_cast<size_t>(weights_.size()) / outputs_ / per_group_) {
  groups_ = static_cast<size_t>(conv.op->attribute<int64_t>("group", 1));
}

void Filters::scale_outputs(std::span<const double> factors) {
  const std::span<float> weights = weights_.mutable_values<float>();
  for (size_t output = 0; output < outputs_; ++output) {
    for (float& weight : weights.subspan(output * per_group_ * taps_, per_group_ * taps_)) {
      weight = static_cast<float>(weight * factors[output]);
    }
    if (bias_) {
      bias_.mutable_values<float>()[output] *= static_cast<float>(factors[output]);
    }
  }
}

void Filters::scale_inputs(std::span<const double> factors) {
  float* next = weights_.mutable_values<float>().data();
  for_each([&](size_t /*output*/, size_t input, std::span<const float> taps) {
    for (const float tap : taps) {
      *next++ = static_cast<float>(tap * factors[input]);
    }
  });
}

LinkedFilters::LinkedFilters(const CalibratedGraph& source)
    : source_(source), links_(LinkFinder(source).find()) {
  for (const ChannelLink& link : links_) {
    filters_.try_emplace(link.writer, source.graph,
                         source.graph.node(source.layout.layers[link.writer].node));
    for (const size_t reader : link.readers) {
      filters_.try_emplace(reader, source.graph,
                           source.graph.node(source.layout.layers[reader].node));
    }
  }
}

void LinkedFilters::scale(ChannelLink& link, std::span<const double> factors) {
  std::vector<double> inverses;
  for (size_t i = 0; i < factors.size(); ++i) {
    link.factors[i] *= factors[i];
    inverses.push_back(1 / factors[i]);
  }
  filters(link.writer).scale_outputs(factors);
  for (const size_t reader : link.readers) {
    filters(reader).scale_inputs(inverses);
  }
}

Graph LinkedFilters::graph() const {
  const Graph& graph = source_.graph;
  Rewrite rewrite(graph);
  for (const ChannelLink& link : links_) {
    const auto is_scaled = [](double factor) { return factor != 1; };
    if (link.bound != kNone && std::any_of(link.factors.begin(), link.factors.end(), is_scaled)) {
      bound_by_channel(rewrite, graph, link, filters_.at(link.writer).weights().rank());
    }
  }
  std::vector<ConstantEdit> edits;
  for (const auto& [layer, edited] : filters_) {
    const std::string& name = graph.node(source_.layout.layers[layer].node).name;
    edits.push_back({name, 1, edited.weights()});
    if (edited.bias()) {
      edits.push_back({name, 2, edited.bias()});
    }
  }
  return edit_constants(std::move(rewrite).finish(), edits);
}

}  // namespace plumb
