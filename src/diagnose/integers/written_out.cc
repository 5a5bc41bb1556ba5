#include "diagnose/integers/written_out.h"

#include <map>

#include "graph/rewrite.h"
#include "ops/registry.h"

namespace plumb {
namespace {

constexpr size_t kBiasInput = 8;

/// Where a node's inputs are. Each operand is followed by its scale and zero point.
struct Form {
  std::string plain_type;
  std::vector<size_t> operands;
  size_t result_scale = 0;
};

std::optional<Form> form_of(const Node& node) {
  static const std::map<std::string, Form> forms = {
      {"QLinearConv", {"Conv", {0, 3}, 6}},
      {"QLinearMatMul", {"MatMul", {0, 3}, 6}},
      {"QLinearAdd", {"Add", {0, 3}, 6}},
      {"QLinearMul", {"Mul", {0, 3}, 6}},
      {"QLinearSigmoid", {"Sigmoid", {0}, 3}},
      {"QLinearLeakyRelu", {"LeakyRelu", {0}, 3}},
      {"QLinearAveragePool", {"AveragePool", {0}, 3}},
      {"QLinearGlobalAveragePool", {"GlobalAveragePool", {0}, 3}}};
  if (node.op->type() == "QLinearConcat") {
    Form form{"Concat"};
    for (size_t first = 2; first < node.inputs.size(); first += 3) {
      form.operands.push_back(first);
    }
    return form;
  }
  const auto found = forms.find(node.op->type());
  const auto* is_last = std::get_if<int64_t>(node.op->spec().attributes.find("channels_last"));
  if (found == forms.end() || (is_last != nullptr && *is_last != 0)) {
    return std::nullopt;
  }
  return found->second;
}

ValueId input_at(const Node& node, size_t position) {
  return position < node.inputs.size() ? node.inputs[position] : kNone;
}

/// Scales are float32 constants, zero points are given, and only weights have more than one.
bool is_plain(const Graph& graph, const Node& node, const Form& form) {
  const auto has_params = [&](size_t scale, bool may_have_many) {
    const Tensor& scales = graph.constant(input_at(node, scale));
    return scales.dtype() == DType::Float32 && input_at(node, scale + 1) != kNone &&
           (scales.size() == 1 || (may_have_many && scales.rank() == 1));
  };
  const ValueId bias = form.plain_type == "Conv" ? input_at(node, kBiasInput) : kNone;
  return has_params(form.result_scale, false) && (bias == kNone || graph.constant(bias)) &&
         std::all_of(form.operands.begin(), form.operands.end(), [&](size_t operand) {
           return has_params(operand + 1, operand == 3 && node.op->spec().domain.empty());
         });
}

Tensor real_bias(const Graph& graph, const Node& conv) {
  std::vector<double> bias = graph.constant(conv.inputs[kBiasInput]).to_doubles();
  const std::vector<double> weight_scales = graph.constant(conv.inputs[4]).to_doubles();
  for (size_t i = 0; i < bias.size(); ++i) {
    bias[i] *= graph.constant(conv.inputs[1]).to_double() * weight_scales[i % weight_scales.size()];
  }
  return Tensor::vector(bias).converted(DType::Float32);
}

/// ONNX Runtime's quantizer names the integers after the float model's tensor.
std::string real_name(const std::string& name) {
  constexpr std::string_view kSuffix = "_quantized";
  return name.ends_with(kSuffix) ? name.substr(0, name.size() - kSuffix.size()) : name + "_real";
}

std::vector<Node> written_out(Rewrite& rewrite, const Graph& graph, const Node& node,
                              const Form& form) {
  const auto op = [&](std::string type, Attributes attributes = {}) {
    return make_op({.type = std::move(type), .attributes = std::move(attributes)});
  };
  Attributes attributes = node.op->spec().attributes;
  attributes.erase("channels_last");
  Node plain{.name = node.name, .op = op(form.plain_type, attributes)};
  std::vector<Node> nodes;
  for (const size_t at : form.operands) {
    plain.inputs.push_back(
        rewrite.add_value(graph.value(node.inputs[at]).name + "_restored", DType::Float32));
    const int64_t axis = form.plain_type == "Conv" ? 0 : -1;
    nodes.push_back({.op = op("DequantizeLinear", {{"axis", axis}}),
                     .inputs = {node.inputs[at], node.inputs[at + 1], node.inputs[at + 2]},
                     .outputs = {plain.inputs.back()}});
  }
  if (form.plain_type == "Conv" && input_at(node, kBiasInput) != kNone) {
    plain.inputs.push_back(rewrite.add_constant(node.name + "_bias", real_bias(graph, node)));
  }
  const ValueId real =
      rewrite.add_value(real_name(graph.value(node.outputs.front()).name), DType::Float32);
  plain.outputs = {real};
  nodes.push_back(std::move(plain));
  nodes.push_back(
      {.op = op("QuantizeLinear"),
       .inputs = {real, node.inputs[form.result_scale], node.inputs[form.result_scale + 1]},
       .outputs = node.outputs});
  return nodes;
}

}  // namespace

Graph with_pairs_written_out(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    if (const std::optional<Form> form = form_of(node); form && is_plain(graph, node, *form)) {
      rewrite.replace({id}, written_out(rewrite, graph, node, *form));
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
