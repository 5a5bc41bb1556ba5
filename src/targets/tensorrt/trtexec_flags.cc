#include "targets/tensorrt/trtexec_flags.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "ops/shape_walk.h"
#include "precision/plan.h"
#include "support/text.h"

namespace plumb {
namespace {

constexpr int64_t kLargestShapeTensor = 64;

/// TensorRT has no layer for these, so its ONNX parser builds each from several.
constexpr std::array<std::string_view, 17> kCompositeTypes = {
    "Celu",      "Gelu",         "GlobalLpPool",    "GroupNormalization",
    "HardSwish", "LogSoftmax",   "LpNormalization", "LpPool",
    "Mean",      "Mish",         "ReduceL1",        "MeanVarianceNormalization",
    "ReduceL2",  "ReduceLogSum", "ReduceLogSumExp", "ReduceSumSquare",
    "Shrink"};

/// In a list of layers, trtexec takes these characters for syntax.
bool has_listable_name(const Node& node) {
  return node.name.find_first_of(",*'") == std::string::npos;
}

bool is_composite(const Graph& graph, const Node& node) {
  const Op& op = *node.op;
  if (op.is("Gemm")) {
    const auto* alpha = std::get_if<float>(op.spec().attributes.find("alpha"));
    return node.inputs.size() > 2 || (alpha != nullptr && *alpha != 1);
  }
  if (op.is("Clip")) {
    return std::any_of(node.inputs.begin() + 1, node.inputs.end(),
                       [&](ValueId id) { return id != kNone && !graph.constant(id); });
  }
  if (op.is_any({"Sum", "Max", "Min"})) {
    return node.inputs.size() > 2;
  }
  return std::any_of(kCompositeTypes.begin(), kCompositeTypes.end(),
                     [&](std::string_view type) { return op.is(type); });
}

bool may_be_shape_tensor(const Value& value) {
  if ((value.dtype != DType::Int64 && value.dtype != DType::Int32) || !has_fixed_shape(value)) {
    return false;
  }
  double count = 1;
  for (const Dim& dim : *value.declared) {
    count *= static_cast<double>(dim.size);
  }
  return count >= 1 && count <= kLargestShapeTensor;
}

/// Whether TensorRT can work out the node's results on the host, before the run.
bool computes_sizes(const Op& op) {
  const Traits traits = op.traits();
  return traits.role == Role::Pointwise || traits.moves_data() || op.type().starts_with("Reduce");
}

std::string shapes_entry(const std::string& name, const std::vector<int64_t>& numbers) {
  std::vector<std::string> words(numbers.size());
  std::transform(numbers.begin(), numbers.end(), words.begin(),
                 [](int64_t number) { return std::to_string(number); });
  // TensorRT 7.0 needs the quotes, and every later release takes them off in this flag.
  const bool has_colon = name.find(':') != std::string::npos;
  return fmt::format("{}:{}", has_colon ? "'" + name + "'" : name, join(words, "x"));
}

}  // namespace

bool is_partly_pinnable(const Graph& graph, const Node& node) {
  return computes_in_float32(graph, node) && is_composite(graph, node);
}

std::vector<std::string> unpinnable_nodes_of(const Graph& graph) {
  std::vector<std::string> names;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (computes_in_float32(owner, node) &&
        (is_composite(owner, node) || !has_listable_name(node))) {
      names.push_back(node.name);
    }
  });
  return names;
}

std::vector<std::string> trtexec_pins(const Graph& graph) {
  std::vector<std::string> layers;
  std::vector<std::string> results;
  for_each_node(graph, [&](const Graph& owner, const Node& node) {
    if (!computes_in_float32(owner, node) || !has_listable_name(node)) {
      return;
    }
    layers.push_back(node.name + ":fp32");
    // A layer's precision does not set its output type, so pin that too, if it is float32.
    if (std::all_of(node.outputs.begin(), node.outputs.end(),
                    [&](ValueId id) { return owner.value(id).dtype == DType::Float32; })) {
      results.push_back(layers.back());
    }
  });
  if (layers.empty()) {
    return {};
  }
  std::vector<std::string> flags = {"--precisionConstraints=obey",
                                    "--layerPrecisions=" + join(layers, ",")};
  if (!results.empty()) {
    flags.push_back("--layerOutputTypes=" + join(results, ","));
  }
  return flags;
}

std::vector<bool> shape_tensor_inputs(const Graph& graph) {
  std::vector<bool> sets_size(graph.values().size());
  for (NodeId id = graph.nodes().size(); id-- > 0;) {
    const Node& node = graph.node(id);
    const bool passes_on =
        computes_sizes(*node.op) && std::any_of(node.outputs.begin(), node.outputs.end(),
                                                [&](ValueId output) { return sets_size[output]; });
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] != kNone && (passes_on || node.op->traits().shape_inputs.contains(i))) {
        sets_size[node.inputs[i]] = true;
      }
    }
  }
  std::vector<bool> found;
  for (const ValueId id : graph.inputs()) {
    found.push_back(sets_size[id] && may_be_shape_tensor(graph.value(id)));
  }
  return found;
}

std::string trtexec_shapes(const Graph& graph, std::span<const Operand> inputs) {
  const std::vector<bool> is_shape_tensor = shape_tensor_inputs(graph);
  std::vector<std::string> entries;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& declared = graph.value(graph.inputs()[i]);
    const Operand& input = inputs[i];
    if (is_shape_tensor[i]) {
      const std::vector<int64_t> ones(static_cast<size_t>(element_count(input.shape)), 1);
      entries.push_back(shapes_entry(declared.name, input.value ? input.value.to_int64s() : ones));
    } else if (!has_fixed_shape(declared) && !input.shape.empty()) {
      entries.push_back(shapes_entry(declared.name, input.shape));
    }
  }
  return entries.empty() ? "" : "--shapes=" + join(entries, ",");
}

std::string trtexec_command(const std::string& model_path, const Graph& graph,
                            std::vector<std::string> flags) {
  flags.insert(flags.begin(), {"trtexec", "--onnx=" + model_path});
  // Left on, TF32 would give float32 products the mantissa of float16.
  flags.emplace_back("--noTF32");
  if (std::string shapes = trtexec_shapes(graph, guess_inputs(graph)); !shapes.empty()) {
    flags.push_back(std::move(shapes));
  }
  flags.push_back("--saveEngine=" +
                  std::filesystem::path(model_path).replace_extension(".engine").string());
  std::transform(flags.begin(), flags.end(), flags.begin(), shell_word);
  return join(flags, " ");
}

std::string advice_on_shapes(const Graph& graph) {
  return trtexec_shapes(graph, guess_inputs(graph)).empty()
             ? ""
             : "The open sizes in --shapes are examples. Put in your own, or give a range with "
               "--minShapes, --optShapes and --maxShapes.";
}

}  // namespace plumb
