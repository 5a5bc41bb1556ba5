#pragma once

#include <span>
#include <vector>

#include "quantize/weights/layer_weights.h"
#include "quantize/weights/saturation.h"

namespace plumb {

/// A layer's weights, and the rule by which they are rounded.
struct WeightProblem {
  WeightProblem(const Graph& graph, const WeightedLayer& layer, const WeightRule& rule);

  /// How many terms of a row share a scale, and how many scales a row has.
  Eigen::Index block_size() const;
  Eigen::Index block_count() const { return (shape.terms() + block_size() - 1) / block_size(); }

  /// One number for each scale, as a matrix of rows and blocks.
  Eigen::ArrayXXf spread(std::span<const float> by_scale) const;

  /// The same for the scales of these parameters.
  Eigen::ArrayXXf spread(std::span<const QuantParams> params) const;

  WeightRule rule;
  MatrixShape shape;
  std::shared_ptr<const void> reserved;  ///< For the weights, and for their levels.
  Eigen::MatrixXf weights;
  std::vector<TermPair> pairs;  ///< Empty unless the rule avoids saturation.
};

/// Rounds a matrix one column at a time, in any order. Each column is held within what its partners
/// among the saturating pairs have left it.
class ColumnRounder {
 public:
  /// `scales` is as `WeightProblem::spread` gives it, and `levels` gives the type and its bounds.
  /// The problem must outlive the rounder.
  ColumnRounder(const WeightProblem& problem, Eigen::ArrayXXf scales, const QuantParams& levels);

  /// Rounds `values` in place of the term's weights.
  void round(Eigen::Index term, const Eigen::Ref<const Eigen::VectorXf>& values);

  /// The term's weights, less what they were rounded to.
  auto error(Eigen::Index term) const {
    return problem_.weights.col(term).array() -
           levels_.col(term).array() * scales_.col(term / problem_.block_size());
  }

  /// Forgets what was rounded, to try other scales.
  void restart(Eigen::ArrayXXf scales);

  /// All columns, once each has been rounded, in the weights' own shape.
  Tensor levels() const;

 private:
  const WeightProblem& problem_;
  Eigen::ArrayXXf scales_;
  QuantParams bounds_;
  Eigen::MatrixXf levels_;
  std::vector<std::vector<Eigen::Index>> partners_;
  std::vector<bool> is_rounded_;
};

/// For each scale, the magnitude that its largest level must stand for so that nothing is clipped.
std::vector<float> find_reaches(const WeightProblem& problem);

Tensor round_to_nearest(const WeightProblem& problem, std::span<const QuantParams> params);

}  // namespace plumb
