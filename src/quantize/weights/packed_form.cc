#include "quantize/weights/packed_form.h"

#include "graph/match.h"
#include "ops/builder.h"
#include "ops/evaluate.h"
#include "ops/microsoft/family.h"
#include "ops/microsoft/packed_weights.h"
#include "ops/registry.h"

namespace plumb {
namespace {

OpPtr microsoft_op(std::string type, Attributes attributes) {
  return make_op({std::move(type), std::move(attributes), 1, 1, std::string(kMicrosoftDomain)});
}

/// Rewrites the readers of one DequantizeLinear. Any that has no packed form keeps reading it.
class WeightPacker {
 public:
  WeightPacker(NodeId dequantize, bool rounds_inputs, Rewrite& rewrite)
      : id_(dequantize),
        graph_(rewrite.graph()),
        node_(graph_.node(dequantize)),
        rewrite_(rewrite),
        rounds_inputs_(rounds_inputs),
        column_axis_(1 - resolve_axis(node_.op->attribute<int64_t>("axis", 1), 2)) {}

  void pack() && {
    add_constants();
    for (const NodeId reader : graph_.consumers(node_.outputs[0])) {
      const Node& node = graph_.node(reader);
      if (node.op->is("Gather") && column_axis_ == 0) {
        replace_lookup(reader);
      } else if (node.op->is("Transpose") && !node.op->spec().attributes.find("perm")) {
        for (const NodeId product : graph_.consumers(node.outputs[0])) {
          replace_product(product, node.outputs[0], 1 - column_axis_);
        }
      } else {
        replace_product(reader, node_.outputs[0], column_axis_);
      }
    }
  }

 private:
  void add_constants() {
    const Tensor& levels = graph_.constant(node_.inputs[0]);
    packing_ = {levels.shape()[1 - column_axis_], levels.shape()[column_axis_],
                bits_of(levels.dtype()), node_.op->attribute<int64_t>("block_size", 0)};
    const std::string& name = graph_.value(node_.inputs[0]).name;
    levels_ = rewrite_.add_constant(name + "_packed", packing_.pack(levels, column_axis_));

    Tensor scales = graph_.constant(node_.inputs[1]);
    scales = column_axis_ == 0 ? scales : evaluate(make_op({"Transpose"}), {scales}).front();
    // A runtime widens them as it loads the model, so halves cost it nothing. With its optimizer
    // off, ONNX Runtime's integer kernel gives wrong results for scales that are not constants.
    const Tensor halves = scales.converted(DType::Float16);
    const bool are_half =
        !rounds_inputs_ && std::ranges::equal(halves.converted(DType::Float32).values<float>(),
                                              scales.values<float>());
    Patch patch(rewrite_, name + "_");
    scales_ = patch.constant(are_half ? halves : scales, "scales");
    if (are_half) {
      scales_ = patch.apply("Cast", {scales_}, {{"to", static_cast<int64_t>(DType::Float32)}});
    }
    patch.insert_before(id_);
  }

  /// `matrix` has its columns along `column_axis`.
  void replace_product(NodeId id, ValueId matrix, size_t column_axis) {
    const Node& node = graph_.node(id);
    const Op& op = *node.op;
    const bool is_plain_gemm = op.is("Gemm") && op.attribute<int64_t>("transA", 0) == 0 &&
                               op.attribute("alpha", 1.0F) == 1 && op.attribute("beta", 1.0F) == 1;
    if ((!op.is("MatMul") && !is_plain_gemm) || node.inputs[1] != matrix ||
        column_axis != (op.attribute<int64_t>("transB", 0) == 0 ? 1U : 0U)) {
      return;
    }
    Attributes attributes = packing_.attributes();
    if (rounds_inputs_) {
      attributes.set("accuracy_level", kInt8AccuracyLevel);
    }
    Patch patch(rewrite_, node.name + "_");
    const ValueId product =
        patch.apply_as(node.name + "_product", microsoft_op("MatMulNBits", std::move(attributes)),
                       {node.inputs[0], levels_, scales_});
    patch.name_node(node.name);
    if (const ValueId bias = node.input(LayerTraits::kBias); bias != kNone) {
      patch.apply("Add", {product, bias});
    }
    patch.replace({id});
  }

  void replace_lookup(NodeId id) {
    const Node& node = graph_.node(id);
    if (node.op->attribute<int64_t>("axis", 0) != 0) {
      return;
    }
    Patch patch(rewrite_, node.name + "_");
    const ValueId table = patch.apply("Reshape", {levels_, patch.integers({packing_.columns, -1})});
    const OpPtr lookup = microsoft_op("GatherBlockQuantized",
                                      {{"bits", packing_.bits}, {"block_size", packing_.block}});
    patch.apply_as(node.name + "_rows", lookup, {table, node.inputs[1], scales_});
    patch.name_node(node.name);
    patch.replace({id});
  }

  NodeId id_;
  const Graph& graph_;
  const Node& node_;
  Rewrite& rewrite_;
  bool rounds_inputs_;
  size_t column_axis_;
  Packing packing_;
  ValueId levels_ = kNone;
  ValueId scales_ = kNone;
};

}  // namespace

Graph with_packed_weights(const Graph& graph, bool rounds_inputs) {
  Rewrite rewrite(graph);
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    const NodeMatch dequantize = NodeMatch(graph, id).is("DequantizeLinear");
    if (dequantize.constant(0).rank() == 2 && dequantize->inputs.size() == 2 &&
        dequantize->op->attribute<int64_t>("block_size", 0) > 0) {
      WeightPacker(id, rounds_inputs, rewrite).pack();
    }
  }
  return std::move(rewrite).finish();
}

}  // namespace plumb
