#pragma once

#include <random>
#include <span>
#include <vector>

#include "engine/observer.h"
#include "quantize/weights/weight_matrix.h"

namespace plumb {

/// The means and covariances of the inputs that a layer's terms multiply, from a random choice of
/// the places where it is applied. To bound the memory, covariances are kept only within blocks of
/// neighbouring terms, which hold the strongest ones: those between the taps of one channel.
class InputMoments {
 public:
  /// Whether a layer's rows all read their inputs in the way that this class knows.
  static bool suits(const Graph& graph, const WeightedLayer& layer);

  /// A block has about `block_size` terms.
  InputMoments(const Graph& graph, const WeightedLayer& layer, Eigen::Index block_size,
               size_t sample_count);

  void add(const Observed& input);

  /// Call it after the last sample.
  void finish();

  /// Whether there were any inputs, and all were finite.
  bool is_usable() const { return rows_ > 0 && pending_count_ == 0 && sums_.allFinite(); }

  Eigen::Index block_size() const { return block_size_; }
  double rows() const { return rows_; }

  /// By term and group, for an input whose channels are multiplied by `factors`, if there are any.
  Eigen::MatrixXf means(std::span<const float> factors) const;

  /// Likewise, the mean products of a block's terms, less those of their means if `is_centred`.
  Eigen::MatrixXf products(Eigen::Index group, Eigen::Index block, std::span<const float> factors,
                           bool is_centred) const;

  Eigen::Index block_count() const { return (shape_.terms() + block_size_ - 1) / block_size_; }

 private:
  void add_windows(const Observed& input);
  void add_vectors(const Observed& input);
  std::vector<int64_t> choose_places(int64_t count);
  float* next_row();
  void flush();
  Eigen::VectorXf term_factors(Eigen::Index group, std::span<const float> factors) const;

  OpPtr op_;
  MatrixShape shape_;
  Eigen::Index block_size_;
  int64_t rows_per_sample_;
  std::minstd_rand random_;  // NOLINT(cert-msc51-cpp): a model always gets the same weights
  Eigen::MatrixXf pending_;  // a column for each row that is not yet in the sums
  Eigen::Index pending_count_ = 0;
  double rows_ = 0;
  std::shared_ptr<const void> reserved_;
  Eigen::VectorXf sums_;
  std::vector<Eigen::MatrixXf> products_;  // by group and block; the lower triangles
};

/// The block size for a model, by its weights' bits, and so that all blocks fit in bounded memory.
Eigen::Index choose_block_size(const Graph& graph, const Layout& layout, int weight_bits);

/// The same where the weights' error is all there is. The blocks may then take as much memory as
/// the weights do.
Eigen::Index choose_block_size_for_weights_only(const Graph& graph, const Layout& layout);

}  // namespace plumb
