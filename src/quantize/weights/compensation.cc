#include "quantize/weights/compensation.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantize/quant_params.h"
#include "quantize/weights/weight_rounding.h"

namespace plumb {
namespace {

using Eigen::Index;

/// This share of the mean variance is added to each term's, so that a term that is quiet on the
/// calibration data is not given errors that other data would show.
constexpr float kDamping = 0.01F;

/// So many terms' errors are passed on by one matrix product.
constexpr Index kTermsPerBatch = 32;

/// A short row's error is ragged in its scale, so it repays a finer search, which is also cheap.
constexpr Index kShortRow = 64;
constexpr int kTrialsForShortRows = 32;
constexpr int kTrialsForLongRows = 8;

/// Whether the bias can take a layer's mean error, so that only the rest needs compensation.
bool has_free_bias(const IntegerPlan& plan, size_t index) {
  const WeightedLayer& layer = plan.layout().layers[index];
  return layer.bias_node != kNone &&
         plan.graph().node(layer.node).op->attribute("alpha", 1.0F) == 1;
}

class Compensator {
 public:
  Compensator(const IntegerPlan& plan, size_t layer, const LayerInputs& inputs)
      : scheme_(plan.scheme),
        problem_(plan.graph(), plan.layout().layers[layer], plan.weight_rule(layer)),
        shape_(problem_.shape),
        inputs_(inputs),
        is_centred_(has_free_bias(plan, layer)) {}

  /// For each scale, the reach at which rounding to nearest adds the least error to the result.
  std::vector<float> search_reaches() const {
    std::vector<float> whole = find_reaches(problem_);
    const NumberFormat& format = problem_.rule.format;
    if (format.is_float8()) {
      return whole;
    }
    const Eigen::ArrayXXf variances = term_variances();
    const int trials =
        problem_.block_size() <= kShortRow ? kTrialsForShortRows : kTrialsForLongRows;
    // The fewer the levels, the more it pays to clip.
    const float most_clipped = are_narrow_weights(format.bits) ? 0.64F : 0.4F;
    std::vector<float> best = whole;
    std::vector<float> least(whole.size(), std::numeric_limits<float>::infinity());
    ColumnRounder rounder(problem_, {}, weight_params(1, format, scheme_));
    for (int trial = 0; trial < trials; ++trial) {
      const float share = 1 - most_clipped * static_cast<float>(trial) / static_cast<float>(trials);
      std::vector<float> scales(whole.size());
      std::transform(whole.begin(), whole.end(), scales.begin(), [&](float reach) {
        return weight_params(share * reach, format, scheme_).scale;
      });
      rounder.restart(problem_.spread(scales));
      const Eigen::ArrayXXf errors = nearest_errors(rounder, variances);
      for (size_t i = 0; i < whole.size(); ++i) {
        if (const float error = whole.size() == 1 ? errors.sum() : errors(static_cast<Index>(i));
            error < least[i]) {
          least[i] = error;
          best[i] = share * whole[i];
        }
      }
    }
    return best;
  }

  void round(std::span<const QuantParams> params, CompensatedWeights& result) const {
    result.scales = scales_of(params);
    if (inputs_.moments == nullptr) {
      result.levels = round_to_nearest(problem_, params);
      return;
    }
    ColumnRounder rounder(problem_, problem_.spread(params), params.front());
    for (Index block = 0; block < inputs_.moments->block_count(); ++block) {
      round_block(block, rounder);
    }
    result.levels = rounder.levels();
    if (is_centred_) {
      const Eigen::ArrayXXf means = inputs_.moments->means(inputs_.factors).transpose();
      Eigen::ArrayXf errors = Eigen::ArrayXf::Zero(shape_.outputs);
      for (Index term = 0; term < shape_.terms(); ++term) {
        errors -= rounder.error(term) * by_output(means.col(term));
      }
      result.mean_errors.assign(errors.begin(), errors.end());
    }
  }

 private:
  /// A number for each group, repeated for each of the group's outputs.
  Eigen::ArrayXf by_output(const Eigen::ArrayXf& by_group) const {
    if (shape_.groups == 1) {
      return Eigen::ArrayXf::Constant(shape_.outputs, by_group[0]);
    }
    return by_group.transpose().replicate(shape_.outputs_per_group(), 1).reshaped();
  }

  /// The covariances of a block's terms, made safe to rely on.
  Eigen::MatrixXf covariances(Index group, Index block) const {
    Eigen::MatrixXf products =
        inputs_.moments->products(group, block, inputs_.factors, is_centred_);
    // With few rows for its size, a block shows correlations that are only chance.
    const auto size = static_cast<double>(products.rows());
    const auto doubt = static_cast<float>(std::pow(size / inputs_.moments->rows(), 2));
    const Eigen::ArrayXf variances = products.diagonal().array().max(0);
    const float floor = std::max(kDamping * variances.mean(), std::numeric_limits<float>::min());
    products.diagonal() = (variances * (1 + doubt) + floor).matrix();
    return products;
  }

  /// By group and term.
  Eigen::ArrayXXf term_variances() const {
    Eigen::ArrayXXf variances = Eigen::ArrayXXf::Ones(shape_.groups, shape_.terms());
    const InputMoments* moments = inputs_.moments;
    for (Index group = 0; group < shape_.groups && moments != nullptr; ++group) {
      for (Index block = 0; block < moments->block_count(); ++block) {
        const Eigen::VectorXf diagonal = covariances(group, block).diagonal();
        variances.row(group).segment(block * moments->block_size(), diagonal.size()) = diagonal;
      }
    }
    return variances;
  }

