#include "quantize/channels/error_model.h"

#include <algorithm>
#include <cmath>

namespace plumb {
namespace {

using Eigen::ArrayXf;
using Eigen::ArrayXXf;
using Eigen::Index;

/// So many of a large layer's outputs stand for all of them.
constexpr Index kMostOutputs = 96;

/// The zero point is tried at so many places.
constexpr int kSplits = 32;

ArrayXf gathered(const ArrayXf& values, const std::vector<size_t>& places) {
  return values(places);
}

/// Raises each of `peaks` at `places` to the matching one of `values`.
void raise_to(ArrayXf& peaks, const std::vector<size_t>& places, const ArrayXf& values) {
  for (size_t i = 0; i < places.size(); ++i) {
    float& peak = peaks[static_cast<Index>(places[i])];
    peak = std::max(peak, values[static_cast<Index>(i)]);
  }
}

/// The range that calibration will choose for channels with these extremes. The more of them come
/// near the largest, and the fewer values were seen, the likelier it is that other data passes it.
double likely_range(const ArrayXf& extremes, double count, double levels) {
  // A typical channel's tail: so many values, which exceed the extreme by this share of it.
  constexpr double kTailCount = 4;
  constexpr double kTailShare = 0.2;
  const float largest = extremes.maxCoeff();
  if (largest == 0) {
    return 0;
  }
  const double near = (extremes / largest).square().square().square().mean();
  const double tails = std::log(12 * levels * levels * kTailShare * kTailCount * near / count);
  return largest * (1 + kTailShare * std::clamp(tails, -1.0, 8.0));
}

}  // namespace

double GroupErrors::LayerTerm::error(const ArrayXf& on_inputs, const ArrayXf& on_outputs) const {
  ArrayXf reaches = ArrayXf::Zero(peaks.rows());
  ArrayXf powers = ArrayXf::Zero(peaks.rows());
  for (Index i = 0; i < peaks.cols(); ++i) {
    if (const int input = inputs(0, i); inputs.rows() == 1) {
      reaches = reaches.max(peaks.col(i) * (1 / on_inputs[input]));
      powers += on_inputs[input] * on_inputs[input] * variances[input];
    } else {
      reaches = reaches.max(peaks.col(i) / on_inputs(inputs.col(i)));
      powers += on_inputs(inputs.col(i)).square() * variances(inputs.col(i));
    }
  }
  if (shares_scale) {
    reaches = (reaches * on_outputs).maxCoeff() / on_outputs;
  }
  return (importance * reaches.square() * powers).sum();
}

double GroupErrors::error_of(const TensorTerm& tensor, const ArrayXf& factors) const {
  const ArrayXf own = gathered(factors, tensor.channels);
  const double levels = std::exp2(scheme_->activation_bits);
  const double depth = likely_range(tensor.all.depths * own, tensor.count, levels);
  const double height = likely_range(tensor.all.heights * own, tensor.count, levels);
  const bool is_centred = scheme_->symmetric && (depth > 0 || !scheme_->allows_unsigned);
  const double step = (is_centred ? 2 * std::max(depth, height) : depth + height) / levels;
  // Zero is exact, and a channel loses at most all that it has.
  const ArrayXf noise = static_cast<float>(step * step / 12) * tensor.nonzero_shares / own.square();
  return (gathered(gains_, tensor.channels) * noise.min(tensor.mean_squares)).sum();
}

double GroupErrors::total(const ArrayXf& factors) const {
  double error = 0;
  for (const TensorTerm& tensor : tensors_) {
    error += error_of(tensor, factors);
  }
  for (const LayerTerm& reader : readers_) {
    error += reader.error(gathered(factors, reader.channels), reader.other_factors);
  }
  for (const LayerTerm& writer : writers_) {
    error += writer.error(writer.other_factors, gathered(factors, writer.channels));
  }
  return error;
}

ArrayXf GroupErrors::within_bounds(ArrayXf factors) const {
  for (const TensorTerm& tensor : tensors_) {
    if (tensor.bound > 0) {
      const ArrayXf own = gathered(factors, tensor.channels);
      factors(tensor.channels) = own.max((tensor.all.heights * own).maxCoeff() / tensor.bound);
    }
  }
  return factors;
}

GroupErrors::Extremes::Extremes(const ChannelStatistics& seen)
    : depths(static_cast<Index>(seen.channel_count())), heights(depths.size()) {
  for (size_t i = 0; i < seen.channel_count(); ++i) {
    depths[static_cast<Index>(i)] = -seen.low(i);
    heights[static_cast<Index>(i)] = seen.high(i);
  }
}

void GroupErrors::Extremes::turn(const ArrayXf& signs) {
  const ArrayXf old_depths = depths;
  depths = (signs < 0).select(heights, depths);
  heights = (signs < 0).select(old_depths, heights);
}

void GroupErrors::turn_upwards() {
  TensorTerm& tensor = tensors_.front();
  const ArrayXf signs = 1 - 2 * (tensor.all.depths > tensor.all.heights).cast<float>();
  signs_(tensor.channels) = signs;
  for (Extremes* extremes : {&tensor.all, &tensor.halves.front(), &tensor.halves.back()}) {
    extremes->turn(signs);
  }
}

void GroupErrors::find_reaches() {
  reaches_ = ArrayXf::Zero(gains_.size());
  half_reaches_.fill(reaches_);
  for (const TensorTerm& tensor : tensors_) {
    // The share of the levels below zero is chosen as if each channel could then fill its side.
    const ArrayXf gains = gathered(gains_, tensor.channels);
    const auto error_at = [&](float below) {
      return (gains * tensor.all.reaches(below).square()).sum();
    };
    float best = 0.5F;
    for (int split = 0; split < kSplits && !scheme_->symmetric; ++split) {
      const float tried = (static_cast<float>(split) + 0.5F) / kSplits;
      best = error_at(tried) < error_at(best) ? tried : best;
    }
    raise_to(reaches_, tensor.channels, tensor.all.reaches(best));
    for (size_t half = 0; half < half_reaches_.size(); ++half) {
      raise_to(half_reaches_.at(half), tensor.channels, tensor.halves.at(half).reaches(best));
    }
  }
}

ArrayXf GroupErrors::nonzero_counts() const {
  ArrayXf counts = ArrayXf::Ones(gains_.size());
  for (const TensorTerm& tensor : tensors_) {
    raise_to(counts, tensor.channels, tensor.nonzero_shares * static_cast<float>(tensor.count));
  }
  return counts;
}

ArrayXf GroupErrors::reader_peaks() const {
  ArrayXf peaks = ArrayXf::Zero(gains_.size());
  for (const LayerTerm& reader : readers_) {
    ArrayXf weights = reader.other_factors;
    if (!reader.shares_scale) {
      weights = reader.peaks.rowwise().maxCoeff().max(std::numeric_limits<float>::min()).inverse();
    }
    for (Index i = 0; i < reader.peaks.cols(); ++i) {
      for (Index row = 0; row < reader.peaks.rows(); ++row) {
        const int input = reader.inputs(reader.inputs.rows() == 1 ? 0 : row, i);
        float& peak = peaks[static_cast<Index>(reader.channels[static_cast<size_t>(input)])];
        peak = std::max(peak, reader.peaks(row, i) * weights[row]);
      }
    }
  }
  return peaks;
}

ArrayXf GroupErrors::writer_peaks() const {
  ArrayXf peaks = ArrayXf::Zero(gains_.size());
  for (const LayerTerm& writer : writers_) {
    ArrayXf own = ArrayXf::Zero(writer.peaks.rows());
    for (Index i = 0; i < writer.peaks.cols(); ++i) {
      const ArrayXf factors = writer.other_factors(writer.inputs.col(i));
      own = own.max(writer.peaks.col(i) / factors.replicate(own.size() / factors.size(), 1));
    }
    raise_to(peaks, writer.channels, own);
  }
  return peaks;
}

ErrorModel::ErrorModel(const CalibratedGraph& source, std::span<const ChannelGroup> groups,
                       const Profiles& profiles, const Scheme& scheme)
    : source_(source),
      groups_(groups),
      profiles_(profiles),
      scheme_(scheme),
      factors_(groups.size()),
      gains_(groups.size()) {
  for (size_t i = 0; i < groups.size(); ++i) {
    for (const ChannelGroup::Member& member : groups[i].members) {
      places_[member.value] = {i, &member};
    }
  }
}

std::vector<GroupErrors::TensorTerm> ErrorModel::tensor_terms(size_t group) const {
  std::vector<GroupErrors::TensorTerm> terms;
  for (const ChannelGroup::Member& member : groups_[group].members) {
    const ChannelProfile* profile = profiles_.channels(member.value);
    if (profile == nullptr) {
      continue;
    }
    const ChannelStatistics& seen = profile->statistics;
    const auto each = [&](const auto& figure) {
      return ArrayXf(ArrayXf::NullaryExpr(std::ssize(member.channels), [&](Index i) {
        return static_cast<float>(figure(static_cast<size_t>(i)));
      }));
    };
    using Extremes = GroupErrors::Extremes;
    terms.push_back(
        {member.channels,
         Extremes(seen),
         {Extremes(profile->halves.front()), Extremes(profile->halves.back())},
         each([&](size_t i) { return (profile->histograms.nonzero_count(i) + 1) / seen.count(); }),
         each([&](size_t i) { return seen.variance(i) + seen.mean(i) * seen.mean(i); }),
         seen.count()});
    if (member.passage && member.passage->is_bound) {
      const Node& clip = source_.graph.node(source_.graph.producer(member.value));
      terms.back().bound = static_cast<float>(source_.graph.constant(clip.inputs[2]).to_double());
    }
  }
  return terms;
}

bool ErrorModel::has_dead_channels(size_t group) const {
  ArrayXf peaks = ArrayXf::Zero(static_cast<Index>(groups_[group].channel_count));
  for (const GroupErrors::TensorTerm& tensor : tensor_terms(group)) {
    raise_to(peaks, tensor.channels, tensor.all.depths.max(tensor.all.heights));
  }
  return peaks.minCoeff() == 0;
}

/// A value's share of its group's array, or ones if that is not known.
ArrayXf ErrorModel::known(const std::vector<ArrayXf>& by_group, ValueId id, Index count) const {
  const auto place = places_.find(id);
  if (place == places_.end() || by_group[place->second.group].size() == 0 ||
      std::ssize(place->second.member->channels) != count) {
    return ArrayXf::Ones(count);
  }
  return gathered(by_group[place->second.group], place->second.member->channels);
}

ArrayXf ErrorModel::input_variances(size_t layer, Index count) const {
  const ValueId input = source_.graph.node(source_.layout.layers[layer].node).inputs.front();
  const size_t tensor = source_.layout.tensor_of[input];
  const ChannelProfile* profile = profiles_.channels(source_.layout.tensors[tensor].root);
  ArrayXf variances = ArrayXf::Constant(
      count, static_cast<float>(std::pow(source_.statistics[tensor].range.root_mean_square(), 2)));
  // The mean of an error is left to the bias.
  for (Index i = 0; profile != nullptr && i < count &&
                    profile->statistics.channel_count() == static_cast<size_t>(count);
       ++i) {
    variances[i] = static_cast<float>(profile->statistics.variance(static_cast<size_t>(i)));
  }
  return variances;
}

/// If `gains` is given, the layer is a reader, and that gets the gain of each of its inputs.
GroupErrors::LayerTerm ErrorModel::layer_term(size_t index, ArrayXf* gains) const {
  const WeightedLayer& layer = source_.layout.layers[index];
  const MatrixShape shape(source_.graph, layer);
  const Eigen::MatrixXf weights = to_matrix(weights_of(source_.graph, layer), shape);
  const bool is_batch = source_.graph.node(layer.node).op->is("MatMul");
  const Index channels = is_batch ? shape.run : shape.channels();
  const Index stride =
      scheme_.per_channel && shape.groups == 1 ? shape.outputs / kMostOutputs + 1 : 1;
  const auto outputs = Eigen::seq(0, shape.outputs - 1, stride);

  GroupErrors::LayerTerm term{.shares_scale = !scheme_.per_channel};
  ArrayXf importance = known(gains_, layer.result, shape.outputs);
  importance /= std::max(importance.mean(), std::numeric_limits<float>::min());
  term.importance = importance(outputs) * static_cast<float>(stride);
  term.inputs = Eigen::ArrayXXi::NullaryExpr(
      shape.groups == 1 ? 1 : shape.outputs, channels, [&](Index row, Index i) {
        return static_cast<int>(row / shape.outputs_per_group() * channels + i);
      });
  term.peaks = ArrayXXf::Zero(term.importance.size(), channels);
  ArrayXXf powers = ArrayXXf::Zero(shape.groups, channels);
  for (Index i = 0; i < shape.terms(); ++i) {
    const Index channel = i / shape.taps % channels;
    term.peaks.col(channel) = term.peaks.col(channel).max(weights.col(i)(outputs).array().abs());
    const ArrayXf weighted = weights.col(i).array().square() * importance;
    powers.col(channel) +=
        weighted.reshaped(shape.outputs_per_group(), shape.groups).colwise().sum().transpose();
  }
  const double noise = std::exp2(-2.0 * (scheme_.weight_bits - 1)) / 12;
  term.variances = input_variances(index, shape.groups * channels) *
                   static_cast<float>(noise * static_cast<double>(shape.taps));
  const Node& node = source_.graph.node(layer.node);
  if (gains != nullptr) {
    *gains = powers.transpose().reshaped();
    term.other_factors = known(factors_, node.outputs.front(), shape.outputs)(outputs);
  } else {
    term.other_factors = known(factors_, node.inputs.front(), shape.groups * channels);
  }
  return term;
}

GroupErrors ErrorModel::errors(size_t index) const {
  const ChannelGroup& group = groups_[index];
  GroupErrors errors;
  errors.scheme_ = &scheme_;
  errors.tensors_ = tensor_terms(index);
  errors.gains_ = ArrayXf::Zero(static_cast<Index>(group.channel_count));
  for (const auto& [layer, member] : group.readers) {
    ArrayXf gains;
    errors.readers_.push_back(layer_term(layer, &gains));
    errors.readers_.back().channels = group.members[member].channels;
    errors.gains_(group.members[member].channels) += gains;
  }
  errors.signs_ = ArrayXf::Ones(errors.gains_.size());
  if (group.allows_signs() && !scheme_.symmetric) {
    errors.turn_upwards();
  }
  errors.find_reaches();
  // A channel that is always zero passes no error on, and a writer with a scale for each channel is
  // rounded alike under any factors.
  errors.gains_ = (errors.reaches_ > 0).select(errors.gains_, 0);
  for (const auto& [layer, member] :
       scheme_.per_channel ? std::vector<ChannelGroup::Link>() : group.writers) {
    errors.writers_.push_back(layer_term(layer, nullptr));
    errors.writers_.back().channels = group.members[member].channels;
    errors.writers_.back().importance = gathered(errors.gains_, group.members[member].channels);
  }
  return errors;
}

void ErrorModel::settle(size_t group, const GroupErrors& errors, const ArrayXf& factors) {
  factors_[group] = factors;
  gains_[group] = errors.gains_;
}

}  // namespace plumb
