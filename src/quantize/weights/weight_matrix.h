#pragma once

// A layer's weights as a matrix, with a row for each output channel and a column for each term of
// that channel's sum. A convolution's terms run over its input channels and, for each, over the
// taps.

#include <Eigen/Core>
#include <memory>

#include "quantize/layout.h"

namespace plumb {

struct MatrixShape {
  MatrixShape(const Graph& graph, const WeightedLayer& layer);

  Eigen::Index terms() const { return before * after; }

  /// The input channels that one output reads.
  Eigen::Index channels() const { return terms() / taps; }
  Eigen::Index outputs_per_group() const { return outputs / groups; }

  Shape stored;  ///< The weights' own shape.
  Eigen::Index outputs = 1;
  Eigen::Index before = 1;  ///< The product of the axes before that of the outputs.
  Eigen::Index after = 1;
  Eigen::Index taps = 1;
  Eigen::Index groups = 1;  ///< Runs of rows, each with input channels of its own.

  /// How many channels one sum has. It is fewer than `channels()` where a row holds several sums,
  /// as in a batch of matrices or a grouped ConvTranspose.
  Eigen::Index run = 1;
};

/// Counts so many floats against the job's memory limit while the result lives, since Eigen
/// allocates for itself.
std::shared_ptr<const void> reserve_floats(Eigen::Index count);

Eigen::MatrixXf to_matrix(const Tensor& weights, const MatrixShape& shape);

/// The inverse, in float32.
Tensor from_matrix(const Eigen::MatrixXf& matrix, const MatrixShape& shape);

}  // namespace plumb
