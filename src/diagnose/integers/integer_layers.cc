#include "diagnose/integers/integer_layers.h"

#include <map>

#include "diagnose/integers/written_out.h"
#include "precision/number_format.h"

namespace plumb {

std::vector<LayerRow> compare_layers(const Graph& integer, const Graph& real, Workspace& workspace,
                                     std::shared_ptr<const Backend> backend) {
  const Engine wide = workspace.build(real);
  EngineOptions literal = wide.options();
  literal.integers = false;
  literal.backend = std::move(backend);
  const MixedModel model(real, {}, workspace.constants());
  std::vector<LayerRow> rows =
      measure_layers(model, Engine(with_pairs_written_out(integer), literal), wide, workspace);
  std::map<std::string, DType> types;
  for (const Node& node : integer.nodes()) {
    const NodeId producer =
        node.inputs.empty() || node.inputs[0] == kNone ? kNone : integer.producer(node.inputs[0]);
    if (producer != kNone && integer.node(producer).op->type() == "DequantizeLinear") {
      const DType stored = integer.value(integer.node(producer).inputs[0]).dtype;
      types[node.name] = is_float8(stored) ? stored : NumberFormat::integer(bits_of(stored)).type;
    }
  }
  for (LayerRow& row : rows) {
    row.type = types.contains(row.node) ? types[row.node] : row.type;
  }
  return rows;
}

}  // namespace plumb
