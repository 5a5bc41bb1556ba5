#include "passes/tie_embeddings.h"

#include <cstring>

#include "ops/builder.h"

namespace plumb {
namespace {

/// A smaller table is not worth a node.
constexpr int64_t kFewestTiedWeights = 4096;

bool is_transpose_of(const Tensor& matrix, const Tensor& table) {
  const int64_t rows = table.shape()[0];
  const int64_t columns = table.shape()[1];
  if (matrix.dtype() != table.dtype() || matrix.shape() != Shape{columns, rows}) {
    return false;
  }
  // In bands of rows, so that both sides stay in the cache.
  constexpr int64_t kBand = 16;
  const auto size = static_cast<int64_t>(size_of(table.dtype()));
  for (int64_t band = 0; band < rows; band += kBand) {
    for (int64_t column = 0; column < columns; ++column) {
      for (int64_t row = band; row < std::min(band + kBand, rows); ++row) {
        if (std::memcmp(table.data() + (row * columns + column) * size,
                        matrix.data() + (column * rows + row) * size, size) != 0) {
          return false;
        }
      }
    }
  }
  return true;
}

}  // namespace

Graph tie_embeddings(Graph graph) {
  ValueIds tables;
  for (const Node& node : graph.nodes()) {
    const Tensor& table = graph.constant(node.input(0));
    if (node.op->is("Gather") && is_float(table.dtype()) && table.rank() == 2 &&
        table.size() >= kFewestTiedWeights) {
      tables.push_back(node.inputs[0]);
    }
  }
  std::optional<Rewrite> rewrite;
  for (NodeId id = 0; id < graph.nodes().size(); ++id) {
    Node product = graph.node(id);
    const auto table = std::find_if(tables.begin(), tables.end(), [&](ValueId each) {
      return product.op->is("MatMul") &&
             is_transpose_of(graph.weights(product), graph.constant(each));
    });
    if (table != tables.end()) {
      Patch patch(rewrite ? *rewrite : rewrite.emplace(graph), graph.value(*table).name + "_");
      product.inputs[1] = patch.apply("Transpose", {*table});
      patch.insert_before(id);
      rewrite->replace({id}, {std::move(product)});
    }
  }
  return rewrite ? std::move(*rewrite).finish() : std::move(graph);
}

}  // namespace plumb
