#include "quantize/weights/weight_matrix.h"

#include "support/memory.h"

#include <algorithm>
#include <span>

namespace plumb {
namespace {

using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Transposing so many rows at a time keeps both sides in the cache.
constexpr Eigen::Index kRowsPerBand = 16;

/// Calls `copy(band, stored)` for matching parts of the matrix and of the tensor at `data`.
template <typename Stored, typename Matrix, typename Float, typename Copy>
void for_each_band(Matrix& matrix, Float* data, const MatrixShape& shape, const Copy& copy) {
  for (Eigen::Index slice = 0; slice < shape.before; ++slice) {
    for (Eigen::Index row = 0; row < shape.outputs; row += kRowsPerBand) {
      const Eigen::Index rows = std::min(kRowsPerBand, shape.outputs - row);
      copy(matrix.block(row, slice * shape.after, rows, shape.after),
           Eigen::Map<Stored>(data + (slice * shape.outputs + row) * shape.after, rows,
                              shape.after));
    }
  }
}

}  // namespace

MatrixShape::MatrixShape(const Graph& graph, const WeightedLayer& layer)
    : stored(weights_of(graph, layer).shape()),
      outputs(stored[layer.weight_axis]),
      before(element_count(std::span(stored).first(layer.weight_axis))),
      after(element_count(std::span(stored).subspan(layer.weight_axis + 1))) {
  const Op& op = *graph.node(layer.node).op;
  const auto group = op.attribute<int64_t>("group", 1);
  if (op.is_any({"Conv", "ConvTranspose"})) {
    taps = element_count(std::span(stored).subspan(2));
    groups = op.is("Conv") ? group : 1;
    run = op.is("Conv") ? channels() : channels() / group;
  } else {
    run = stored.size() > 2 ? stored[stored.size() - 2] : terms();
  }
}

std::shared_ptr<const void> reserve_floats(Eigen::Index count) {
  const size_t bytes = static_cast<size_t>(count) * sizeof(float);
  make_room(bytes);
  return with_charge(std::make_shared<std::byte>(), bytes);
}

Eigen::MatrixXf to_matrix(const Tensor& weights, const MatrixShape& shape) {
  const float* data = weights.values<float>().data();
  if (shape.after == 1) {
    return Eigen::Map<const Eigen::MatrixXf>(data, shape.outputs, shape.terms());
  }
  Eigen::MatrixXf matrix(shape.outputs, shape.terms());
  for_each_band<const RowMajor>(matrix, data, shape, [](auto band, auto stored) { band = stored; });
  return matrix;
}

Tensor from_matrix(const Eigen::MatrixXf& matrix, const MatrixShape& shape) {
  Tensor weights = Tensor::uninitialized(DType::Float32, shape.stored);
  float* data = weights.mutable_values<float>().data();
  if (shape.after == 1) {
    std::copy_n(matrix.data(), matrix.size(), data);
  } else {
    for_each_band<RowMajor>(matrix, data, shape, [](auto band, auto stored) { stored = band; });
  }
  return weights;
}

}  // namespace plumb
