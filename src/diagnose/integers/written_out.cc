#include "diagnose/integers/written_out.h"

#include <map>

#include "ops/builder.h"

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
  if (found == forms.end() || node.op->attribute<int64_t>("channels_last", 0) != 0) {
    return std::nullopt;
  }
  return found->second;
}

/// Scales are float32 constants, zero points are given, and only weights have more than one.
bool is_plain(const Graph& graph, const Node& node, const Form& form) {
  const auto has_params = [&](size_t scale, bool may_have_many) {
    const Tensor& scales = graph.constant(node.input(scale));
    return scales.dtype() == DType::Float32 && node.input(scale + 1) != kNone &&
           (scales.size() == 1 || (may_have_many && scales.rank() == 1));
  };
  const ValueId bias = form.plain_type == "Conv" ? node.input(kBiasInput) : kNone;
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

void write_out(Rewrite& rewrite, NodeId id, const Form& form) {
  const Graph& graph = rewrite.graph();
  const Node& node = graph.node(id);
  const bool is_conv = form.plain_type == "Conv";
  Patch patch(rewrite, node.name + "_", kLatestOpset);
  const OpPtr dequantize = patch.make("DequantizeLinear", {{"axis", int64_t{is_conv ? 0 : -1}}});
  ValueIds inputs;
  for (const size_t at : form.operands) {
    inputs.push_back(patch.apply_as(graph.value(node.inputs[at]).name + "_restored", dequantize,
                                    {node.inputs[at], node.inputs[at + 1], node.inputs[at + 2]}));
  }
  if (is_conv && node.input(kBiasInput) != kNone) {
    inputs.push_back(patch.constant(real_bias(graph, node), "bias"));
  }
  Attributes attributes = node.op->spec().attributes;
  attributes.erase("channels_last");
  const ValueId real = patch.apply_as(real_name(graph.value(node.outputs.front()).name),
                                      patch.make(form.plain_type, attributes), inputs);
  patch.name_node(node.name);
  patch.apply("QuantizeLinear",
              {real, node.inputs[form.result_scale], node.inputs[form.result_scale + 1]});
  patch.replace({id});
}

}  // namespace

Graph with_pairs_written_out(const Graph& graph) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const Node& node = graph.node(id);
    if (const std::optional<Form> form = form_of(node); form && is_plain(graph, node, *form)) {
      write_out(rewrite, id, *form);
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
