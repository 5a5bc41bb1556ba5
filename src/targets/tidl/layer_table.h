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
  std::string kind;    ///< TIDL's word for it, or else the operator's type.
  std::string output;  ///< The tensor of its last member, by which TIDL knows it.
  std::string node;    ///< Its first member.
  std::vector<size_t> inputs;
  std::optional<Shape> shape;  ///< Before any permutation that it has absorbed.
  int64_t macs = 0;
  std::optional<WeightError> weights;
};

/// A row for each input, each layer with what is folded into it, and each output. `graph` is as it
/// was read, since its batch normalizations count.
std::vector<TableRow> layer_table(const Graph& graph, std::vector<Operand> inputs,
                                  const Scheme& scheme);

}  // namespace plumb::tidl
