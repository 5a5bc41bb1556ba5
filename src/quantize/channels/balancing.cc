#include "quantize/channels/balancing.h"

#include <algorithm>
#include <cmath>

#include "quantize/channels/error_model.h"

namespace plumb {
namespace {

using Eigen::ArrayXf;

/// With one scale for all of a layer's weights, neighbouring groups affect each other.
constexpr int kSweepsPerTensor = 3;

/// The estimated gains for which factors are worth applying, and worth further nodes.
constexpr double kLeastGainDb = 1;
constexpr double kLeastGainForNodesDb = 1.5;

/// A channel that is quiet on the calibration data may be louder on other data. So it counts as
/// reaching a share of the median channel: the first of these, or less once enough of its values
/// have been seen, the second over the root of their number.
constexpr float kFaintestShare = 1.0F / 8;
constexpr float kFaintestShareOfOne = 4;

/// Exponents are tried in steps of one over these.
constexpr int kReachSteps = 8;
constexpr int kWeightSteps = 4;

/// The logarithms of some sizes, less that of their median, and no lower than `floor` times it.
template <typename Floor>
ArrayXf relative_logs(const ArrayXf& sizes, const Floor& floor) {
  std::vector<float> positive;
  std::copy_if(sizes.begin(), sizes.end(), std::back_inserter(positive),
               [](float x) { return x > 0; });
  if (positive.empty()) {
    return ArrayXf::Zero(sizes.size());
  }
  const auto middle = positive.begin() + std::ssize(positive) / 2;
  std::nth_element(positive.begin(), middle, positive.end());
  return (sizes > 0).select((sizes / *middle).max(floor).log(), 0);
}

/// The logarithms of the factors that a grid of powers of the weights' sizes gives: of those that
/// read each channel and, if they share a scale, of those that give it.
std::vector<ArrayXf> weight_terms(const GroupErrors& errors, bool has_shared_scales) {
  constexpr float kLeastWeightShare = 1.0F / 64;
  const ArrayXf readers = relative_logs(errors.reader_peaks(), kLeastWeightShare);
  const ArrayXf writers = relative_logs(errors.writer_peaks(), kLeastWeightShare);
  std::vector<ArrayXf> terms;
  for (int reader = 0; reader < kWeightSteps; ++reader) {
    for (int writer = 0; writer < (has_shared_scales ? kWeightSteps - reader : 1); ++writer) {
      terms.emplace_back(
          (static_cast<float>(reader) * readers - static_cast<float>(writer) * writers) /
          kWeightSteps);
    }
  }
  return terms;
}

struct Balance {
  ArrayXf factors;
  double error;
};

/// The factors are a power of each channel's reach, times one of `weight_terms`.
///
/// Late in a network, a channel may answer to one kind of object, and so be quiet on all of a
/// hundred samples. Amplified, it would be clipped whenever that object appears. Channels that woke
/// in only half of the samples show that risk. So the choice is cross-validated: the factors that
/// each half would give are judged on all samples.
Balance best_balance(const GroupErrors& errors, bool has_shared_scales) {
  const ArrayXf ones = ArrayXf::Ones(errors.reaches().size());
  const ArrayXf faintest =
      (kFaintestShareOfOne * errors.nonzero_counts().rsqrt()).min(kFaintestShare);
  const std::vector<ArrayXf> of_weights = weight_terms(errors, has_shared_scales);
  Balance best{ones, errors.total(ones)};
  // With the second floor, loud channels are turned down and no quiet one is turned up.
  for (const ArrayXf& floor : {faintest, ones}) {
    const ArrayXf all = relative_logs(errors.reaches(), floor);
    const ArrayXf earlier = relative_logs(errors.half_reaches().front(), floor);
    const ArrayXf later = relative_logs(errors.half_reaches().back(), floor);
    for (int step = 0; step <= kReachSteps; ++step) {
      for (const ArrayXf& term : of_weights) {
        const auto factors_for = [&](const ArrayXf& reaches) {
          const ArrayXf free = (term - static_cast<float>(step) / kReachSteps * reaches).exp();
          // Weights that share a scale gain too much from any factors to give some up.
          return has_shared_scales ? free : errors.within_bounds(free);
        };
        const double error =
            (errors.total(factors_for(earlier)) + errors.total(factors_for(later))) / 2;
        if (error < best.error) {
          best = {factors_for(all), error};
        }
      }
    }
  }
  return best;
}

bool is_steady(const ChannelGroup& group, const Profiles& profiles) {
  return std::all_of(group.members.begin(), group.members.end(),
                     [&](const ChannelGroup::Member& member) {
                       const ChannelProfile* profile = profiles.channels(member.value);
                       return profile == nullptr || (profile->is_steady && profile->peak > 0);
                     });
}

/// Factors that bring the dead channels' peaks down to the largest live one. Empty if all are 1.
std::vector<float> taming_factors(const ArrayXf& peaks, const ArrayXf& reaches) {
  const float live = (reaches > 0).select(peaks, 0).maxCoeff();
  if (live == 0 || peaks.maxCoeff() <= live) {
    return {};
  }
  const ArrayXf factors = live / peaks.max(live);
  return {factors.begin(), factors.end()};
}

/// Whether scaling the group's constants alone leaves a channel of zeros as it is.
bool only_folds(const ChannelGroup& group) {
  return std::all_of(
      group.members.begin(), group.members.end(), [](const ChannelGroup::Member& member) {
        return member.passage && !member.has_other_uses && member.passage->carried.size() < 2;
      });
}

}  // namespace

std::optional<Taming> tame_dead_channels(const CalibratedGraph& source,
                                         std::span<const ChannelGroup> groups,
                                         const Profiles& profiles) {
  Taming taming{GroupFactors(groups.size()), GroupFactors(groups.size())};
  bool is_needed = false;
  // With one scale for a layer, the peaks are the weights' own.
  const Scheme shared{.per_channel = false};
  ErrorModel model(source, groups, profiles, shared);
  for (size_t i = 0; i < groups.size(); ++i) {
    if (!is_steady(groups[i], profiles) || !model.has_dead_channels(i)) {
      continue;
    }
    const GroupErrors errors = model.errors(i);
    taming.readers[i] = taming_factors(errors.reader_peaks(), errors.reaches());
    if (only_folds(groups[i])) {
      taming.writers[i] = taming_factors(errors.writer_peaks(), errors.reaches());
    }
    is_needed = is_needed || !taming.readers[i].empty() || !taming.writers[i].empty();
  }
  return is_needed ? std::optional(taming) : std::nullopt;
}

GroupFactors balance_channels(const CalibratedGraph& source, std::span<const ChannelGroup> groups,
                              const Profiles& profiles, const Scheme& scheme) {
  GroupFactors factors(groups.size());
  ErrorModel model(source, groups, profiles, scheme);
  for (int sweep = 0; sweep < (scheme.per_channel ? 1 : kSweepsPerTensor); ++sweep) {
    // Backwards, since how much a channel matters depends on the layers after it.
    for (size_t i = groups.size(); i-- > 0;) {
      if (!is_steady(groups[i], profiles)) {
        continue;
      }
      const GroupErrors errors = model.errors(i);
      const ArrayXf ones = ArrayXf::Ones(errors.reaches().size());
      const auto [best, error] = best_balance(errors, !scheme.per_channel);
      const double gain_db = 10 * std::log10(errors.total(ones) / error);
      const bool is_worthwhile =
          gain_db > (groups[i].adds_nodes ? kLeastGainForNodesDb : kLeastGainDb);
      const ArrayXf chosen = best * errors.signs();
      factors[i] = is_worthwhile ? std::vector(chosen.begin(), chosen.end()) : std::vector<float>();
      model.settle(i, errors, is_worthwhile ? best : ones);
    }
  }
  return factors;
}

}  // namespace plumb
