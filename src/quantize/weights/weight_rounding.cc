#include "quantize/weights/weight_rounding.h"

#include <algorithm>
#include <utility>

namespace plumb {
namespace {

/// Runtimes store the bias as int32 at the input scale times the weight scale, so a tiny weight
/// scale would overflow it. A channel's range is at least this share of the layer's.
constexpr float kLeastReachShare = 0x1p-12F;

}  // namespace

WeightProblem::WeightProblem(const Graph& graph, const WeightedLayer& layer,
                             const WeightRule& weight_rule)
    : rule(weight_rule),
      shape(graph, layer),
      reserved(reserve_floats(2 * shape.outputs * shape.terms())),
      weights(to_matrix(weights_of(graph, layer), shape)),
      pairs(rule.avoids_saturation ? saturating_pairs(shape) : std::vector<TermPair>()) {}

Eigen::Index WeightProblem::block_size() const {
  return rule.format.scales == Granularity::Block ? rule.block_size : shape.terms();
}

Eigen::ArrayXXf WeightProblem::spread(std::span<const float> by_scale) const {
  if (by_scale.size() == 1) {
    return Eigen::ArrayXXf::Constant(shape.outputs, 1, by_scale.front());
  }
  return Eigen::Map<const Eigen::ArrayXXf>(by_scale.data(), shape.outputs, block_count());
}

Eigen::ArrayXXf WeightProblem::spread(std::span<const QuantParams> params) const {
  return spread(scales_of(params));
}

ColumnRounder::ColumnRounder(const WeightProblem& problem, Eigen::ArrayXXf scales,
                             const QuantParams& levels)
    : problem_(problem),
      scales_(std::move(scales)),
      bounds_(levels),
      levels_(problem.shape.outputs, problem.shape.terms()),
      partners_(static_cast<size_t>(problem.shape.terms())),
      is_rounded_(partners_.size()) {
  for (const auto& [first, second] : problem.pairs) {
    partners_[static_cast<size_t>(first)].push_back(second);
    partners_[static_cast<size_t>(second)].push_back(first);
  }
}

void ColumnRounder::round(Eigen::Index term, const Eigen::Ref<const Eigen::VectorXf>& values) {
  auto levels = levels_.col(term).array();
  levels = (values.array() / scales_.col(term / problem_.block_size()))
               .max(static_cast<float>(bounds_.least))
               .min(static_cast<float>(bounds_.most));
  if (bounds_.type == DType::Float8E4M3) {
    levels = levels.unaryExpr([](float level) { return static_cast<float>(Float8E4M3(level)); });
  } else if (problem_.rule.rounds_ties_away) {
    levels = levels.round();
  } else {
    levels = levels.rint();
  }
  for (const Eigen::Index partner : partners_[static_cast<size_t>(term)]) {
    if (is_rounded_[static_cast<size_t>(partner)]) {
      const auto taken = levels_.col(partner).array();
      levels = levels.max(-kMostPairSum - taken).min(kMostPairSum - taken);
    }
  }
  is_rounded_[static_cast<size_t>(term)] = true;
}

void ColumnRounder::restart(Eigen::ArrayXXf scales) {
  scales_ = std::move(scales);
  is_rounded_.assign(is_rounded_.size(), false);
}

Tensor ColumnRounder::levels() const {
  return from_matrix(levels_, problem_.shape).converted(bounds_.type);
}

std::vector<float> find_reaches(const WeightProblem& problem) {
  const auto column = [&](Eigen::Index term) { return problem.weights.col(term).array(); };
  Eigen::ArrayXXf reaches = Eigen::ArrayXXf::Zero(problem.shape.outputs, problem.block_count());
  const auto cover = [&](Eigen::Index term, const auto& magnitudes) {
    auto reach = reaches.col(term / problem.block_size());
    reach = reach.max(magnitudes);
  };
  for (Eigen::Index term = 0; term < problem.shape.terms(); ++term) {
    cover(term, column(term).abs());
  }
  for (const auto& [first, second] : problem.pairs) {
    cover(first, (column(first) + column(second)).abs() * (INT8_MAX / kMostPairSum));
  }
  const float overall = reaches.maxCoeff();
  if (problem.rule.format.scales == Granularity::Tensor) {
    return {overall};
  }
  reaches = reaches.max(overall * kLeastReachShare);
  return {reaches.data(), reaches.data() + reaches.size()};
}

Tensor round_to_nearest(const WeightProblem& problem, std::span<const QuantParams> params) {
  ColumnRounder rounder(problem, problem.spread(params), params.front());
  for (Eigen::Index term = 0; term < problem.shape.terms(); ++term) {
    rounder.round(term, problem.weights.col(term));
  }
  return rounder.levels();
}

}  // namespace plumb
