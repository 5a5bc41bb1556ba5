#pragma once

// A model's layers as TIDL's import would list them.

#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "quantize/scheme.h"

namespace plumb::tidl {

/// What rounding does to one layer's weights, with one scale for all of them.
struct WeightError {
  int bits = 8;
  double step = 0;
  double peak = 0;
  double mean_size = 0;
  double mean_error = 0;
  double max_error = 0;
  double sqnr_db = 0;
  double per_channel_sqnr_db = 0;  ///< If each output channel had its own scale.
};

struct TableRow {
  std::string kind;    ///< TIDL's layer type, or else the operator's type.
  std::string output;  ///< The output of the layer's last node. TIDL names the layer after it.
  std::string node;    ///< The layer's first node.
  std::vector<size_t> inputs;
  std::optional<Shape> shape;  ///< Before any Transpose that is folded into the layer.
  int64_t macs = 0;
  std::optional<WeightError> weights;
};

/// A row for each input, each layer with the nodes folded into it, and each output. `graph` must
/// not be simplified, since the table depends on its batch normalizations. The rows are in running
/// order, so their ids are not TIDL's own. For E results, a convolution's MACs are its products,
/// plus E for a folded normalization and E for a ReLU. A pool has E times its window, Flatten and
/// Concat have E, and DetectionOutput has none.
std::vector<TableRow> layer_table(const Graph& graph, std::vector<Operand> inputs,
                                  const Scheme& scheme);

}  // namespace plumb::tidl