  /// By output and block of scales.
  Eigen::ArrayXXf nearest_errors(ColumnRounder& rounder, const Eigen::ArrayXXf& variances) const {
    Eigen::ArrayXXf errors = Eigen::ArrayXXf::Zero(shape_.outputs, problem_.block_count());
    for (Index term = 0; term < shape_.terms(); ++term) {
      rounder.round(term, problem_.weights.col(term));
      errors.col(term / problem_.block_size()) +=
          rounder.error(term).square() * by_output(variances.col(term));
    }
    return errors;
  }

  /// With H = L Lᵀ, the result's error eᵀ H e is the sum over j of (Σ_{i ≥ j} L_ij e_i)². Rounding
  /// from the last term to the first, each is chosen to make its own square least. This gives L
  /// with its columns divided by its diagonal, for the terms in `order`.
  static Eigen::MatrixXf feedback_of(const Eigen::MatrixXf& covariances,
                                     const std::vector<Index>& order) {
    const Eigen::LLT<Eigen::MatrixXf> cholesky(covariances(order, order));
    Eigen::MatrixXf lower = cholesky.matrixL();
    lower *= Eigen::VectorXf(lower.diagonal().cwiseInverse()).asDiagonal();
    // Inputs that are almost constant or too large can defeat float32. Then nothing is passed on.
    return cholesky.info() == Eigen::Success && lower.allFinite()
               ? lower
               : Eigen::MatrixXf::Zero(lower.rows(), lower.cols());
  }

  void round_block(Index block, ColumnRounder& rounder) const {
    const Eigen::MatrixXf of_first_group = covariances(0, block);
    std::vector<Index> order(static_cast<size_t>(of_first_group.rows()));
    std::iota(order.begin(), order.end(), 0);
    // The loudest terms are rounded first, while there are most others to make up for them.
    if (shape_.groups == 1) {
      std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) {
        return of_first_group(a, a) < of_first_group(b, b);
      });
    }
    std::vector<Eigen::MatrixXf> feedback = {feedback_of(of_first_group, order)};
    for (Index group = 1; group < shape_.groups; ++group) {
      feedback.push_back(feedback_of(covariances(group, block), order));
    }
    for (Index& term : order) {
      term += block * inputs_.moments->block_size();
    }
    round_in_order(order, feedback, rounder);
  }

  void round_in_order(const std::vector<Index>& terms, const std::vector<Eigen::MatrixXf>& feedback,
                      ColumnRounder& rounder) const {
    const auto size = static_cast<Index>(terms.size());
    Eigen::MatrixXf targets = problem_.weights(Eigen::all, terms);
    Eigen::MatrixXf errors(shape_.outputs, size);
    const auto pass_on = [&](Index from, Index from_count, Index to, Index to_count) {
      const Index rows = shape_.outputs_per_group();
      for (Index group = 0; group < shape_.groups && from_count > 0; ++group) {
        targets.block(group * rows, to, rows, to_count).noalias() +=
            errors.block(group * rows, from, rows, from_count) *
            feedback[static_cast<size_t>(group)].block(from, to, from_count, to_count);
      }
    };
    for (Index end = size; end > 0; end -= kTermsPerBatch) {
      const Index first = std::max<Index>(end - kTermsPerBatch, 0);
      pass_on(end, size - end, first, end - first);
      for (Index j = end - 1; j >= first; --j) {
        pass_on(j + 1, end - j - 1, j, 1);
        rounder.round(terms[static_cast<size_t>(j)], targets.col(j));
        errors.col(j) = rounder.error(terms[static_cast<size_t>(j)]);
      }
    }
  }

  const Scheme& scheme_;
  WeightProblem problem_;
  const MatrixShape& shape_;
  LayerInputs inputs_;
  bool is_centred_;
};

}  // namespace

void WeightCompensation::apply(IntegerPlan& plan, std::span<const LayerInputs> inputs,
                               const Workspace& workspace) {
  const auto known = [&](size_t i) -> Cached<const CompensatedWeights>& {
    const NumberFormat& format = plan.weights[i].format;
    const std::vector<float> factors(inputs[i].factors.begin(), inputs[i].factors.end());
    return known_[{i, plan.source->weights[i]->fingerprint(), factors, format.bits, format.scales}];
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    workspace.report("Searching the weights' scales", i, inputs.size());
    WeightChoice& choice = plan.weights[i];
    choice.compensated = known(i).lock();
    // Wider weights have no error worth the time.
    if (!choice.compensated && choice.format.bits <= 8) {
      const CompensatedWeights searched{Compensator(plan, i, inputs[i]).search_reaches()};
      choice.compensated = std::make_shared<const CompensatedWeights>(searched);
    }
  }
  // A device may adjust any scale by the others, so they are settled before any rounding.
  const PlanParams params = params_of(plan);
  for (size_t i = 0; i < inputs.size(); ++i) {
    workspace.report("Rounding the weights", i, inputs.size());
    WeightChoice& choice = plan.weights[i];
    if (choice.compensated && choice.compensated->scales != scales_of(params.weights[i])) {
      const auto rounded = std::make_shared<CompensatedWeights>(*choice.compensated);
      Compensator(plan, i, inputs[i]).round(params.weights[i], *rounded);
      choice.compensated = rounded;
      known(i) = {choice.compensated, Remaking::Costly};
    }
  }
}

}  // namespace plumb
