#include "diagnose/integers/integer_layers.h"

#include <map>

#include "diagnose/integers/written_out.h"

namespace plumb {

std::vector<LayerRow> compare_layers(const Graph& integer, const Graph& real,
                                     Workspace& workspace) {
  const Engine wide = workspace.build(real);
  EngineOptions literal = wide.options();
  literal.integers = false;
  const MixedModel model(real, {}, workspace.constants());
  std::vector<LayerRow> rows =
      measure_layers(model, Engine(with_pairs_written_out(integer), literal), wide, workspace);
  std::map<std::string, DType> types;
  for (const Node& node : integer.nodes()) {
    const NodeId producer =
        node.inputs.empty() || node.inputs[0] == kNone ? kNone : integer.producer(node.inputs[0]);
    if (producer != kNone && integer.node(producer).op->type() == "DequantizeLinear") {
      types[node.name] = size_of(integer.value(integer.node(producer).inputs[0]).dtype) > 1
                             ? DType::Int16
                             : DType::Int8;
    }
  }
  for (LayerRow& row : rows) {
    row.type = types.contains(row.node) ? types[row.node] : row.type;
  }
  return rows;
}

}  // namespace plumb
